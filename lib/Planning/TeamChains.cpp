#include "TeamChains.h"

#include "StageQueries.h"
#include "weft/Analysis/Slabs.h"

using namespace mlir;

namespace weft {

SmallVector<TeamChain> getTeamChains(plan::KernelOp kernel) {
  SmallVector<TeamChain> chains;
  for (plan::StageOp stage : kernel.getStages()) {
    if (!stage.getPlacement() || !stage.getPlacement()->getByTeam() || stage.getRecurrent())
      continue;
    if (stage.getJoin() != plan::Join::Team)
      chains.emplace_back();
    chains.back().push_back(stage);
  }
  return chains;
}

AffineExpr getOwnSlab(plan::StageOp stage) {
  return getPlacedSlabbing(stage).getSlab(stage.getContext());
}

bool isOwnSlab(AffineExpr slab, Operation *user) {
  auto read = dyn_cast<te::ReadOp>(user);
  Access access = read ? Access(read) : Access(cast<plan::StoreOp>(user));
  IndexSimplifier simplifier(access.domain, access.symbolExtents);
  return simplifier.simplify(slab) ==
         simplifier.simplify(getOwnSlab(user->getParentOfType<plan::StageOp>()));
}

namespace {

using enum Attention::Axis;
constexpr plan::OperandPath kComputed = plan::OperandPath::Computed;

/// One operand of the product that `value` is part of.
struct Operand {
  Value value;
  plan::OperandPath *path;
  /// The extents of a tile along the product's M, N and K, and which of M and N is the operand's.
  std::array<int64_t, 3> tile;
  Attention::Axis row;
};

/// `rebuild` makes a schedule of the operands' paths.
std::optional<CopiedOperand> findAmong(te::ReadOp read, ArrayRef<Operand> operands,
                                       function_ref<Attribute()> rebuild) {
  SmallVector<int64_t> domain = read.getParentOp().getDomain();
  std::optional<CopiedOperand> found;
  // One read may serve both sides of a product.
  for (const auto &[value, path, tile, row] : operands) {
    if (*path == kComputed || getPlainRead(getUnwidened(value)) != read)
      continue;
    bool isAlongK = !llvm::is_contained({plan::OperandPath::AlongMN, plan::OperandPath::BoxAlongMN},
                                        std::exchange(*path, kComputed)) &&
                    (!found || found->isAlongK);
    found = {isAlongK, tile[row - M] * tile[K - M], domain[Batch], rebuild()};
    for (unsigned axis : {M, N, K})
      found->fills *= llvm::divideCeilSigned(domain[axis], tile[axis - M]);
  }
  return found;
}

std::optional<CopiedOperand> find(te::ReadOp read, plan::StageOp stage, plan::ContractionAttr old) {
  Contraction product = *Contraction::match(*stage.getComputes().begin());
  plan::OperandPath lhs = old.getLhs(), rhs = old.getRhs();
  std::array tile = {old.getTileM(), old.getTileN(), old.getTileK()};
  return findAmong(read, {{product.lhs, &lhs, tile, M}, {product.rhs, &rhs, tile, N}}, [&] {
    return plan::ContractionAttr::get(old.getContext(), old.getTileM(), old.getTileN(),
                                      old.getTileK(), old.getWarpsM(), old.getWarpsN(),
                                      old.getSlots(), old.getSplitK(), lhs, rhs, old.getVector(),
                                      old.getWarpgroups());
  });
}

std::optional<CopiedOperand> find(te::ReadOp read, plan::StageOp stage, plan::MatVecAttr old) {
  Contraction product = *Contraction::match(*stage.getComputes().begin());
  plan::OperandPath lhs = old.getLhs(), rhs = old.getRhs();
  std::array tile = {stage.getDomain()[M], old.getTileN(), old.getTileK()};
  return findAmong(read, {{product.lhs, &lhs, tile, M}, {product.rhs, &rhs, tile, N}}, [&] {
    return plan::MatVecAttr::get(old.getContext(), old.getTileN(), old.getTileK(), old.getWarps(),
                                 old.getSlots(), lhs, rhs);
  });
}

std::optional<CopiedOperand> find(te::ReadOp read, plan::StageOp stage, plan::AttentionAttr old) {
  Attention attention = *Attention::match(*stage.getBody());
  const Contraction &products = attention.products;
  plan::OperandPath queries = old.getQueries(), keys = old.getKeys(), values = old.getValues();
  int64_t tileM = old.getTileM(), tileKeys = old.getTileKeys();
  int64_t depth = products.getExtent(products.k), allKeys = attention.online.getDomain()[K];
  return findAmong(
      read,
      {{products.lhs, &queries, {tileM, allKeys, depth}, M},
       {products.rhs, &keys, {tileM, tileKeys, depth}, N},
       {attention.values, &values, {tileM, attention.online.getDomain()[N], tileKeys}, N}},
      [&] {
        return plan::AttentionAttr::get(old.getContext(), tileM, tileKeys, old.getWarps(),
                                        old.getSlots(), queries, keys, values, old.getVector(),
                                        old.getWarpgroups());
      });
}

} // namespace

std::optional<CopiedOperand> findCopiedOperand(Operation *user) {
  auto read = dyn_cast<te::ReadOp>(user);
  auto stage = user->getParentOfType<plan::StageOp>();
  if (!read || !Contraction::match(*stage.getComputes().begin()))
    return std::nullopt;
  Attribute schedule = stage.getScheduleAttr();
  if (auto contraction = dyn_cast<plan::ContractionAttr>(schedule))
    return find(read, stage, contraction);
  if (auto matVec = dyn_cast<plan::MatVecAttr>(schedule))
    return find(read, stage, matVec);
  if (auto attention = dyn_cast<plan::AttentionAttr>(schedule);
      attention && Attention::match(*stage.getBody()))
    return find(read, stage, attention);
  return std::nullopt;
}

} // namespace weft
