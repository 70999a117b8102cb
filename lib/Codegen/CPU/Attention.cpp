// A task takes a few vectors of queries through the keys, `depth` keys at a time.
//
// The scores are held transposed, with a query in each lane. The softmax then never combines lanes,
// and both products read their large operand where it lies:
//
//   scores[key, query]  = keys[key, d] * queries[d, query]        only the queries are packed
//   weighted[query, n] += scores[key, query] * values[key, n]

#include "weft/Analysis/Attention.h"

#include "Functions.h"
#include "Multiplier.h"
#include "Stages.h"

#include <limits>

using namespace mlir;

namespace weft::cpu {
namespace {

class AttentionBuilder {
public:
  AttentionBuilder(Task &task, const TiledStage &stage)
      : task(task), stage(stage.op), loops(stage.loops),
        attention(*Attention::match(*this->stage.getBody())), lanes(loops.getLanes()),
        width(loops.getVectors() * lanes), terms(attention.products.op.getReductionExtents()[0]),
        columns(attention.online.getShape()[Attention::N]), packedQueries(allocate(terms, width)),
        scores(allocate(loops.getDepth(), width)),
        weighted(allocate(width, llvm::alignTo(columns, lanes))),
        statistics(allocate(Statistics, width)) {}

  void build(AffineExpr oneBatch, const Span &someQueries) {
    batch = oneBatch;
    queries = someQueries;
    vectors = cutIntoVectors(task.getAll(queries.count), lanes);
    Value factor = getFactor(0);
    auto getQueries = [&](AffineExpr d, AffineExpr query, int64_t count) {
      return Point(task, {batch, queries.start + query, getZero(), d}, count).get(factor);
    };
    pack(task, getQueries, liesAlong(factor, Attention::K, Attention::M), terms, queries.count,
         lanes, packedQueries);

    for (const Span &vector : vectors) {
      setStatistic(Greatest, vector, getMasked());
      setStatistic(Total, vector, task.f32(0));
    }
    int64_t keys = attention.online.getReductionExtents().front();
    task.walk(task.getAll(keys), loops.getDepth(), [&](const Span &block) {
      multiplyKeys(block);
      exponentiate(block, finishScores(block));
      weighValues(block);
    });
    runEpilogue();
  }

private:
  /// What is kept for each query. A new block of keys multiplies the earlier sums by `Decay`.
  enum Statistic : uint8_t { Greatest, Total, Decay, Statistics };

  Buffer allocate(int64_t rows, int64_t pitch) {
    return {task.allocate(task.getF32Type(), rows * pitch), pitch};
  }
  AffineExpr getZero() { return task.getAffineConstantExpr(0); }
  Value getMasked() { return task.f32(-std::numeric_limits<float>::infinity()); }
  /// The queries and the keys, as f32.
  Value getFactor(unsigned side) {
    return attention.products.op.getYielded().front().getDefiningOp()->getOperand(side);
  }
  Value getStatistic(Statistic which, AffineExpr query, int64_t count = 1) {
    return statistics.load(task, getZero() + which, query, count);
  }
  Value getStatistic(Statistic which, const Span &vector) {
    return getStatistic(which, vector.start + task.getLane(), vector.count);
  }
  void setStatistic(Statistic which, const Span &vector, Value value) {
    statistics.store(task, getZero() + which, vector.start + task.getLane(), vector.count, value);
  }

  void multiplyKeys(const Span &block) {
    task.walk(block, loops.getRows(), [&](const Span &keys) {
      Multiplier{.rows = keys.count,
                 .columns = queries.count,
                 .lanes = lanes,
                 .terms = terms,
                 .run = terms,
                 .lhs =
                     [&](AffineExpr key, AffineExpr d, int64_t) {
                       return Point(task, {batch, queries.start, keys.start + key, d}, 1)
                           .get(getFactor(1));
                     },
                 .rhs = [&](AffineExpr d, AffineExpr query,
                            int64_t count) { return packedQueries.load(task, d, query, count); }}
          .build(task, scores, keys.offset, getZero());
    });
  }

  /// Turns the block's products into scores, and returns the greatest so far for each vector.
  Values finishScores(const Span &block) {
    Values before = llvm::map_to_vector(
        vectors, [&](const Span &vector) { return getStatistic(Greatest, vector); });
    return task.walk(block, 1, before, [&](const Span &key, Values greatest) {
      for (auto [vector, most] : llvm::zip_equal(vectors, greatest)) {
        AffineExpr query = vector.start + task.getLane();
        Point point(task, {batch, queries.start + query, key.start}, vector.count);
        point.set(attention.products.op.getResult(0),
                  scores.load(task, key.offset, query, vector.count));
        Value score = task.spread(point.get(attention.scores.getResult(0)), vector.count);
        scores.store(task, key.offset, query, vector.count, score);
        most = task.create<arith::MaximumFOp>(most, score, arith::FastMathFlags::nsz);
      }
      return greatest;
    });
  }

  void exponentiate(const Span &block, const Values &greatest) {
    auto getWeight = [&](Value score, Value shift) {
      return buildExpOfNegative(task, task.apply<arith::SubFOp>(score, shift));
    };
    Values shifts, earlier, totals;
    for (auto [vector, most] : llvm::zip_equal(vectors, greatest)) {
      // While every score is -inf, each weighs nothing.
      Value isMasked = task.compare(arith::CmpFPredicate::OEQ, most, getMasked());
      shifts.push_back(task.select(isMasked, task.f32(0), most));
      Value decay = getWeight(getStatistic(Greatest, vector), shifts.back());
      earlier.push_back(task.apply<arith::MulFOp>(getStatistic(Total, vector), decay));
      totals.push_back(task.spread(task.f32(0), vector.count));
      setStatistic(Decay, vector, decay);
      setStatistic(Greatest, vector, most);
    }
    int64_t across = std::ssize(vectors), together = std::max<int64_t>(kStrands / across, 1);
    totals = task.walk(block, together, totals, [&](const Span &keys, Values sums) {
      task.interleave(keys.count * across, [&](int64_t strand) {
        int64_t i = strand % across, count = vectors[i].count;
        AffineExpr key = keys.offset + strand / across, query = vectors[i].start + task.getLane();
        Value weight = getWeight(scores.load(task, key, query, count), shifts[i]);
        scores.store(task, key, query, count, weight);
        sums[i] = task.apply<arith::AddFOp>(sums[i], weight);
      });
      return sums;
    });
    for (auto [vector, before, total] : llvm::zip_equal(vectors, earlier, totals))
      setStatistic(Total, vector, task.apply<arith::AddFOp>(before, total));
  }

  void weighValues(const Span &block) {
    // A narrow head leaves registers for more rows.
    int64_t across = std::min(loops.getVectors(), llvm::divideCeilSigned(columns, lanes));
    int64_t down = loops.getRows() * loops.getVectors() / across;
    Value values = attention.online.getYielded()[2];
    task.walk(task.getAll(columns), across * lanes, [&](const Span &part) {
      task.walk(task.getAll(queries.count), down, [&](const Span &rows) {
        Multiplier{
            .rows = rows.count,
            .columns = part.count,
            .lanes = lanes,
            .terms = block.count,
            .run = block.count,
            .lhs = [&](AffineExpr row, AffineExpr key,
                       int64_t) { return scores.load(task, key, rows.start + row, 1); },
            .rhs =
                [&](AffineExpr key, AffineExpr n, int64_t count) {
                  return Point(task, {batch, queries.start, part.start + n, block.start + key},
                               count)
                      .get(values);
                },
            .earlier =
                [&](AffineExpr row, AffineExpr n, int64_t count) {
                  Value sum =
                      weighted.load(task, rows.start + row, part.start + n, count, block.start - 1);
                  return task.apply<arith::MulFOp>(sum, getStatistic(Decay, rows.start + row));
                }}
            .build(task, weighted, rows.start, part.start);
      });
    });
  }

  void runEpilogue() {
    te::ComputeOp online = attention.online;
    task.loop(queries.count, [&](AffineExpr query) {
      task.walk(task.getAll(columns), lanes, [&](const Span &vector) {
        AffineExpr n = vector.start + task.getLane();
        Point point(task, {batch, queries.start + query, n}, vector.count);
        point.set(online.getResult(0), getStatistic(Greatest, query));
        point.set(online.getResult(1), getStatistic(Total, query));
        point.set(online.getResult(2), weighted.load(task, query, n, vector.count));
        for (te::ComputeOp op : stage.getComputes())
          point.store(op);
      });
    });
  }

  Task &task;
  plan::StageOp stage;
  plan::LoopsAttr loops;
  Attention attention;
  int64_t lanes, width, terms, columns;
  Buffer packedQueries, scores, weighted, statistics;
  AffineExpr batch;
  Span queries{};
  SmallVector<Span> vectors;
};

} // namespace

void buildAttention(Task &task, const TiledStage &stage) {
  AttentionBuilder builder(task, stage);
  task.walk(stage.tile[Attention::Batch], 1, [&](const Span &batch) {
    task.walk(stage.tile[Attention::M], stage.loops.getVectors() * stage.loops.getLanes(),
              [&](const Span &queries) { builder.build(batch.start, queries); });
  });
}

} // namespace weft::cpu
