// Enumerates the tilings that device/window.cuh supports, and estimates the time of each.
//
// A longer run shares more loads: a 3 x 3 depthwise convolution loads 18 values for one result, and
// 27 for four. It also leaves fewer threads to fill the card, so a small layer takes short runs.

#include "weft/Planning/WindowModel.h"

#include "Estimates.h"
#include "StageQueries.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft {
namespace {

using enum Window::Axis;

// Estimates of a thread's instructions: to find its place, and for a load with its guard.
constexpr double kStartInstructions = 40, kLoadInstructions = 3;
constexpr double kLoadsInFlight = 32;

// These bound the registers that a thread needs, and the time to compile its code.
constexpr int64_t kLongestRun = 8, kMostResults = 32;
constexpr double kMostRowRegisters = 160, kOtherRegisters = 32;
constexpr int64_t kMostRowFolds = 384, kMostUnrolledFolds = 512;

/// What one thread does.
struct Cost {
  double instructions = 0, accesses = 0, registers = 0;
  /// The cycles for which its warp occupies the L1 cache.
  double cacheCycles = 0;

  void add(const Cost &other, double times) {
    instructions += times * other.instructions;
    accesses += times * other.accesses;
    registers += times * other.registers;
    cacheCycles += times * other.cacheCycles;
  }
};

int64_t getOffset(const Access &access, int64_t position, int64_t channel, int64_t tap) {
  MLIRContext *context = access.offset.getContext();
  IndexVector point = getAffineConstantExprs({0, position, channel, tap}, context);
  IndexVector symbols(access.symbolExtents.size(), point[Lines]);
  return cast<AffineConstantExpr>(access.offset.replaceDimsAndSymbols(point, symbols)).getValue();
}

/// A load or store, and what is needed of it for many tilings.
class Traffic {
public:
  Traffic(const Access &access, int64_t rowTaps)
      : access(access), bytes(plan::getElementBytes(getElementTypeOrSelf(access.buffer))) {
    for (int64_t tap : llvm::seq(rowTaps))
      tapOffsets.push_back(getOffset(access, 0, 0, tap));
    for (int64_t width = 2; rowTaps % width == 0 && width * bytes <= kVectorBytes; width *= 2)
      if (access.getLanes(Taps, width) == Lanes::Contiguous)
        tapsPerLoad = width;
  }

  /// The cost of one row of taps, if its lanes lie along `axis`.
  Cost getCost(int64_t run, int64_t vector, Window::Axis axis) {
    int64_t width = axis == Channels ? vector : run;
    auto [known, isNew] = lanes.try_emplace({axis, width});
    if (isNew)
      known->second = access.getLanes(axis, width);
    double pieces = axis == Channels ? countDistinct(run) : vector;
    double elements = known->second == Lanes::Uniform ? pieces : pieces * width;
    double accesses = elements;
    if (known->second == Lanes::Uniform)
      accesses /= tapsPerLoad;
    if (known->second == Lanes::Contiguous)
      accesses /= std::min(width, getVectorWidth(access.buffer));

    // The cache serves 128 bytes in a cycle, used or not.
    int64_t neighbour = access.domain[Channels] > vector ? getOffset(access, 0, vector, 0)
                                                         : getOffset(access, run, 0, 0);
    double gapBytes = std::abs(neighbour - tapOffsets.front()) * bytes;
    return {.instructions = accesses * kLoadInstructions + (bytes < 4 ? elements : 0),
            .accesses = accesses,
            .registers = elements * std::max<int64_t>(bytes, 4) / 4.0,
            .cacheCycles = accesses * std::clamp(gapBytes / 4, 1.0, 32.0)};
  }

  /// The bytes that it moves through L2. A slab of a few channels uses only part of each sector.
  double getBytesMoved() const {
    constexpr double kSectorBytes = 32;
    double used = access.domain[Channels] * bytes, spanned = access.getStride(Positions) * bytes;
    double waste = access.getStride(Channels) == 1 ? std::min(spanned, kSectorBytes) / used : 1;
    return std::max(waste, 1.0) * countBytesTouched(access);
  }

private:
  size_t countDistinct(int64_t run) const {
    int64_t step = getOffset(access, 1, 0, 0) - tapOffsets.front();
    DenseSet<int64_t> offsets;
    for (int64_t position : llvm::seq(run))
      for (int64_t offset : tapOffsets)
        offsets.insert(offset + position * step);
    return offsets.size();
  }

  Access access;
  int64_t bytes, tapsPerLoad = 1;
  SmallVector<int64_t> tapOffsets;
  DenseMap<std::pair<unsigned, int64_t>, Lanes> lanes;
};

/// A product and the sum that it joins are one instruction, and a load's widening is the load's.
int64_t countArithmetic(te::ComputeOp op) {
  return std::max<int64_t>(1, llvm::count_if(*op.getBody(), [](Operation &scalar) {
                             return !isa<te::ReadOp, te::YieldOp, arith::ConstantOp, arith::ExtFOp>(
                                 scalar);
                           }));
}

} // namespace

bool storesAlongPositions(plan::StageOp stage, int64_t run) {
  return llvm::isPowerOf2_64(run) && stage.getDomain()[Positions] % run == 0 &&
         llvm::any_of(stage.getStores(), [&](plan::StoreOp store) {
           return Access(store).getLanes(Positions, run) == Lanes::Contiguous;
         });
}

bool unrollsRows(int64_t taps, int64_t run, int64_t vector) {
  return taps * run * vector <= kMostUnrolledFolds;
}

SmallVector<WindowTiling, 0> rankWindowTilings(plan::StageOp stage, const Target &target,
                                               int64_t threads, int64_t slabs) {
  te::ComputeOp head = *stage.getComputes().begin();
  SmallVector<int64_t> domain = head.getDomain();
  int64_t rowTaps = countRowTaps(head), rows = domain[Taps] / rowTaps;
  int64_t perResult = domain[Taps] * countArithmetic(head);
  for (te::ComputeOp op : llvm::drop_begin(stage.getComputes()))
    perResult += countArithmetic(op);
  SmallVector<Traffic, 0> inWindow, inEpilogue;
  double bytes = 0;
  for (const Access &access : getAccesses(stage)) {
    Traffic &traffic = access.domain.size() > Taps ? inWindow.emplace_back(access, rowTaps)
                                                   : inEpilogue.emplace_back(access, 1);
    bytes += traffic.getBytesMoved();
  }

  SmallVector<WindowTiling, 0> tilings;
  for (int64_t run = 1; run <= std::min(kLongestRun, domain[Positions]); ++run) {
    Window::Axis storeAxis = storesAlongPositions(stage, run) ? Positions : Channels;
    for (int64_t vector = 1; vector <= kWidestVector && domain[Channels] % vector == 0;
         vector *= 2) {
      int64_t results = run * vector;
      Cost row, all{.instructions = kStartInstructions + results * perResult};
      for (Traffic &traffic : inWindow)
        row.add(traffic.getCost(run, vector, Channels), 1);
      for (Traffic &traffic : inEpilogue)
        all.add(traffic.getCost(run, vector, storeAxis), 1);
      double registers = row.registers + all.registers;
      if (results > 1 && (results > kMostResults || results * rowTaps > kMostRowFolds ||
                          registers > kMostRowRegisters))
        break;
      all.add(row, rows);

      int64_t perSlab = domain[Lines] / slabs * llvm::divideCeilSigned(domain[Positions], run) *
                        (domain[Channels] / vector);
      int64_t blocks = slabs * llvm::divideCeilSigned(perSlab, threads);
      double busy = std::min(blocks, target.multiprocessors);
      double perMultiprocessor = std::ceil(blocks / busy);
      double warps = perMultiprocessor *
                     llvm::divideCeilSigned(std::min(perSlab, threads), Target::kWarpThreads);
      double resident =
          std::min<double>(target.threadsPerMultiprocessor,
                           Target::kRegistersPerMultiprocessor / (registers + kOtherRegisters));
      double trips = unrollsRows(domain[Taps], run, vector)
                         ? std::ceil(all.accesses / kLoadsInFlight)
                         : rows * std::ceil(row.accesses / kLoadsInFlight);
      double latency =
          std::ceil(perMultiprocessor * threads / resident) * Target::kLoadCycles * (1 + trips) / 2;
      // One warp alone issues every second cycle at best.
      double issue = std::max(std::ceil(warps / Target::kSchedulers), 2.0) * all.instructions;
      double memory = bytes / (busy * target.getL2BytesPerCycle(busy));
      double cache = warps * all.cacheCycles, busiest = std::max({issue, cache, memory});
      double cycles = Target::kBlockStartCycles + latency + busiest +
                      kImperfectOverlap * (issue + cache + memory - busiest);
      tilings.push_back({.schedule = plan::WindowAttr::get(head.getContext(), threads, run, vector),
                         .blocks = blocks,
                         .taps = 1.0 * slabs * perSlab * results * domain[Taps],
                         .estimatedSeconds = cycles / target.cyclesPerSecond});
    }
  }
  llvm::stable_sort(tilings, [](const WindowTiling &a, const WindowTiling &b) {
    return a.estimatedSeconds < b.estimatedSeconds;
  });
  return tilings;
}

} // namespace weft
