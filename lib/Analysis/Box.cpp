// The limits are those of cuTensorMapEncodeTiled, cuTensorMapEncodeIm2col and cp.async.bulk.tensor.

#include "weft/Analysis/Box.h"

#include "weft/Analysis/Access.h"
#include "weft/Analysis/Digits.h"

using namespace mlir;

namespace weft {
namespace {

constexpr unsigned kBatchAxis = 0, kAxisK = 3;
constexpr size_t kMostAxes = 5;
constexpr int64_t kAlignmentBytes = 16, kLongestStep = 8;

void addAxis(Box &box, int64_t extent, int64_t stride, AffineExpr coordinate) {
  box.extents.push_back(extent);
  box.strides.push_back(stride);
  box.coordinates.push_back(coordinate);
}

/// Its lines are contiguous and aligned, and each axis steps over all of the one before.
bool isEncodable(const Box &box) {
  int64_t elementBytes =
      plan::getElementBytes(cast<MemRefType>(box.buffer.getType()).getElementType());
  auto isAligned = [&](int64_t elements) { return elements * elementBytes % kAlignmentBytes == 0; };
  for (size_t axis : llvm::seq<size_t>(1, box.extents.size()))
    if (!isAligned(box.strides[axis]) || !llvm::isUInt<40>(box.strides[axis] * elementBytes) ||
        box.strides[axis] < box.strides[axis - 1] * box.extents[axis - 1])
      return false;
  return box.extents.size() <= kMostAxes && box.strides[0] == 1 && isAligned(box.offset) &&
         llvm::all_of(box.extents, llvm::isInt<32>);
}

/// Each digit that moves the address is an axis of the tensor.
std::optional<Box> findTensor(te::ReadOp read, unsigned row) {
  Access access(read);
  std::optional<Digits> found = Digits::find(access.offset, access.domain);
  if (!found || !access.guard.empty())
    return std::nullopt;
  const LinearForm &address = found->forms.front();
  SmallVector<size_t> rows = found->getDigitsOf(row), ks = found->getDigitsOf(kAxisK);
  if (rows.empty() || ks.empty() || address.factors[rows[0]] == 0 || address.factors[ks[0]] == 0)
    return std::nullopt;
  auto order = llvm::filter_to_vector(llvm::seq(found->digits.size()),
                                      [&](size_t digit) { return address.factors[digit] != 0; });
  llvm::stable_sort(order,
                    [&](size_t a, size_t b) { return address.factors[a] < address.factors[b]; });
  bool isAlongK = order.front() == ks[0];
  if (!isAlongK && order.front() != rows[0])
    return std::nullopt;

  auto getRun = [&](ArrayRef<size_t> digits) {
    return digits.size() == 1 ? 0 : found->digits[digits[0]].extent;
  };
  Box box{.limits = {isAlongK ? plan::OperandPath::BoxAlongK : plan::OperandPath::BoxAlongMN,
                     getRun(rows), getRun(ks)},
          .buffer = access.buffer,
          .offset = address.constant};
  for (size_t digit : order) {
    if (digit == (isAlongK ? rows : ks)[0])
      box.linesAxis = box.extents.size();
    addAxis(box, found->digits[digit].extent, address.factors[digit],
            found->getValue(digit, read.getContext()));
  }
  return isEncodable(box) ? std::optional(box) : std::nullopt;
}

/// Each digit of the rows moves one index of the buffer, and may share it with a digit of K, which
/// is then a tap. The other indices are the channel, in which a batch may choose a group.
class ImageFinder {
public:
  ImageFinder(te::ReadOp read, unsigned row, const Digits &found)
      : found(found), context(read.getContext()), type(cast<MemRefType>(read.getSourceType())),
        strides(type.getStridesAndOffset().first), rows(found.getDigitsOf(row)),
        ks(found.getDigitsOf(kAxisK)), indices(ArrayRef(found.forms).take_front(type.getRank())),
        conditions(found.forms.begin() + type.getRank(), found.forms.end()),
        isSpatial(type.getRank()),
        box{.limits = {plan::OperandPath::Im2col}, .buffer = read.getSource()} {}

  std::optional<Box> find() {
    if (rows.empty() || ks.empty())
      return std::nullopt;
    addAxis(box, 0, 1, nullptr);
    for (size_t digit : rows)
      if (!addSpatialAxis(digit))
        return std::nullopt;
    if (!conditions.empty() || !describeChannels())
      return std::nullopt;
    addCount();
    return isEncodable(box) && fitsCorners() ? std::optional(box) : std::nullopt;
  }

private:
  SmallVector<size_t> getDigitsIn(const LinearForm &form) const {
    return llvm::filter_to_vector(llvm::seq(form.factors.size()),
                                  [&](size_t digit) { return form.factors[digit] != 0; });
  }

  bool addSpatialAxis(size_t digit) {
    auto axes = llvm::filter_to_vector(
        llvm::seq(indices.size()), [&](size_t axis) { return indices[axis].factors[digit] != 0; });
    if (axes.size() != 1)
      return false;
    const LinearForm &index = indices[axes[0]];
    SmallVector<size_t> taps = getDigitsIn(index);
    llvm::erase(taps, digit);
    if (taps.size() > 1 || (taps.size() == 1 && !is_contained(llvm::drop_begin(ks), taps[0])))
      return false;
    std::optional<size_t> tap = taps.empty() ? std::nullopt : std::optional(taps[0]);
    int64_t step = index.factors[digit], extent = type.getDimSize(axes[0]);
    int64_t dilation = tap ? index.factors[*tap] : 0;
    if (step < 1 || step > kLongestStep || dilation < 0 || !claimGuard(index, extent, digit, tap))
      return false;

    isSpatial.set(axes[0]);
    addAxis(box, extent, strides[axes[0]], found.getValue(digit, context) * step + index.constant);
    box.lowerCorner.push_back(index.constant);
    box.upperCorner.push_back(index.constant + (found.digits[digit].extent - 1) * step -
                              (extent - 1));
    box.steps.push_back(step);
    box.taps.push_back(tap ? found.getValue(*tap, context) * dilation
                           : getAffineConstantExpr(0, context));
    farthestTap = std::max(farthestTap, tap ? (found.digits[*tap].extent - 1) * dilation : 0);
    return true;
  }

  /// Takes the conditions on these two digits, which must hold just where `index` is in the image.
  bool claimGuard(const LinearForm &index, int64_t extent, size_t digit,
                  std::optional<size_t> tap) {
    auto *own = llvm::partition(conditions, [&](const LinearForm &condition) {
      return llvm::any_of(getDigitsIn(condition), [&](size_t d) { return d != digit && d != tap; });
    });
    for (int64_t window : llvm::seq(found.digits[digit].extent)) {
      for (int64_t place : llvm::seq(tap ? found.digits[*tap].extent : 1)) {
        auto at = [&](const LinearForm &form) {
          return form.constant + form.factors[digit] * window +
                 (tap ? form.factors[*tap] * place : 0);
        };
        bool isRead =
            std::all_of(own, conditions.end(), [&](const LinearForm &c) { return at(c) >= 0; });
        if (isRead != (at(index) >= 0 && at(index) < extent))
          return false;
      }
    }
    conditions.erase(own, conditions.end());
    return true;
  }

  bool describeChannels() {
    AffineExpr channel = getAffineConstantExpr(0, context);
    int64_t last = 0;
    for (auto [position, digit] : llvm::enumerate(found.digits)) {
      int64_t stride = 0;
      for (size_t axis : llvm::seq(indices.size()))
        stride += isSpatial[axis] ? 0 : indices[axis].factors[position] * strides[axis];
      // A box must start on 16 bytes, whatever its group.
      bool isGroup = digit.axis == kBatchAxis && stride >= 0 &&
                     stride * plan::getElementBytes(type.getElementType()) % kAlignmentBytes == 0;
      if (!isGroup && stride != (position == ks[0] ? 1 : 0))
        return false;
      channel = channel + found.getValue(position, context) * stride;
      last += (digit.extent - 1) * stride;
    }
    for (size_t axis : llvm::seq(indices.size()))
      box.offset += isSpatial[axis] ? 0 : indices[axis].constant * strides[axis];
    box.extents[0] = last + 1;
    box.coordinates[0] = channel;
    box.limits.kRun = found.digits[ks[0]].extent;
    return true;
  }

  /// The last axis counts the images if its windows are single pixels. Otherwise there is one
  /// image.
  void addCount() {
    bool isCount = rows.size() > 1 && box.steps.back() == 1 && box.taps.back() == 0 &&
                   box.lowerCorner.back() == 0 && box.upperCorner.back() == 0;
    if (!isCount)
      return addAxis(box, 1, box.strides.back() * box.extents.back(),
                     getAffineConstantExpr(0, context));
    for (auto *perAxis : {&box.lowerCorner, &box.upperCorner, &box.steps})
      perAxis->pop_back();
    box.taps.pop_back();
  }

  /// The spatial axes share 16 bits, for each corner and for the taps.
  bool fitsCorners() const {
    unsigned bits = 16 / box.steps.size();
    auto fits = [&](int64_t corner) { return llvm::isIntN(bits, corner); };
    return llvm::all_of(box.lowerCorner, fits) && llvm::all_of(box.upperCorner, fits) &&
           llvm::isUIntN(bits, farthestTap);
  }

  const Digits &found;
  MLIRContext *context;
  MemRefType type;
  SmallVector<int64_t> strides;
  SmallVector<size_t> rows, ks;
  ArrayRef<LinearForm> indices;
  /// Those that no spatial axis has claimed yet.
  SmallVector<LinearForm> conditions;
  llvm::SmallBitVector isSpatial;
  int64_t farthestTap = 0;
  Box box;
};

std::optional<Box> findImage(te::ReadOp read, unsigned row) {
  IndexVector exprs(read.getIndices());
  llvm::append_range(exprs, read.getGuard());
  std::optional<Digits> found = Digits::find(exprs, read.getParentOp().getDomain());
  return found ? ImageFinder(read, row, *found).find() : std::nullopt;
}

} // namespace

std::optional<Box> Box::find(te::ReadOp read, unsigned row) {
  if (!read.getSymbols().empty() || read.getSource().getDefiningOp<plan::LocalOp>())
    return std::nullopt;
  // An image's tiles may cross from one line of pixels to the next, which a tensor's may not.
  std::optional<Box> tensor = findTensor(read, row);
  if (tensor && tensor->limits.rowRun == 0)
    return tensor;
  std::optional<Box> image = findImage(read, row);
  return image ? image : tensor;
}

} // namespace weft
