// Folds a softmax into the contraction that sums over it, so that its scores need never be stored.
//
//   s = map(q k)   g = max s   e = exp(s - g)   t = sum e   y = sum (e / t) v
//     ->  s = map(q k)   (g, t, w) = online softmax of (s, 1, v)   y = w / t
//
// The match follows elements from `y` backwards through index maps, so it makes no difference how
// the exporter spelled the softmax, or which views lie in between. What it builds is an
// `Attention`, with the axes already merged. It assumes inlined `te` in its final precision, and
// leaves alone whatever one stage could not run.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "weft/Analysis/Attention.h"
#include "weft/Analysis/Constants.h"
#include "weft/Analysis/IndexSimplifier.h"
#include "weft/Transforms/Bodies.h"
#include "weft/Transforms/Passes.h"

using namespace mlir;

namespace weft {

#define GEN_PASS_DEF_MAKEREDUCTIONSONLINE
#include "weft/Transforms/Passes.h.inc"

namespace {

/// A scalar of some body, or a tensor, at a point given in the last contraction's axes.
struct Term {
  Value value;
  IndexVector point;

  bool operator==(const Term &) const = default;
  te::ComputeOp getCompute() const { return value.getDefiningOp<te::ComputeOp>(); }
  Term getOperand(unsigned i) const { return {value.getDefiningOp()->getOperand(i), point}; }
};

bool isMap(te::ComputeOp op) { return op && !op.isReduction() && op.getNumResults() == 1; }

bool isDirect(te::ReadOp read) {
  return read && read.getGuard().empty() && read.getSymbols().empty();
}

bool usesAny(Indices exprs, ArrayRef<unsigned> axes) {
  return llvm::any_of(axes, [&](unsigned axis) {
    return llvm::any_of(exprs, [&](AffineExpr expr) { return expr.isFunctionOfDim(axis); });
  });
}

/// The read that a contraction's operand is, or is rounded from.
te::ReadOp getOperandRead(Value operand) {
  auto rounding = operand.getDefiningOp<arith::TruncFOp>();
  auto read = (rounding ? rounding.getIn() : operand).getDefiningOp<te::ReadOp>();
  return read && read.getSymbols().empty() ? read : nullptr;
}

/// A division costs more than all the rest of a score's softmax, so `x / c` becomes `x * (1 / c)`.
/// That may move an f32 by its last bit. Narrower types change only where it is exact.
void invertDivisors(te::ComputeOp scores) {
  for (auto division : scores.getBody()->getOps<arith::DivFOp>()) {
    FloatAttr divisor;
    if (!matchPattern(division.getRhs(), m_Constant(&divisor)))
      continue;
    APFloat inverse = APFloat::getOne(divisor.getValue().getSemantics());
    APFloat::opStatus status = inverse.divide(divisor.getValue(), APFloat::rmNearestTiesToEven);
    if (!inverse.isNormal() || (status != APFloat::opOK && !divisor.getType().isF32()))
      continue;
    OpBuilder builder(division);
    Location loc = division.getLoc();
    Value factor =
        arith::ConstantOp::create(builder, loc, FloatAttr::get(divisor.getType(), inverse));
    division.replaceAllUsesWith(
        arith::MulFOp::create(builder, loc, division.getLhs(), factor).getResult());
  }
}

/// One attempt to take a contraction's `lhs` as the probabilities, and its `rhs` as the values.
class Rewrite {
public:
  explicit Rewrite(const Contraction &last)
      : last(last), op(last.op), context(op.getContext()), domain(op.getDomain()),
        simplifier(domain) {}

  bool match() {
    std::optional<Term> scores = matchSoftmax({last.lhs, getAxes(context, domain.size())});
    if (!scores || !getOperandRead(last.rhs))
      return false;
    SmallVector<Term> sources = findSources(*scores);
    return llvm::any_of(sources, [&](const Term &source) {
      return matchProducts(source) && matchScoreMaps(source, sources) && isPrivate();
    });
  }

  te::ComputeOp getProducts() const { return chain.front().getCompute(); }

  void apply() {
    OpBuilder builder(op);
    te::ComputeOp online = buildOnline(builder, buildScores(builder));
    op.replaceAllUsesWith(buildQuotient(builder, online));
  }

private:
  //===- Following elements -----------------------------------------------------------------===//

  template <typename... Casts>
  static Term skip(Term scalar) {
    while (isa<Casts...>(scalar.value.getDefiningOp()))
      scalar = scalar.getOperand(0);
    return scalar;
  }

  /// The element that `scalar` is a read of.
  std::optional<Term> getElement(const Term &scalar) const {
    auto read = scalar.value.getDefiningOp<te::ReadOp>();
    if (!isDirect(read))
      return std::nullopt;
    return Term{read.getSource(), simplifier.simplify(substitute(read.getIndices(), scalar.point))};
  }

  /// The arithmetic, or the read of a reduction, behind any maps and roundings.
  Term resolve(Term scalar) {
    while (true) {
      scalar = skip<arith::ExtFOp, arith::TruncFOp>(scalar);
      std::optional<Term> element = getElement(scalar);
      if (!element || !isMap(element->getCompute()))
        return scalar;
      softmax.insert(element->getCompute());
      scalar = {element->getCompute().getYielded().front(), element->point};
    }
  }

  template <typename Op>
  static bool is(const Term &scalar) {
    return isa<Op>(scalar.value.getDefiningOp());
  }

  /// If `scalar` is a reduction over as many terms as there are keys, and is the same for each key:
  /// its term for the current key.
  std::optional<Term> getTermOfRow(const Term &scalar, te::Combiner combiner) {
    std::optional<Term> element = getElement(resolve(scalar));
    te::ComputeOp row = element ? element->getCompute() : nullptr;
    if (!row || row.getSimpleCombiner() != combiner || usesAny(element->point, last.k) ||
        ShapedType::getNumElements(row.getReductionExtents()) != last.getExtent(last.k))
      return std::nullopt;
    softmax.insert(row);
    llvm::append_range(element->point, unflatten(merge(last.k), row.getReductionExtents()));
    return Term{row.getYielded().front(), element->point};
  }

  bool areSame(const Term &a, const Term &b) const {
    return a.value == b.value && simplifier.simplify(a.point) == simplifier.simplify(b.point);
  }

  //===- Matching ---------------------------------------------------------------------------===//

  /// Looks through `isnan(p) ? 0 : p`, with which exporters clear the rows that are wholly masked.
  Term skipClearing(const Term &scalar) {
    if (!is<arith::SelectOp>(scalar))
      return scalar;
    Term test = resolve(scalar.getOperand(0)), kept = resolve(scalar.getOperand(2));
    auto compare = test.value.getDefiningOp<arith::CmpFOp>();
    clearsNaN = compare && compare.getLhs() == compare.getRhs() &&
                llvm::is_contained({arith::CmpFPredicate::UNO, arith::CmpFPredicate::UNE},
                                   compare.getPredicate()) &&
                matchPattern(scalar.getOperand(1).value, m_AnyZeroFloat()) &&
                areSame(resolve(test.getOperand(0)), kept);
    return clearsNaN ? kept : scalar;
  }

  /// The numerator and denominator of `a / b` or `a * (1 / b)`.
  std::optional<std::pair<Term, Term>> matchQuotient(const Term &scalar) {
    if (is<arith::DivFOp>(scalar))
      return std::pair(scalar.getOperand(0), scalar.getOperand(1));
    for (unsigned i = 0; i < 2 && is<arith::MulFOp>(scalar); ++i) {
      Term inverse = resolve(scalar.getOperand(i));
      if (is<arith::DivFOp>(inverse) && matchPattern(inverse.getOperand(0).value, m_OneFloat()))
        return std::pair(scalar.getOperand(1 - i), inverse.getOperand(1));
    }
    return std::nullopt;
  }

  /// The score whose softmax along the keys `probability` is.
  std::optional<Term> matchSoftmax(const Term &probability) {
    auto quotient = matchQuotient(skipClearing(resolve(probability)));
    if (!quotient)
      return std::nullopt;
    Term power = resolve(quotient->first);
    std::optional<Term> summed = getTermOfRow(quotient->second, te::Combiner::Add);
    if (!is<math::ExpOp>(power) || !summed || !areSame(resolve(*summed), power))
      return std::nullopt;

    Term difference = resolve(power.getOperand(0));
    if (!is<arith::SubFOp>(difference))
      return std::nullopt;
    // A score keeps its own roundings, which decide whether a mask swallows it.
    std::optional<Term> score = getElement(skip<arith::ExtFOp>(difference.getOperand(0)));
    std::optional<Term> compared = getTermOfRow(difference.getOperand(1), te::Combiner::Max);
    if (!score || !compared || getElement(skip<arith::ExtFOp>(*compared)) != score ||
        cast<ShapedType>(score->value.getType()).getElementTypeBitWidth() > 32)
      return std::nullopt;
    return score;
  }

  /// `score`, and the elements that maps make it from, in tensors that have one for each score.
  SmallVector<Term> findSources(const Term &score) const {
    constexpr size_t kMostSources = 32;
    int64_t count = last.getExtent(last.batch) * last.getExtent(last.m) * last.getExtent(last.k);
    SmallVector<Term> sources;
    auto add = [&](const std::optional<Term> &element) {
      if (element && element->getCompute() && !llvm::is_contained(sources, *element) &&
          cast<ShapedType>(element->value.getType()).getNumElements() == count)
        sources.push_back(*element);
    };
    add(score);
    for (size_t i = 0; i < sources.size(); ++i) {
      if (i == kMostSources)
        return {};
      if (te::ComputeOp map = sources[i].getCompute(); isMap(map))
        for (te::ReadOp read : map.getReads())
          add(getElement({read, sources[i].point}));
    }
    return sources;
  }

  /// Whether `element` is a product of queries and keys. If so, sorts the axes into batch and M.
  bool matchProducts(const Term &element) {
    std::optional<Contraction> first = Contraction::match(element.getCompute());
    if (!first || !first->isWorthTiling() || !getOperandRead(first->lhs) ||
        !getOperandRead(first->rhs) ||
        llvm::any_of(ValueRange{first->lhs, last.rhs}, [&](Value operand) {
          return !Attention::fitsOnChip(operand.getType(), first->getExtent(first->k),
                                        last.getExtent(last.n));
        }))
      return false;
    // The depth's axes follow those of the last contraction.
    IndexVector point = element.point;
    llvm::append_range(point, getAxes(context, first->k.size(), domain.size()));
    SmallVector<int64_t> extents = domain;
    llvm::append_range(extents, first->op.getReductionExtents());
    auto varies = [&](Value operand, ArrayRef<unsigned> axes) {
      te::ReadOp read = getOperandRead(operand);
      IndexVector exprs(read.getIndices());
      llvm::append_range(exprs, read.getGuard());
      return usesAny(IndexSimplifier(extents).simplify(substitute(exprs, point)), axes);
    };
    keysComeFirst = varies(first->lhs, last.k);
    if (keysComeFirst)
      first->transpose();

    batch = last.batch;
    m.clear();
    for (unsigned axis : last.m)
      (varies(first->rhs, axis) ? batch : m).push_back(axis);
    llvm::sort(batch);
    constexpr int64_t kFewestQueries = 4;
    return !varies(first->lhs, last.k) && last.getExtent(m) >= kFewestQueries;
  }

  /// Whether only maps lead from `products` to the score, the first of `sources`, and each takes
  /// the one before at a single point.
  bool matchScoreMaps(const Term &products, ArrayRef<Term> sources) {
    chain = {products};
    size_t visited = 0;
    while (visited < chain.size()) {
      Value tensor = chain[visited++].value;
      if (llvm::count_if(sources, [&](const Term &term) { return term.value == tensor; }) != 1)
        return false;
      if (tensor == sources.front().value)
        continue;
      for (Operation *user : tensor.getUsers()) {
        const Term *reader = llvm::find_if(
            sources, [&](const Term &term) { return term.getCompute() == user->getParentOp(); });
        if (reader == sources.end() || !isMap(reader->getCompute()) ||
            !isDirect(cast<te::ReadOp>(user)))
          return false;
        if (!llvm::is_contained(chain, *reader))
          chain.push_back(*reader);
      }
    }
    llvm::sort(chain, [](const Term &a, const Term &b) {
      return a.getCompute()->isBeforeInBlock(b.getCompute());
    });
    return true;
  }

  /// Whether the scores and the softmax serve the probabilities and nothing else.
  bool isPrivate() const {
    auto staysInside = [&](Operation *producer) {
      return llvm::all_of(producer->getUsers(), [&](Operation *user) {
        return softmax.contains(user->getParentOp()) ||
               (user->getParentOp() == op && user != getOperandRead(last.rhs));
      });
    };
    return staysInside(chain.back().getCompute()) && llvm::all_of(softmax, staysInside);
  }

  //===- Building ---------------------------------------------------------------------------===//

  SmallVector<int64_t> getExtents(ArrayRef<unsigned> axes) const {
    return llvm::map_to_vector(axes, [&](unsigned axis) { return domain[axis]; });
  }

  AffineExpr merge(ArrayRef<unsigned> axes) const {
    auto exprs =
        llvm::map_to_vector(axes, [&](unsigned axis) { return getAffineDimExpr(axis, context); });
    return flatten(exprs, getExtents(axes), context);
  }

  /// The last contraction's axes, in terms of one new axis for each of `groups`. The rest are 0.
  IndexVector split(ArrayRef<ArrayRef<unsigned>> groups) const {
    IndexVector point(domain.size(), getAffineConstantExpr(0, context));
    for (auto [position, axes] : llvm::enumerate(groups)) {
      IndexVector digits = unflatten(getAffineDimExpr(position, context), getExtents(axes));
      for (auto [axis, digit] : llvm::zip_equal(axes, digits))
        point[axis] = digit;
    }
    return point;
  }

  te::ComputeOp buildScores(OpBuilder &builder) const {
    SmallVector<int64_t> shape = {last.getExtent(batch), last.getExtent(m), last.getExtent(last.k)};
    IndexVector point = split({batch, m, last.k});

    ArrayRef<int64_t> depth = getProducts().getReductionExtents();
    IndexVector inProducts = substitute(chain.front().point, point);
    llvm::append_range(inProducts, unflatten(getAffineDimExpr(Attention::K, context), depth));
    te::ComputeOp products =
        cloneOnDomain(builder, getProducts(), shape, ShapedType::getNumElements(depth), inProducts);
    if (Operation *multiply = products.getYielded().front().getDefiningOp(); keysComeFirst)
      multiply->setOperands({multiply->getOperand(1), multiply->getOperand(0)});

    Location loc = builder.getFusedLoc(
        llvm::map_to_vector(chain, [](const Term &term) { return term.value.getLoc(); }));
    te::ComputeOp scores = te::buildMap(builder, loc, shape, [&](OpBuilder &body) {
      Value score = te::ReadOp::create(body, loc, products.getResult(0), getAxes(context, 3));
      DenseMap<Value, Value> known = {{chain.front().value, score}};
      auto lookUp = [&](Value scalar) {
        auto read = scalar.getDefiningOp<te::ReadOp>();
        return read ? known.lookup_or(read.getSource(), scalar) : scalar;
      };
      for (const Term &map : llvm::drop_begin(chain)) {
        score = lookUp(cloneBodyAt(body, map.getCompute(), substitute(map.point, point)).front());
        known[map.value] = score;
      }
      for (te::ReadOp read : body.getBlock()->getOps<te::ReadOp>())
        if (known.contains(read.getSource()))
          read.replaceAllUsesWith(lookUp(read));
      if (!score.getType().isF32())
        score = arith::ExtFOp::create(body, loc, body.getF32Type(), score);
      return score;
    });
    invertDivisors(scores);
    simplifyBody(scores);
    return scores;
  }

  te::ComputeOp buildOnline(OpBuilder &builder, te::ComputeOp scores) const {
    SmallVector<Location> locs;
    for (Operation *part : llvm::reverse(softmax))
      locs.push_back(part->getLoc());
    locs.push_back(op->getLoc());
    Location loc = builder.getFusedLoc(locs);
    te::ComputeOp online = buildOnlineSoftmax(
        builder, loc, {last.getExtent(batch), last.getExtent(m), last.getExtent(last.n)},
        last.getExtent(last.k));

    OpBuilder body = OpBuilder::atBlockEnd(online.getBody());
    IndexVector axes = getAxes(context, 4);
    axes.erase(axes.begin() + Attention::N);
    Value score = te::ReadOp::create(body, loc, scores.getResult(0), axes);
    Value one = arith::ConstantOp::create(body, loc, body.getF32FloatAttr(1));
    Value product = cloneBodyAt(body, op, split({batch, m, last.n, last.k})).front();
    bool valuesComeFirst = Contraction::match(op)->lhs == last.rhs;
    Value value = product.getDefiningOp()->getOperand(valuesComeFirst ? 0 : 1);
    te::YieldOp::create(body, loc, ValueRange{score, one, value});
    simplifyBody(online);
    return online;
  }

  te::ComputeOp buildQuotient(OpBuilder &builder, te::ComputeOp online) {
    Location loc = op.getLoc();
    te::ComputeOp quotient = te::buildMap(builder, loc, op.getShape(), [&](OpBuilder &body) {
      IndexVector at = {merge(batch), merge(m), merge(last.n)};
      Value total = te::ReadOp::create(body, loc, online.getResult(1), at);
      Value weighted = te::ReadOp::create(body, loc, online.getResult(2), at);
      // One division serves a whole row. It is safe, as the greatest score alone weighs 1.
      Value one = arith::ConstantOp::create(body, loc, body.getF32FloatAttr(1));
      Value mean =
          arith::MulFOp::create(body, loc, weighted, arith::DivFOp::create(body, loc, one, total));
      if (!clearsNaN)
        return mean;
      // A row's probabilities are all NaN or none is, and they are just when its total is 0 or NaN.
      Value zero = arith::ConstantOp::create(body, loc, body.getF32FloatAttr(0));
      Value isNumber = arith::CmpFOp::create(body, loc, arith::CmpFPredicate::OGT, total, zero);
      return Value(arith::SelectOp::create(body, loc, isNumber, mean, zero));
    });
    simplifyBody(quotient);
    return quotient;
  }

  Contraction last;
  te::ComputeOp op;
  MLIRContext *context;
  SmallVector<int64_t> domain;
  IndexSimplifier simplifier;

  /// The ops between the scores and the last contraction.
  SetVector<Operation *> softmax;
  /// The products, and then the maps that make the scores of them, in order.
  SmallVector<Term> chain;
  /// The keys or the values vary along a batch axis, and neither does along M.
  SmallVector<unsigned> batch, m;
  bool keysComeFirst = false, clearsNaN = false;
};

struct MakeReductionsOnlinePass : impl::MakeReductionsOnlineBase<MakeReductionsOnlinePass> {
  void runOnOperation() override {
    Block &block = getOperation().front();
    DenseSet<Value> constants = findConstantTensors(block);
    for (te::ComputeOp op : block.getOps<te::ComputeOp>()) {
      std::optional<Contraction> last = Contraction::match(op);
      for (int side = 0; side < 2 && last && last->isWorthTiling(); ++side, last->transpose()) {
        Rewrite rewrite(*last);
        if (rewrite.match() && !constants.contains(rewrite.getProducts().getResult(0))) {
          rewrite.apply();
          break;
        }
      }
    }
    eraseUnusedTensors(block);
  }
};

} // namespace
} // namespace weft
