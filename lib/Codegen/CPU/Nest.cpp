#include "Nest.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

#include <deque>

using namespace mlir;

namespace weft::cpu {

Span getTile(AffineExpr number, int64_t size, int64_t extent) {
  AffineExpr zero = getAffineConstantExpr(0, number.getContext());
  if (size >= extent)
    return {zero, extent, zero};
  if (extent % size == 0)
    return {number * size, size, zero};
  return {number * size, size, zero, number, extent / size, extent % size};
}

SmallVector<Span> cutIntoVectors(const Span &span, int64_t lanes) {
  assert(!span.tile && "its length is not known");
  SmallVector<Span> vectors;
  for (int64_t first = 0; first < span.count; first += lanes)
    vectors.push_back(
        {span.start + first, std::min(lanes, span.count - first), span.offset + first});
  return vectors;
}

/// Builds in `block` for as long as it lives, and then forgets what was named there.
class Nest::Scope {
public:
  Scope(Nest &nest, Block *block) : nest(nest), outside(nest), variables(nest.variables.size()) {
    block->clear();
    nest.setInsertionPointToStart(block);
    nest.known.emplace_back();
  }
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;
  ~Scope() {
    nest.known.pop_back();
    nest.variables.truncate(variables);
    nest.extents.truncate(variables);
  }

private:
  Nest &nest;
  InsertionGuard outside;
  size_t variables;
};

Span Nest::getAll(int64_t count) {
  return {getAffineConstantExpr(0), count, getAffineConstantExpr(0)};
}

AffineExpr Nest::bind(Value value, int64_t extent) {
  variables.push_back(value);
  extents.push_back(extent);
  return getAffineDimExpr(variables.size() - 1);
}

//===- Indices --------------------------------------------------------------------------------===//

bool Nest::variesByLane(AffineExpr index) const {
  bool varies = false;
  index.walk([&](AffineExpr part) {
    auto variable = dyn_cast<AffineDimExpr>(part);
    varies |=
        variable ? countLanes(variables[variable.getPosition()]) > 1 : isa<AffineSymbolExpr>(part);
  });
  return varies;
}

Value Nest::remember(const Key &key, function_ref<Value()> build) {
  for (const auto &scope : llvm::reverse(known))
    if (Value value = scope.lookup(key))
      return value;
  Value value = build();
  known.back()[key] = value;
  return value;
}

Value Nest::compute(AffineExpr index, int64_t lanes) {
  if (!index.isFunctionOfSymbol(0))
    lanes = 1;
  return remember({nullptr, index, lanes}, [&] { return computeAnew(index, lanes); });
}

Value Nest::computeAnew(AffineExpr index, int64_t lanes) {
  if (auto number = dyn_cast<AffineConstantExpr>(index))
    return i64(number.getValue());
  if (auto variable = dyn_cast<AffineDimExpr>(index))
    return variables[variable.getPosition()];
  if (isa<AffineSymbolExpr>(index))
    return constant(DenseIntElementsAttr::get(VectorType::get(lanes, getI64Type()),
                                              llvm::to_vector(llvm::seq(lanes))));

  auto binary = cast<AffineBinaryOpExpr>(index);
  if (index.getKind() == AffineExprKind::Add || index.getKind() == AffineExprKind::Mul) {
    Value lhs = compute(binary.getLHS(), lanes), rhs = compute(binary.getRHS(), lanes);
    return index.getKind() == AffineExprKind::Add ? apply<arith::AddIOp>(lhs, rhs)
                                                  : apply<arith::MulIOp>(lhs, rhs);
  }

  // Dividing is cheapest without a sign and in 32 bits, so raise the dividend to 0 if need be.
  int64_t divisor = cast<AffineConstantExpr>(binary.getRHS()).getValue();
  auto [least, most] = getSimplifier(lanes).getRange(binary.getLHS());
  int64_t raised = least < 0 ? llvm::divideCeilSigned(-least, divisor) : 0;
  Value dividend = compute(binary.getLHS() + raised * divisor, lanes);
  bool isShort = llvm::isUInt<32>(std::max(most + raised * divisor, divisor));
  if (isShort)
    dividend = convert<arith::TruncIOp>(dividend, getI32Type());
  bool isQuotient = index.getKind() == AffineExprKind::FloorDiv;
  Value result = isQuotient ? apply<arith::DivUIOp>(dividend, integer(dividend, divisor))
                            : apply<arith::RemUIOp>(dividend, integer(dividend, divisor));
  if (isShort)
    result = convert<arith::ExtUIOp>(result, getI64Type());
  return isQuotient && raised > 0 ? apply<arith::SubIOp>(result, i64(raised)) : result;
}

Value Nest::check(Indices conditions, int64_t lanes) {
  // The sign bit of their union is set if any is negative.
  Value all = compute(conditions.front(), lanes);
  for (AffineExpr condition : conditions.drop_front())
    all = apply<arith::OrIOp>(all, compute(condition, lanes));
  return compare(arith::CmpIPredicate::sge, all, i64(0));
}

Value Nest::advance(Value base, Type element, AffineExpr offset, int64_t lanes) {
  if (offset == 0)
    return base;
  // A step for each term, of which outer variables' come first, lets loops hoist what they can.
  if (auto sum = dyn_cast<AffineBinaryOpExpr>(offset); sum && sum.getKind() == AffineExprKind::Add)
    return advance(advance(base, element, sum.getLHS(), lanes), element, sum.getRHS(), lanes);
  int64_t bytes = element.getIntOrFloatBitWidth() / 8;
  return remember({base, offset * bytes, lanes}, [&]() -> Value {
    Value elements = compute(offset, lanes);
    Type pointers =
        getVectorType(getElementType(base), std::max(countLanes(base), countLanes(elements)));
    return create<LLVM::GEPOp>(pointers, element, base, elements);
  });
}

//===- Control --------------------------------------------------------------------------------===//

Values Nest::loop(Value count, int64_t mostCount, const Values &state, Turn<AffineExpr> body) {
  Value zero = compute(getAffineConstantExpr(0)), one = compute(getAffineConstantExpr(1));
  auto op = create<scf::ForOp>(zero, count, one, state);
  Scope scope(*this, op.getBody());
  Values next = body(bind(op.getInductionVar(), mostCount), Values(op.getRegionIterArgs()));
  create<scf::YieldOp>(next);
  return op.getResults();
}

Values Nest::loop(int64_t count, Values state, Turn<AffineExpr> body) {
  if (count <= 1)
    return count == 1 ? body(getAffineConstantExpr(0), std::move(state)) : state;
  return loop(i64(count), count, state, body);
}

void Nest::loop(int64_t count, function_ref<void(AffineExpr)> body) {
  loop(count, {}, [&](AffineExpr counter, Values none) {
    body(counter);
    return none;
  });
}

Values Nest::walk(const Span &span, int64_t step, Values state, Turn<const Span &> body) {
  auto takeStep = [&](AffineExpr counter, Values before) {
    return body({span.start + counter * step, step, counter * step}, std::move(before));
  };
  int64_t count = span.tile ? span.lastCount : span.count, whole = count / step * step;
  Span rest{span.start + whole, count - whole, getAffineConstantExpr(whole)};
  if (!span.tile) {
    state = loop(count / step, state, takeStep);
    return rest.count > 0 ? body(rest, state) : state;
  }

  assert(span.count % step == 0 && "only the last tile may end in a shorter piece");
  AffineExpr isLast = getSimplifier().simplify(span.tile - span.lastTile);
  Value steps = select(check(isLast), i64(count / step), i64(span.count / step));
  state = loop(steps, span.count / step, state, takeStep);
  if (rest.count == 0)
    return state;
  rest.start = getAffineConstantExpr(span.lastTile * span.count + whole);
  return when(isLast, state, [&] { return body(rest, state); });
}

void Nest::walk(const Span &span, int64_t step, function_ref<void(const Span &)> body) {
  walk(span, step, {}, [&](const Span &piece, Values none) {
    body(piece);
    return none;
  });
}

Values Nest::branch(Value condition, const Values &state, function_ref<Values()> body) {
  auto op = create<scf::IfOp>(ValueRange(state).getTypes(), condition, /*withElseRegion=*/true);
  for (Block *block : {op.thenBlock(), op.elseBlock()}) {
    Scope scope(*this, block);
    Values results = block == op.thenBlock() ? body() : state;
    create<scf::YieldOp>(results);
  }
  return op.getResults();
}

Values Nest::when(Indices conditions, Values state, function_ref<Values()> body) {
  std::optional<IndexVector> open = getSimplifier().simplifyGuard(conditions);
  if (!open)
    return state;
  return open->empty() ? body() : branch(check(*open), state, body);
}

void Nest::when(Indices conditions, function_ref<void()> body) {
  when(conditions, {}, [&] {
    body();
    return Values();
  });
}

void Nest::when(Value condition, function_ref<void()> body) {
  branch(condition, {}, [&] {
    body();
    return Values();
  });
}

void Nest::interleave(int64_t count, function_ref<void(int64_t)> build) {
  Block *block = getBlock();
  SmallVector<std::deque<Operation *>, 0> strands(count);
  DenseSet<Operation *> waiting;
  for (auto [number, strand] : llvm::enumerate(strands)) {
    Operation *before = block->empty() ? nullptr : &block->back();
    build(static_cast<int64_t>(number));
    for (Operation &op :
         llvm::make_range(before ? ++before->getIterator() : block->begin(), block->end()))
      strand.push_back(&op);
    waiting.insert_range(strand);
  }
  // A strand may use an index that an earlier one computed.
  auto isReady = [&](Operation *op) {
    auto check = [&](Operation *inner) {
      return llvm::any_of(inner->getOperands(),
                          [&](Value v) { return waiting.contains(v.getDefiningOp()); })
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    };
    return !op->walk(check).wasInterrupted();
  };
  // Only vector work takes a turn, which keeps the strands abreast.
  auto takesTurn = [](Operation *op) {
    return op->getNumResults() == 1 && countLanes(op->getResult(0)) > 1;
  };
  while (!waiting.empty()) {
    for (std::deque<Operation *> &strand : strands) {
      for (bool isOver = false; !isOver && !strand.empty() && isReady(strand.front());
           strand.pop_front()) {
        strand.front()->moveBefore(block, block->end());
        waiting.erase(strand.front());
        isOver = takesTurn(strand.front());
      }
    }
  }
}

} // namespace weft::cpu
