// What can be told, without any data, of the values that a narrow type would ruin.
#pragma once

#include "mlir/IR/Block.h"
#include "llvm/ADT/DenseSet.h"

namespace weft {

/// The tensors made from wide integers and `constants` alone, such as positions and the angles of a
/// rotary embedding. f16 cannot tell 4097 from 4096.
llvm::DenseSet<mlir::Value> findPositions(mlir::Block &block,
                                          const llvm::DenseSet<mlir::Value> &constants);

/// The tensors and scalars that reach nothing but sines, cosines and tangents, through sums and
/// products. However large they are, their errors count in radians.
llvm::DenseSet<mlir::Value> findAngles(mlir::Block &block);

/// The tensors and scalars that maps make, by sums, products and selections, from a constant for
/// which `isHuge` holds: a mask times -1e9.
llvm::DenseSet<mlir::Value> findHugeValues(mlir::Block &block,
                                           llvm::function_ref<bool(mlir::Value)> isHuge);

} // namespace weft
