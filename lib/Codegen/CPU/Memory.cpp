#include "Memory.h"

#include "ScalarOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace weft::cpu {
namespace {

/// The sum of those terms of `sum` that are `wanted`.
AffineExpr filterTerms(AffineExpr sum, function_ref<bool(AffineExpr)> wanted) {
  if (auto add = dyn_cast<AffineBinaryOpExpr>(sum); add && add.getKind() == AffineExprKind::Add)
    return filterTerms(add.getLHS(), wanted) + filterTerms(add.getRHS(), wanted);
  return wanted(sum) ? sum : getAffineConstantExpr(0, sum.getContext());
}

/// -1 if there is none.
int64_t findInnermostVariable(Indices indices) {
  int64_t innermost = -1;
  for (AffineExpr index : indices)
    index.walk([&](AffineExpr part) {
      if (auto variable = dyn_cast<AffineDimExpr>(part))
        innermost = std::max<int64_t>(innermost, variable.getPosition());
    });
  return innermost;
}

/// The elements that a vector touches, if they always lie alike about the lowest.
struct Pattern {
  AffineExpr lowest;
  /// From the lowest to each lane's element. A lone 0 serves all lanes.
  SmallVector<int64_t> steps;

  int64_t getWidth() const { return *llvm::max_element(steps) + 1; }
  bool isContiguous() const { return llvm::equal(steps, llvm::seq(std::ssize(steps))); }
};

std::optional<Pattern> findPattern(Nest &nest, AffineExpr offset, int64_t lanes) {
  if (!nest.variesByLane(offset))
    return Pattern{offset, {0}};
  AffineExpr varying = filterTerms(offset, [&](AffineExpr t) { return nest.variesByLane(t); });
  if (findInnermostVariable(varying) >= 0)
    return std::nullopt;
  auto steps = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
    AffineExpr step = varying.replaceSymbols(nest.getAffineConstantExpr(lane));
    return cast<AffineConstantExpr>(step).getValue();
  });
  int64_t least = *llvm::min_element(steps);
  for (int64_t &step : steps)
    step -= least;
  AffineExpr shared = filterTerms(offset, [&](AffineExpr t) { return !nest.variesByLane(t); });
  return Pattern{shared + least, steps};
}

unsigned getAlignment(Type stored) { return stored.getIntOrFloatBitWidth() / 8; }

Value getZeros(Nest &nest, int64_t bytes) {
  auto module = nest.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  auto zeros = module.lookupSymbol<LLVM::GlobalOp>("zeros");
  if (zeros) {
    bytes = std::max(bytes, std::ssize(cast<StringAttr>(*zeros.getValue()).getValue()));
    zeros.erase();
  }
  constexpr uint64_t kLineBytes = 64;
  zeros =
      OpBuilder::atBlockBegin(module.getBody())
          .create<LLVM::GlobalOp>(nest.getLoc(), LLVM::LLVMArrayType::get(nest.getI8Type(), bytes),
                                  /*isConstant=*/true, LLVM::Linkage::Private, "zeros",
                                  nest.getStringAttr(std::string(bytes, 0)), kLineBytes);
  return nest.create<LLVM::AddressOfOp>(zeros);
}

/// The address of `width` elements at `offset`, or where `guard` fails, of as many zeros.
///
/// The choice between the two comes before the terms of any loop that the guard does not change in.
/// So a convolution chooses once for each tap, and its loop over channels has no guard at all.
Value chooseAddress(Nest &nest, const Array &array, AffineExpr offset, int64_t width,
                    Indices guard) {
  constexpr int64_t kNear = 256, kMostZeros = 4096;
  int64_t settled = findInnermostVariable(guard);
  auto isConstant = [](AffineExpr term) { return isa<AffineConstantExpr>(term); };
  AffineExpr inner =
      filterTerms(offset, [&](AffineExpr term) { return findInnermostVariable(term) > settled; }) +
      filterTerms(offset, isConstant) % kNear;
  IndexSimplifier simplifier = nest.getSimplifier();
  Interval range = simplifier.getRange(inner);
  if (range.min < 0 || range.max > kMostZeros) {
    inner = nest.getAffineConstantExpr(0);
    range = {};
  }
  Type stored = getMemoryType(array.element);
  Value real = nest.advance(array.base, stored, simplifier.simplify(offset - inner));
  Value zeros = getZeros(nest, (range.max + width) * getAlignment(stored));
  return nest.advance(nest.select(nest.check(guard), real, zeros), stored, inner);
}

Value loadPattern(Nest &nest, const Array &array, const Pattern &pattern, Indices guard) {
  Type stored = getMemoryType(array.element);
  int64_t width = pattern.getWidth();
  Value address = guard.empty() ? nest.advance(array.base, stored, pattern.lowest)
                                : chooseAddress(nest, array, pattern.lowest, width, guard);
  Value all =
      nest.create<LLVM::LoadOp>(getVectorType(stored, width), address, getAlignment(stored));
  return width == 1 || pattern.isContiguous() ? all : nest.shuffle(all, all, pattern.steps);
}

/// Gives zero in the lanes that are masked.
Value loadLanes(Nest &nest, const Array &array, AffineExpr offset, int64_t lanes,
                const std::optional<Pattern> &pattern, Value mask) {
  Type stored = getMemoryType(array.element), type = getVectorType(stored, lanes);
  Value zeros = nest.spread(nest.constant(nest.getZeroAttr(stored)), lanes);
  mask = nest.spread(mask, lanes);
  if (pattern && pattern->getWidth() == lanes && pattern->isContiguous())
    return nest.create<LLVM::MaskedLoadOp>(type, nest.advance(array.base, stored, pattern->lowest),
                                           mask, zeros, getAlignment(stored));
  Value offsets = nest.spread(nest.compute(offset, lanes), lanes);
  Value addresses = nest.create<LLVM::GEPOp>(getVectorType(array.base.getType(), lanes), stored,
                                             array.base, offsets);
  return nest.create<LLVM::masked_gather>(type, addresses, mask, zeros, getAlignment(stored));
}

} // namespace

Value load(Nest &nest, const Array &array, AffineExpr offset, int64_t lanes, Indices guard,
           Value otherwise) {
  IndexSimplifier simplifier = nest.getSimplifier(lanes);
  std::optional<IndexVector> open = simplifier.simplifyGuard(guard);
  if (!open)
    return otherwise ? otherwise : nest.constant(nest.getZeroAttr(getRegisterType(array.element)));
  // A condition may vary and still keep its sign: d0 * 8 + lane - 16 >= 0 is d0 - 2 >= 0.
  bool guardsLanes = false;
  for (AffineExpr &condition : *open) {
    if (!nest.variesByLane(condition))
      continue;
    AffineExpr coarse = simplifier.simplify(condition.floorDiv(lanes));
    if (nest.variesByLane(coarse))
      guardsLanes = true;
    else
      condition = coarse;
  }

  constexpr int64_t kMostVectors = 4;
  offset = simplifier.simplify(offset);
  std::optional<Pattern> pattern = findPattern(nest, offset, lanes);
  Value stored;
  if (pattern && !guardsLanes && pattern->getWidth() <= kMostVectors * lanes)
    stored = loadPattern(nest, array, *pattern, *open);
  else
    stored =
        loadLanes(nest, array, offset, lanes, pattern,
                  open->empty() ? nest.constant(nest.getBoolAttr(true)) : nest.check(*open, lanes));
  Value value = decode(nest, stored, array.element);
  if (open->empty() || !otherwise || matchPattern(otherwise, m_PosZeroFloat()))
    return value;
  return nest.select(nest.check(*open, lanes), value, otherwise);
}

void store(Nest &nest, const Array &array, AffineExpr offset, int64_t lanes, Value value) {
  Type stored = getMemoryType(array.element);
  value = nest.spread(encode(nest, value, array.element), lanes);
  offset = nest.getSimplifier(lanes).simplify(offset);
  std::optional<Pattern> pattern = findPattern(nest, offset, lanes);
  if (pattern && pattern->isContiguous()) {
    nest.create<LLVM::StoreOp>(value, nest.advance(array.base, stored, pattern->lowest),
                               getAlignment(stored));
    return;
  }
  Value addresses = nest.advance(array.base, stored, offset, lanes);
  Value all = nest.spread(nest.constant(nest.getBoolAttr(true)), lanes);
  nest.create<LLVM::masked_scatter>(value, addresses, all, getAlignment(stored));
}

void prefetch(Nest &nest, const Array &array, AffineExpr offset) {
  constexpr uint32_t kForReading = 0, kToL2 = 2, kAsData = 1;
  Value address =
      nest.advance(array.base, getMemoryType(array.element), nest.getSimplifier().simplify(offset));
  nest.create<LLVM::Prefetch>(address, kForReading, kToL2, kAsData);
}

} // namespace weft::cpu
