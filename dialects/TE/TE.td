#ifndef WEFT_DIALECTS_TE_TD
#define WEFT_DIALECTS_TE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def TE_Dialect : Dialect {
  let name = "te";
  let cppNamespace = "::weft::te";
  let summary = "Tensor expressions: one output element as a pure function of its indices";
  let description = [{ See Rationale.md. }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
}

class TE_Op<string mnemonic, list<Trait> traits = []> : Op<TE_Dialect, mnemonic, traits>;

// An op that is evaluated once for each point of the enclosing `te.compute`.
class TE_PointOp<string mnemonic, list<Trait> traits = []>
    : TE_Op<mnemonic, traits # [HasParent<"ComputeOp">]> {
  let hasVerifier = 1;
}

def TE_ComputeOp : TE_Op<"compute", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Defines tensors element by element";
  let description = [{
    The *domain* is the results' shape followed by the reduction's extents. Its axes are `d0`,
    `d1` and so on, and the index expressions in the body refer to them by those names.

    ```mlir
    %y = te.compute [d0 = 384, d1 = 768] reduce add [d2 = 768] : tensor<384x768xf32> {
      %a = te.read %x[d0, d2] : tensor<384x768xf32>
      %b = te.read %w[d2, d1] : tensor<768x768xf32>
      %p = arith.mulf %a, %b : f32
      te.yield %p : f32
    }
    ```

    A reduction folds what the body yields into a tuple of state, one element for each result.
    The combiner takes two such tuples. It must be associative and commutative, because points are
    combined in any order. `add`, `mul`, `max` and `min` are shorthand for the usual combiners.

    ```mlir
    %most, %where = te.compute [d0 = 8] reduce [d1 = 100] from [0xFF800000 : f32, 0 : i64]
        : tensor<8xf32>, tensor<8xi64> { ... } combine { ^bb0(%a: f32, %i: i64, %b: f32, %j: i64): ... }
    ```

    Constraints:
    - compute.1: there is a result, and all results have one shape.
    - compute.2: the body yields one element for each result.
    - compute.3: a reduction has an identity for each result, and a combiner from two tuples to one.
    - compute.4: the regions hold only scalar ops of `te`, `arith` and `math`, and define every
      scalar that they use.
  }];
  let arguments = (ins DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$reduction_extents,
                       OptionalAttr<ArrayAttr>:$identities);
  let results = (outs Variadic<AnyStaticShapeTensor>:$results);
  let regions = (region SizedRegion<1>:$element, MaxSizedRegion<1>:$combiner);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    bool isReduction() { return !getCombiner().empty(); }
    /// The results' shape.
    ::llvm::ArrayRef<int64_t> getShape();
    /// The shape, then the reduction's extents.
    ::llvm::SmallVector<int64_t> getDomain();
    /// What the body yields at a point.
    ::mlir::OperandRange getYielded();
    auto getReads() { return getBody()->getOps<ReadOp>(); }
    /// Which of the usual combiners this reduction has, if any.
    std::optional<Combiner> getSimpleCombiner();
  }];
}

def TE_RecurOp : TE_Op<"recur", [RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Defines tensors step by step, each step from the one before";
  let description = [{
    The first axis of every tensor in the body is the step. Each result is a state's value after
    each step. The matching argument is its value before that step: the initial value, and then the
    result moved one step along. This is a running sum:

    ```mlir
    %sums = te.recur (%zeros) : (tensor<8xf32>) -> tensor<100x8xf32> {
    ^bb0(%before: tensor<100x8xf32>):
      %after = te.compute [d0 = 100, d1 = 8] : tensor<100x8xf32> {
        %a = te.read %before[d0, d1] : tensor<100x8xf32>
        %b = te.read %x[d0, d1] : tensor<100x8xf32>
        ...
      }
      te.yield %after : tensor<100x8xf32>
    }
    ```

    Until `--lower-to-te`, the body holds `graph` ops.

    Constraints:
    - recur.1: there is a state. Each has an initial value, and an argument, a yielded tensor and a
      result that put the same number of steps, at least 2, before its shape.
    - recur.2: the body makes what it yields, and everything that it makes has those steps.
    - recur.3: its own tensors are read only at the step being computed.
  }];
  let arguments = (ins Variadic<AnyStaticShapeTensor>:$initial);
  let results = (outs Variadic<AnyStaticShapeTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    ` ` `(` $initial `)` attr-dict `:` functional-type($initial, $results) $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getSteps();
    auto getComputes() { return getBody()->getOps<ComputeOp>(); }
    ::mlir::OperandRange getYielded() { return getBody()->getTerminator()->getOperands(); }
  }];
}

def TE_YieldOp : TE_Op<"yield", [Pure, Terminator, ParentOneOf<["ComputeOp", "RecurOp"]>]> {
  let summary = "Ends a body or a combiner";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def TE_ReadOp : TE_PointOp<"read", [AttrSizedOperandSegments,
                                    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Reads one element of a tensor or buffer";
  let description = [{
    Indices are affine expressions of the domain's axes, with `floordiv` and `mod` by positive
    constants. The symbols `s0`, `s1` and so on stand for indices taken from data.

    ```mlir
    %e = te.read %table[s0, d1] at(%row) : tensor<30522x384xf32>
    %p = te.read %x[d0 - 1] if [d0 - 1, 7 - d0] else %zero : tensor<7xf32>
    ```

    A *guard* lists expressions. Where any of them is negative, nothing is read and the result is
    the `else` value. Wherever the guard holds, the indices must be in bounds.

    Constraints:
    - read.1: there is one index for each axis of the source, and the result is its element.
    - read.2: expressions name only axes of the domain and the symbols given.
    - read.3: each symbol is the result of a `te.bound`.
    - read.4: a guard and an `else` value come together.
  }];
  let arguments = (ins AnyTypeOf<[AnyStaticShapeTensor, AnyStaticShapeMemRef]>:$source,
                       AffineMapAttr:$index_map, Variadic<I64>:$symbols,
                       OptionalAttr<AffineMapAttr>:$guard_map, Optional<AnyType>:$otherwise);
  let results = (outs AnyType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "Indices":$indices,
                                 CArg<"::mlir::ValueRange", "{}">:$symbols,
                                 CArg<"Indices", "{}">:$guard,
                                 CArg<"::mlir::Value", "{}">:$otherwise)>];
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    ::mlir::ShapedType getSourceType() {
      return ::llvm::cast<::mlir::ShapedType>(getSource().getType());
    }
    Indices getIndices() { return getIndexMap().getResults(); }
    /// Empty if the read is unconditional.
    Indices getGuard() { return getGuardMap() ? getGuardMap()->getResults() : Indices(); }
    /// Symbol `i` lies in [0, extents[i]).
    ::llvm::SmallVector<int64_t> getSymbolExtents();
  }];
}

def TE_IndexOp : TE_PointOp<"index", [Pure]> {
  let summary = "The value of an index expression";
  let description = [{
    ```mlir
    %position = te.index [d0 * 4 + d1]
    ```

    Constraints:
    - index.1: there is one expression, and it names only axes of the domain.
  }];
  let arguments = (ins AffineMapAttr:$map);
  let results = (outs I64:$result);
  let builders = [OpBuilder<(ins "::mlir::AffineExpr":$expr)>];
  let assemblyFormat = "custom<Indices>($map) attr-dict";
  let extraClassDeclaration = [{
    ::mlir::AffineExpr getExpr() { return getMap().getResult(0); }
  }];
}

def TE_BoundOp : TE_PointOp<"bound", [Pure]> {
  let summary = "Admits a value from data as an index";
  let description = [{
    Gives `value` if it lies in [0, `extent`). Otherwise it gives 0, and the run ends with a
    fault. No read can therefore leave its source, whatever the data.

    ```mlir
    %row = te.bound %token below 30522
    ```

    Constraints:
    - bound.1: the extent is positive.
  }];
  let arguments = (ins I64:$value, I64Attr:$extent);
  let results = (outs I64:$result);
  let assemblyFormat = "$value `below` $extent attr-dict";
}

#endif
