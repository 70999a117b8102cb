// Index arithmetic on a tape, arranged so that little of it is done for each point.
#pragma once

#include "lib/Reference/Tape.h"
#include "mlir/IR/AffineExpr.h"

#include <map>

namespace weft::reference {

/// A weighted sum of registers plus a constant, and bounds on its value.
///
/// `x mod c` is held as `x - c * (x floordiv c)`, so taking a position apart and putting it back
/// together cancels. In a 4x6 domain d0 is `q = point floordiv 6` and d1 is `point - 6 * q`, and
/// the row-major offset `d0 * 6 + d1` is just `point`.
struct Index {
  using Weights = std::map<Register, int64_t>;

  Weights weights;
  int64_t constant = 0;
  int64_t least = 0, most = 0;

  static Index getConstant(int64_t value) { return {{}, value, value, value}; }
  /// A register whose values lie in [0, extent).
  static Index getBelow(Register reg, int64_t extent) { return {{{reg, 1}}, 0, 0, extent - 1}; }

  Index operator+(const Index &other) const;
  Index operator*(int64_t factor) const;
  bool operator==(const Index &other) const {
    return weights == other.weights && constant == other.constant;
  }
};

/// An index as the sum of a column and a uniform register. The column seldom depends on the term,
/// so a reduction's loop is left with one scalar to compute.
struct SplitIndex {
  Register column, uniform;
};

class IndexEmitter {
public:
  /// For a domain whose axes are `shape`, then `reductionExtents`.
  IndexEmitter(Tape &tape, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> reductionExtents);

  llvm::ArrayRef<Index> getAxes() const { return axes; }
  /// Makes the first axis start at `first`.
  void shiftFirstAxis(int64_t first) { axes[0] = axes[0] + Index::getConstant(first); }
  Index translate(mlir::AffineExpr expr, llvm::ArrayRef<Index> symbols = {});

  Register emitColumn(const Index &index);
  SplitIndex emitSplit(const Index &index);

  /// A column that is negative just where one of `conditions` is. There must be at least one.
  Register emitAnyNegative(llvm::ArrayRef<Index> conditions);

private:
  void addAxes(Register position, llvm::ArrayRef<int64_t> extents);
  Index floorDivide(const Index &index, int64_t divisor);
  Index modulo(const Index &index, int64_t divisor);
  /// The register for `index`, whose registers are all columns or all uniform.
  Register emitSum(const Index &index);

  Tape &tape;
  std::vector<Index> axes;
  /// What has been emitted, by weights and constant, and by those and the divisor.
  std::map<std::tuple<Index::Weights, int64_t>, Register> sums;
  std::map<std::tuple<Index::Weights, int64_t, int64_t>, Register> quotients;
};

} // namespace weft::reference
