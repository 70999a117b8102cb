#ifndef WEFT_DIALECTS_GRAPH_TD
#define WEFT_DIALECTS_GRAPH_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::weft::graph";
  let summary = "Neural-network operators on tensors of static shape";
  let description = [{ See Rationale.md. }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def Graph_Float : AnyTypeOf<[F16, BF16, F32, F64]>;
def Graph_Tensor : StaticShapeTensorOf<[Graph_Float, I1, I8, I16, I32, I64]>;
def Graph_FloatTensor : StaticShapeTensorOf<[Graph_Float]>;
def Graph_BoolTensor : StaticShapeTensorOf<[I1]>;
def Graph_IndexTensor : StaticShapeTensorOf<[I32, I64]>;

def Graph_Int : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer"> {
  let convertFromStorage = "$_self.getInt()";
}

// An enumeration whose cases are spelled in lower case in the IR.
class Graph_Enum<string name, string summary, list<string> cases>
    : I32EnumAttr<name, summary, !foreach(i, !range(cases),
                                          I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::weft::graph";
}

def Graph_UnaryKind : Graph_Enum<"UnaryKind", "a function of one element", [
  "Abs", "Neg", "Sign", "Not", "Floor", "Ceil", "Round", "Sqrt", "Rsqrt", "Exp", "Log", "Erf",
  "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh"]>;
def Graph_ActivationKind : Graph_Enum<"ActivationKind", "an activation function", [
  "Relu", "LeakyRelu", "Elu", "Celu", "Sigmoid", "HardSigmoid", "Swish", "HardSwish", "Softplus",
  "Softsign", "Mish", "Gelu", "TanhGelu"]>;
def Graph_BinaryKind : Graph_Enum<"BinaryKind", "a function of two elements", [
  "Add", "Sub", "Mul", "Div", "Rem", "Pow", "Max", "Min", "Mod", "And", "Or", "Xor", "Shl", "Shr"]>;
def Graph_Predicate : Graph_Enum<"Predicate", "a comparison", ["Eq", "Ne", "Lt", "Le", "Gt", "Ge"]>;
def Graph_ReduceKind : Graph_Enum<"ReduceKind", "a reduction", [
  "Sum", "Mean", "Prod", "Max", "Min"]>;
def Graph_ScatterKind : Graph_Enum<"ScatterKind", "what a scatter does with its updates", [
  "Last", "Add", "Mul", "Max", "Min"]>;
def Graph_PoolKind : Graph_Enum<"PoolKind", "a pooling", ["Max", "Mean", "PaddedMean"]>;

class Graph_Op<string mnemonic, string syntax, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, traits # [Pure]> {
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

defvar Signedness = "(`unsigned` $is_unsigned^)? ";
defvar Window = " `strides` $strides `dilations` $dilations `low` $low `high` $high";

//===- Element by element -------------------------------------------------------------------===//

def Graph_UnaryOp : Graph_Op<"unary", "$kind $input"> {
  let summary = "Applies a function to each element";
  let description = [{
    `round` takes halves to even, and `not` inverts every bit. Integers are signed.

    - unary.1: the result has the input's type.
    - unary.2: `not` takes integers; `abs`, `neg` and `sign` take anything; the rest take floats.
  }];
  let arguments = (ins Graph_UnaryKind:$kind, Graph_Tensor:$input);
}

def Graph_ActivationOp : Graph_Op<"activation", "$kind $input"> {
  let summary = "Applies an activation function, rounding once";
  let description = [{
    | Kind | Value |
    |---|---|
    | `leakyrelu` | x < 0 ? alpha x : x |
    | `elu` | x < 0 ? alpha beta (exp x - 1) : beta x |
    | `celu` | max(x, 0) + min(alpha (exp(x / alpha) - 1), 0) |
    | `hardsigmoid` | alpha x + beta, clamped to [0, 1] |
    | `hardswish` | x hardsigmoid(x) |
    | `swish` | x sigmoid(alpha x) |

    The other kinds have no parameters.

    - activation.1: the result has the input's type.
  }];
  let arguments = (ins Graph_ActivationKind:$kind, Graph_FloatTensor:$input,
                       DefaultValuedAttr<F32Attr, "1.0f">:$alpha,
                       DefaultValuedAttr<F32Attr, "1.0f">:$beta);
}

def Graph_BinaryOp : Graph_Op<"binary", Signedness # "$kind $lhs `,` $rhs"> {
  let summary = "Combines two tensors, which broadcast";
  let description = [{
    Integer `div` truncates. `rem` has the dividend's sign and `mod` the divisor's. `max` and `min`
    propagate NaN. `shr` shifts in zeros.

    - binary.1: the operands and the result have one element type.
    - binary.2: the result's shape is the broadcast of the operands'.
    - binary.3: `mod`, the logical kinds and the shifts take integers.
  }];
  let arguments = (ins Graph_BinaryKind:$kind, Graph_Tensor:$lhs, Graph_Tensor:$rhs,
                       UnitAttr:$is_unsigned);
}

def Graph_CompareOp : Graph_Op<"compare", Signedness # "$predicate $lhs `,` $rhs"> {
  let summary = "Compares two tensors, which broadcast";
  let description = [{
    With a NaN, only `ne` holds.

    - compare.1: the operands have one element type.
    - compare.2: the result's shape is the broadcast of the operands'.
  }];
  let arguments = (ins Graph_Predicate:$predicate, Graph_Tensor:$lhs, Graph_Tensor:$rhs,
                       UnitAttr:$is_unsigned);
  let results = (outs Graph_BoolTensor:$result);
}

def Graph_SelectOp : Graph_Op<"select", "$condition `,` $on_true `,` $on_false"> {
  let summary = "Chooses each element from one of two tensors";
  let description = [{
    - select.1: the choices and the result have one element type.
    - select.2: the result's shape is the broadcast of the operands'.
  }];
  let arguments = (ins Graph_BoolTensor:$condition, Graph_Tensor:$on_true, Graph_Tensor:$on_false);
}

def Graph_CastOp : Graph_Op<"cast", Signedness # "$input"> {
  let summary = "Converts each element";
  let description = [{
    Floats round to nearest even, and truncate on becoming integers. Anything but zero becomes
    true, and true becomes 1. `unsigned` describes the input if that is an integer, and otherwise
    the result.

    - cast.1: the result has the input's shape.
  }];
  let arguments = (ins Graph_Tensor:$input, UnitAttr:$is_unsigned);
}

def Graph_BitcastOp : Graph_Op<"bitcast", "$input"> {
  let summary = "The same bits, as another type";
  let description = [{
    - bitcast.1: the result has the input's shape, and elements that are as wide.
  }];
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_ScaleShiftOp : Graph_Op<"scale_shift", "$input `,` $scale `,` $shift"> {
  let summary = "input * scale + shift, rounding once: batch normalisation at inference";
  let description = [{
    - scale_shift.1: the result has the input's type.
    - scale_shift.2: the scale and the shift broadcast to the input's shape.
  }];
  let arguments = (ins Graph_FloatTensor:$input, Graph_FloatTensor:$scale,
                       Graph_FloatTensor:$shift);
}

def Graph_IotaOp : Graph_Op<"iota", ""> {
  let summary = "0, 1, 2 and so on";
  let description = [{
    - iota.1: the result is a vector of i64.
  }];
}

//===- Layout -------------------------------------------------------------------------------===//

def Graph_ReshapeOp : Graph_Op<"reshape", "$input"> {
  let summary = "The same elements in row-major order, with another shape";
  let description = [{
    - reshape.1: the result has the input's element type and number of elements.
  }];
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_TransposeOp : Graph_Op<"transpose", "$input `by` $permutation"> {
  let summary = "Axis i of the result is axis permutation[i] of the input";
  let description = [{
    - transpose.1: the permutation names each axis once.
    - transpose.2: the result is the permuted input.
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$permutation);
}

def Graph_BroadcastOp : Graph_Op<"broadcast", "$input"> {
  let summary = "Repeats a tensor along new leading axes and axes of size 1";
  let description = [{
    - broadcast.1: the input broadcasts to the result, and has its element type.
  }];
  let arguments = (ins Graph_Tensor:$input);
}

def Graph_SliceOp : Graph_Op<"slice", "$input `from` $starts `by` $steps"> {
  let summary = "result[i] = input[start + i * step] along every axis";
  let description = [{
    A step may be negative or zero.

    - slice.1: each axis has a start and a step, and the rank and element type are kept.
    - slice.2: every element taken lies inside the input.
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$starts, DenseI64ArrayAttr:$steps);
}

def Graph_ConcatOp : Graph_Op<"concat", "$inputs `along` $axis"> {
  let summary = "Joins tensors along an axis";
  let description = [{
    - concat.1: there is an input, and the axis is one of the result's.
    - concat.2: the inputs differ from the result only along that axis.
    - concat.3: their sizes along it add up to the result's.
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, Graph_Int:$axis);
}

def Graph_PadOp : Graph_Op<"pad", "$input `with` $fill `low` $low `high` $high"> {
  let summary = "Surrounds a tensor with a value";
  let description = [{
    - pad.1: the fill is a scalar of the input's element type.
    - pad.2: each axis has a low and a high amount, neither negative.
    - pad.3: the result is the input, grown by those amounts.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_Tensor:$fill, DenseI64ArrayAttr:$low,
                       DenseI64ArrayAttr:$high);
}

//===- Indices from data. A negative one counts from the end; one out of range is a fault. --===//

def Graph_GatherOp : Graph_Op<"gather", "$input `at` $indices `along` $axis"> {
  let summary = "result[a, i, b] = input[a, indices[i], b], where a, i and b are tuples";
  let description = [{
    - gather.1: the axis is one of the input's, and is not empty unless the result is.
    - gather.2: the result is the input with that axis replaced by the indices' shape.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IndexTensor:$indices, Graph_Int:$axis);
}

def Graph_GatherElementsOp : Graph_Op<"gather_elements", "$input `at` $indices `along` $axis"> {
  let summary = "result[a, i, b] = input[a, indices[a, i, b], b], where a and b are tuples";
  let description = [{
    - gather_elements.1: the axis is one of the input's, and is not empty unless the result is.
    - gather_elements.2: the indices have the input's rank, and fit it along the other axes.
    - gather_elements.3: the result has the indices' shape and the input's element type.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IndexTensor:$indices, Graph_Int:$axis);
}

def Graph_GatherNDOp : Graph_Op<"gather_nd", "$input `at` $indices `batch` $batch_rank"> {
  let summary = "result[n, i, b] = input[n, indices[n, i, :], b], where n, i and b are tuples";
  let description = [{
    - gather_nd.1: the operands share their first `batch_rank` sizes, and the indices' last axis
      holds coordinates for at most the input's remaining axes.
    - gather_nd.2: no axis that is indexed is empty, unless the result is.
    - gather_nd.3: the result has the indices' other axes, then those of the input that are left.
  }];
  let arguments = (ins Graph_Tensor:$input, Graph_IndexTensor:$indices, Graph_Int:$batch_rank);
}

//===- Positions from data, which count from the front. ------------------------------------===//

def Graph_BoundOp : Graph_Op<"bound", "$input `below` $extent"> {
  let summary = "The input, if it lies in [0, extent). Anything else is a fault";
  let description = [{
    - bound.1: the extent is positive, unless the input is empty.
    - bound.2: the result is of i64, and has the input's shape.
  }];
  let arguments = (ins Graph_IndexTensor:$input, Graph_Int:$extent);
}

def Graph_ScatterOp
    : Graph_Op<"scatter", Signedness # "$kind $updates `into` $input `at` $targets"> {
  let summary = "Combines updates[b, u, :] into input[b, targets[b, u], :]";
  let description = [{
    An update whose target is no row is dropped. With `last`, a row takes its last update.

    - scatter.1: the operands are [b, rows, width], [b, u] and [b, u, width], and u is not 0.
    - scatter.2: the updates and the result have the input's element type, and the result its shape.
  }];
  let arguments = (ins Graph_ScatterKind:$kind, Graph_Tensor:$input,
                       StaticShapeTensorOf<[I64]>:$targets, Graph_Tensor:$updates,
                       UnitAttr:$is_unsigned);
}

def Graph_SortOp : Graph_Op<"sort", "$keys"> {
  let summary = "Where the least keys of each row lie, in order. Equal keys keep their order";
  let description = [{
    - sort.1: the keys are [rows, n], and the result is [rows, k] of i64, with k at most n.
  }];
  let arguments = (ins Graph_IndexTensor:$keys);
}

//===- Contractions and reductions ----------------------------------------------------------===//

def Graph_MatMulOp : Graph_Op<"matmul", "$lhs `,` $rhs"> {
  let summary = "Multiplies matrices, whose leading axes broadcast";
  let description = [{
    - matmul.1: the operands have one element type. The result has it too, or f32 for 16-bit floats.
    - matmul.2: the operands are [..., m, k] and [..., k, n].
    - matmul.3: the result is [..., m, n], with the broadcast of the leading axes.
  }];
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs);
}

def Graph_ConvOp
    : Graph_Op<"conv", !strconcat("$input `,` $weights (`,` $bias^)? `groups` $groups", Window)> {
  let summary = "Convolves [n, c, ...] with weights [o, c / groups, ...], padding with zeros";
  let description = [{
    - conv.1: as matmul.1. The bias has the result's element type.
    - conv.2: the input and weights have one rank, and the groups divide their channels.
    - conv.3: the bias has an element for each output channel.
    - conv.4: each spatial axis has a positive window, stride and dilation, and two amounts of
      padding that are not negative.
    - conv.5: the result is [n, o, ...], with an element for each window that fits.
  }];
  let arguments = (ins Graph_FloatTensor:$input, Graph_FloatTensor:$weights,
                       Optional<Graph_FloatTensor>:$bias, Graph_Int:$groups,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high);
  let extraClassDeclaration = [{ Window getWindow(); }];
}

def Graph_PoolOp
    : Graph_Op<"pool", !strconcat(Signedness, "$kind $input `sizes` $sizes", Window)> {
  let summary = "Reduces each window of [n, c, ...]";
  let description = [{
    `max` and `mean` ignore the padding, and `paddedmean` counts it as zeros. Along each axis one
    last window may reach past the padding; that part is never counted.

    - pool.1: as conv.4.
    - pool.2: the result is [n, c, ...], with an element for each window that fits, or one more.
    - pool.3: the element type is kept, and a mean takes floats.
  }];
  let arguments = (ins Graph_PoolKind:$kind, Graph_Tensor:$input, DenseI64ArrayAttr:$sizes,
                       DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                       DenseI64ArrayAttr:$low, DenseI64ArrayAttr:$high, UnitAttr:$is_unsigned);
  let extraClassDeclaration = [{ Window getWindow(); }];
}

def Graph_ReduceOp : Graph_Op<"reduce", Signedness # "$kind $input `over` $axes"> {
  let summary = "Reduces axes away";
  let description = [{
    - reduce.1: the axes are the input's, in increasing order.
    - reduce.2: the result is the input without them.
  }];
  let arguments = (ins Graph_ReduceKind:$kind, Graph_Tensor:$input, DenseI64ArrayAttr:$axes,
                       UnitAttr:$is_unsigned);
}

def Graph_ArgReduceOp
    : Graph_Op<"arg_reduce", Signedness # "(`last` $last^)? $kind $input `over` $axis"> {
  let summary = "Where the first, or last, greatest or least element lies along an axis";
  let description = [{
    A NaN beats every number.

    - arg_reduce.1: the kind is `max` or `min`.
    - arg_reduce.2: the axis is one of the input's, and is not empty.
    - arg_reduce.3: the result is of i64, and has the input's other axes.
  }];
  let arguments = (ins Graph_ReduceKind:$kind, Graph_Tensor:$input, Graph_Int:$axis,
                       UnitAttr:$last, UnitAttr:$is_unsigned);
}

def Graph_ScanOp : Graph_Op<"scan", "$kind $input"> {
  let summary = "result[a, i, b] is the sum or the product of input[a, 0..i, b]";
  let description = [{
    - scan.1: the kind is `sum` or `prod`, and the input has three axes.
    - scan.2: the result has the input's type.
  }];
  let arguments = (ins Graph_ReduceKind:$kind, Graph_Tensor:$input);
}

def Graph_SoftmaxOp : Graph_Op<"softmax", "(`log` $log^)? $input `over` $axes"> {
  let summary = "exp(x) / sum(exp(x)), or its logarithm";
  let description = [{
    - softmax.1: the axes are the input's, in increasing order.
    - softmax.2: the result has the input's type.
  }];
  let arguments = (ins Graph_FloatTensor:$input, DenseI64ArrayAttr:$axes, UnitAttr:$log);
}

def Graph_NormalizeOp : Graph_Op<"normalize", "(`centered` $centered^)? $input `,` $scale "
                                              "(`,` $shift^)? `over` $axes `epsilon` $epsilon"> {
  let summary = "Layer, instance, group and RMS normalisation";
  let description = [{
    d / sqrt(mean(d * d) + epsilon) * scale + shift, where d is the input, less its mean if
    `centered`.

    - normalize.1: the axes are the input's, in increasing order.
    - normalize.2: the scale and the shift broadcast to the input's shape.
    - normalize.3: the result has the input's shape and the scale's element type.
  }];
  let arguments = (ins Graph_FloatTensor:$input, Graph_FloatTensor:$scale,
                       Optional<Graph_FloatTensor>:$shift, DenseI64ArrayAttr:$axes,
                       F32Attr:$epsilon, UnitAttr:$centered);
}

#endif
