#ifndef WEFT_TRANSFORMS_PASSES_TD
#define WEFT_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def FoldBatchNorm : Pass<"fold-batch-norm", "::mlir::func::FuncOp"> {
  let summary = "Move a constant scale and shift of each channel into the convolution before it";
}

def Simplify : Pass<"simplify", "::mlir::func::FuncOp"> {
  let summary = "Simplify indices and bodies, and remove empty and unused tensors";
}

def RescaleWeights : Pass<"rescale-weights", "::mlir::func::FuncOp"> {
  let summary = "Bring channels of weights that are too small for f16 into its range";
}

def InlineProducers : Pass<"inline-producers", "::mlir::func::FuncOp"> {
  let summary = "Turn views into index maps, and chains of maps into one";
}

def SinkIntoRecurrences : Pass<"sink-into-recurrences", "::mlir::func::FuncOp"> {
  let summary = "Move what lies between stacked recurrences into the later one";
}

def SplitReductions : Pass<"split-reductions", "::mlir::func::FuncOp"> {
  let summary = "Reduce a few long rows in two phases, so that many blocks can share them";
}

def NarrowContractions : Pass<"narrow-contractions", "::mlir::func::FuncOp"> {
  let summary = "Round the operands of large contractions to a tensor-core type";
  let options = [Option<"precision", "precision", "::weft::Precision", "::weft::Precision::TF32",
                        "The operands' type", [{::llvm::cl::values(
    clEnumValN(::weft::Precision::F32, "f32", "Change nothing"),
    clEnumValN(::weft::Precision::TF32, "tf32", "Round in the tensor cores; store as f32"),
    clEnumValN(::weft::Precision::F16, "f16", "Round, and store, as f16"),
    clEnumValN(::weft::Precision::BF16, "bf16", "Round, and store, as bf16"))}]>,
                 ListOption<"keptNodes", "keep-f32", "std::string", "Nodes whose operands stay in f32">];
}

def DequantizeOnRead : Pass<"dequantize-on-read", "::mlir::func::FuncOp"> {
  let summary = "Keep 8-bit weights so in memory, and widen them where they are read";
}

def MakeReductionsOnline : Pass<"make-reductions-online", "::mlir::func::FuncOp"> {
  let summary = "Fold a softmax into the contraction that sums over it";
}

#endif
