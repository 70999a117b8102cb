// Takes a row in as few passes as its reductions allow, with the lanes along it. A softmax has
// three:
//
//   pass 0   greatest = max(x)
//   pass 1   e = exp(x - greatest), kept in scratch memory;  total = sum(e)
//   pass 2   store e / total

#include "ScalarOps.h"
#include "Stages.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace weft::cpu {
namespace {

bool hasColumns(te::ComputeOp op) { return op.getDomain().size() == 2; }

class RowBuilder {
public:
  RowBuilder(Task &task, const TiledStage &stage)
      : task(task), lanes(stage.loops.getLanes()), vectors(stage.loops.getVectors()),
        columns(plan::StageOp(stage.op).getDomain()[1]) {
    for (te::ComputeOp op : plan::StageOp(stage.op).getComputes())
      addToPass(op);
  }

  void build(AffineExpr index) {
    Point row(task, index, 1);
    for (const Pass &pass : passes) {
      for (te::ComputeOp op : pass.before) {
        for (Value tensor : op.getResults())
          row.get(tensor);
        row.store(op);
      }
      if (!pass.maps.empty() || !pass.reductions.empty())
        buildPass(pass, row);
    }
  }

private:
  struct Pass {
    /// Maps with one value for the row, maps with one for each column, and reductions.
    SmallVector<te::ComputeOp> before, maps, reductions;
    /// The tensors that it takes from scratch memory.
    SetVector<Value> recalled;
  };

  void addToPass(te::ComputeOp op) {
    SmallVector<Value> sources;
    size_t number = 0;
    for (te::ReadOp read : op.getReads()) {
      if (auto source = read.getSource().getDefiningOp<te::ComputeOp>()) {
        sources.push_back(read.getSource());
        number = std::max(number, passOf.at(source) + source.isReduction());
      }
    }
    passOf[op] = number;
    passes.resize(std::max(passes.size(), number + 1));
    Pass &pass = passes[number];
    (op.isReduction() ? pass.reductions : hasColumns(op) ? pass.maps : pass.before).push_back(op);

    for (Value tensor : sources) {
      auto type = cast<ShapedType>(tensor.getType());
      if (type.getRank() == 1 || passOf.at(tensor.getDefiningOp()) == number)
        continue;
      pass.recalled.insert(tensor);
      if (!kept.contains(tensor))
        kept[tensor] = task.allocate(getRegisterType(type.getElementType()), columns);
    }
  }

  /// The state of a pass has, for each of `vectors`, the states of all its reductions.
  void buildPass(const Pass &pass, Point &row) {
    Values states;
    for (int64_t vector = 0; vector < vectors; ++vector)
      for (te::ComputeOp op : pass.reductions)
        states.append(getIdentities(task, op, lanes));
    size_t perVector = states.size() / vectors;

    auto buildPiece = [&](const Span &piece, Values next) {
      SmallVector<Span> parts = cutIntoVectors(piece, lanes);
      task.interleave(std::ssize(parts), [&](int64_t i) {
        buildVector(pass, row, parts[i], MutableArrayRef(next).slice(i * perVector, perVector));
      });
      return next;
    };
    states = task.walk(task.getAll(columns), vectors * lanes, states, buildPiece);

    size_t first = 0;
    for (te::ComputeOp op : pass.reductions) {
      auto getState = [&](int64_t vector) {
        return ArrayRef(states).slice(vector * perVector + first, op.getNumResults());
      };
      Values state(getState(0));
      for (int64_t vector : llvm::seq<int64_t>(1, vectors))
        state = combine(task, op, state, getState(vector));
      Values results = conclude(task, op, combineLanes(op, state));
      for (auto [tensor, value] : llvm::zip_equal(op.getResults(), results))
        row.set(tensor, value);
      row.store(op);
      first += op.getNumResults();
    }
  }

  void buildVector(const Pass &pass, const Point &row, const Span &vector,
                   MutableArrayRef<Value> states) {
    AffineExpr column = vector.start + task.getLane();
    Point point = row.extend(column, vector.count);
    for (Value tensor : pass.recalled)
      point.set(tensor, load(task, kept.at(tensor), column, vector.count));
    for (te::ComputeOp op : pass.maps) {
      for (Value tensor : op.getResults())
        if (kept.contains(tensor))
          store(task, kept.at(tensor), column, vector.count, point.get(tensor));
      point.store(op);
    }
    for (te::ComputeOp op : pass.reductions) {
      ArrayRef<Value> state = states.take_front(op.getNumResults());
      Values next = vector.count == lanes ? point.accumulate(op, state)
                                          : combine(task, op, state, getPaddedTerms(op, point));
      llvm::copy(next, states.begin());
      states = states.drop_front(next.size());
    }
  }

  Values getPaddedTerms(te::ComputeOp op, Point &point) {
    Values terms = getIdentities(task, op, 1);
    for (auto [term, yielded] : llvm::zip_equal(terms, op.getYielded()))
      term = task.widen(point.get(yielded), point.getLanes(), lanes, term);
    return terms;
  }

  Values combineLanes(te::ComputeOp op, Values state) {
    for (int64_t half = lanes / 2; half > 0; half /= 2) {
      auto getHalf = [&](int64_t first) {
        return llvm::map_to_vector(state, [&](Value v) { return task.slice(v, first, half); });
      };
      Values low = getHalf(0), high = getHalf(half);
      state = combine(task, op, low, high);
    }
    return state;
  }

  Task &task;
  int64_t lanes, vectors, columns;
  std::vector<Pass> passes;
  DenseMap<Operation *, size_t> passOf;
  DenseMap<Value, Array> kept;
};

} // namespace

void buildRows(Task &task, const TiledStage &stage) {
  RowBuilder builder(task, stage);
  task.walk(stage.tile[0], 1, [&](const Span &row) { builder.build(row.start); });
}

} // namespace weft::cpu
