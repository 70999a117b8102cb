#include "machine/TensorCopy.h"

#include "machine/Access.h"
#include "machine/AsyncProxy.h"
#include "machine/Grid.h"
#include "machine/Races.h"

#include <algorithm>
#include <cstring>

namespace weft::emulator {
namespace {

using Position = std::array<int64_t, kMaxTensorRank>;
constexpr unsigned kChunkBytes = Shadow::kLineBytes, kDestinationAlignment = 128;

TensorMap readMap(const Warp &warp, unsigned lane, const TensorRequest &request) {
  const std::vector<std::byte> &parameters = warp.grid().launch.parameters;
  uint64_t offset = request.map - windowOf(Space::Parameter);
  if (spaceOf(request.map) != Space::Parameter || offset + sizeof(CUtensorMap) > parameters.size())
    failLane(CUDA_ERROR_ILLEGAL_ADDRESS, lane, "the tensor map at ", Hex{request.map},
             " does not lie within a __grid_constant__ parameter");
  if (offset % kTensorMapAlignment)
    failLane(CUDA_ERROR_MISALIGNED_ADDRESS, lane, "misaligned tensor map at offset ", offset,
             " of the parameters");
  TensorMap map;
  std::memcpy(&map, &parameters[offset], sizeof map);
  if (map.mode != request.mode || map.rank != request.rank)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "offset ", offset,
             " of the parameters holds no ",
             request.mode == TensorMap::Mode::Tiled ? "tiled" : "im2col", " tensor map of rank ",
             request.rank);
  if (map.swizzleBytes > kChunkBytes && map.rowBytes() != map.swizzleBytes)
    failLane(CUDA_ERROR_NOT_SUPPORTED, lane, "the emulator does not model a box whose rows of ",
             map.rowBytes(), " bytes are narrower than its swizzle");
  if (request.start[0] * map.elementBytes % kChunkBytes)
    failLane(CUDA_ERROR_MISALIGNED_ADDRESS, lane, "misaligned box: its innermost coordinate, ",
             request.start[0], ", is not at a multiple of 16 bytes");
  return map;
}

/// Where each row of a tile starts.
std::vector<Position> walkTile(const TensorMap &map, const Position &start) {
  std::vector<Position> rows{start};
  for (unsigned axis = 1; axis < map.rank; ++axis) {
    size_t inner = rows.size();
    rows.resize(inner * map.box[axis]);
    for (size_t row = inner; row < rows.size(); ++row) {
      rows[row] = rows[row - inner];
      rows[row][axis] += map.steps[axis];
    }
  }
  return rows;
}

/// A row is a pixel. The filter's base moves through the box between the corners, along W, then H,
/// D and N, and each row is at the filter's offsets from it.
std::vector<Position> walkPixels(const TensorMap &map, unsigned lane,
                                 const TensorRequest &request) {
  unsigned images = map.rank - 1;
  auto first = [&](unsigned axis) { return map.lowerCorner[axis - 1]; };
  auto last = [&](unsigned axis) {
    return int64_t{map.lastIndex[axis]} + map.upperCorner[axis - 1];
  };
  Position base = request.start;
  for (unsigned axis = 1; axis < images; ++axis) {
    if (base[axis] < first(axis) || base[axis] > last(axis))
      failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "im2col coordinate ", axis, " is ", base[axis],
               ", outside the corners ", first(axis), " and ", last(axis));
    if (unsigned bits = 16 / (map.rank - 2); request.filterOffsets[axis - 1] >> bits)
      failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "im2col offset ",
               request.filterOffsets[axis - 1], " does not fit in ", bits, " bits");
  }

  std::vector<Position> rows(map.box[1]);
  for (Position &row : rows) {
    row = base;
    for (unsigned axis = 1; axis < images; ++axis)
      row[axis] += request.filterOffsets[axis - 1];
    unsigned axis = 1;
    for (; axis < images && base[axis] + map.steps[axis] > last(axis); ++axis)
      base[axis] = first(axis);
    base[axis] += map.steps[axis];
  }
  return rows;
}

/// Reads the rows into `box`, which holds zeros for what lies outside the tensor.
std::vector<TensorCopy::Source> gather(Warp &warp, unsigned lane, const TensorMap &map,
                                       const std::vector<Position> &rows, Stamp stamp,
                                       std::byte *box) {
  Grid &grid = warp.grid();
  const Viewpoint view = Viewpoint::ofGlobal(warp.block().order);
  ProxyChecker checker(warp, laneBit(lane), Space::Global);
  int64_t start = rows[0][0], first = std::max<int64_t>(start, 0);
  int64_t end = std::min<int64_t>(start + map.box[0], map.extent(0));
  std::vector<TensorCopy::Source> sources;
  if (first >= end)
    return sources;
  sources.reserve(rows.size());
  size_t bytes = (end - first) * map.elementBytes;

  for (size_t row = 0; row < rows.size(); ++row) {
    uint64_t address = map.address + first * map.elementBytes;
    bool isInside = true;
    for (unsigned axis = 1; axis < map.rank; ++axis) {
      isInside &= static_cast<uint64_t>(rows[row][axis]) < map.extent(axis);
      address += rows[row][axis] * map.strideBytes[axis];
    }
    if (!isInside)
      continue;
    Allocation *source = grid.lastAllocation;
    if (!source || !source->contains(address, bytes))
      source = &findAllocation(grid, lane, address, bytes, Use::Read);
    size_t offset = address - source->address;
    Shadow::forAccesses(offset, bytes, [&](size_t piece, unsigned size) {
      source->shadow.readAsync(piece, size, stamp, view, checker);
    });
    std::memcpy(box + row * map.rowBytes() + (first - start) * map.elementBytes,
                source->data.get() + offset, bytes);
    sources.push_back({source, offset, bytes});
    source->readBytes += bytes;
    grid.stats.global_read_bytes += bytes;
    grid.stats.global_read_sectors += (address + bytes - 1) / 32 - address / 32 + 1;
  }
  return sources;
}

void scatter(Warp &warp, unsigned lane, Block &block, uint32_t offset, unsigned swizzleBytes,
             Stamp stamp, const std::vector<std::byte> &box) {
  ProxyChecker checker(warp, laneBit(lane), Space::Shared);
  checkOperandsAreFree(warp, block, lane, offset, box.size());
  for (uint32_t chunk = 0; chunk < box.size(); chunk += kChunkBytes) {
    uint32_t place = swizzle(kSharedBase + offset + chunk, swizzleBytes) - kSharedBase;
    block.shadow.replaceLine(place, stamp, checker);
    std::memcpy(&block.shared[place], &box[chunk], kChunkBytes);
  }
  block.grid.stats.shared_accesses += (box.size() + 127) / 128;
}

/// The ranks of the blocks that a copy goes to.
Mask findTargets(const Warp &warp, unsigned lane, const TensorRequest &request) {
  auto rankOf = [&](uint32_t address) {
    return address >> kRankShift ? (address >> kRankShift) - 1 : warp.block().rank;
  };
  if (request.multicastRanks == 0)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, lane, "the multicast's mask names no block");
  if (request.multicastRanks)
    return *request.multicastRanks;
  if (rankOf(request.destination) != rankOf(request.mbarrier))
    failLane(CUDA_ERROR_ILLEGAL_ADDRESS, lane,
             "the copy's destination and its mbarrier are in different blocks");
  return laneBit(std::min(rankOf(request.destination), kLanes - 1));
}

} // namespace

void TensorCopy::complete(Block &block, Stamp inFlight, Stamp done) const {
  const Viewpoint shared = block.viewShared(), global = Viewpoint::ofGlobal(block.order);
  for (uint32_t chunk = 0; chunk < bytes; chunk += kChunkBytes)
    block.shadow.complete(offset + chunk, kChunkBytes, inFlight, done, shared);
  for (const Source &source : sources)
    Shadow::forAccesses(source.offset, source.bytes, [&](size_t piece, unsigned size) {
      source.allocation->shadow.complete(piece, size, inFlight, done, global);
    });
}

void issueTensorCopy(Warp &warp, unsigned lane, const TensorRequest &request) {
  Block &own = warp.block();
  TensorMap map = readMap(warp, lane, request);
  size_t bytes = map.rowBytes();
  for (unsigned axis = 1; axis < (map.mode == TensorMap::Mode::Tiled ? map.rank : 2U); ++axis)
    bytes *= map.box[axis];
  uint32_t offset = request.destination % (1U << kRankShift) - kSharedBase;
  if (offset + bytes > own.shared.size())
    failLane(CUDA_ERROR_ILLEGAL_ADDRESS, lane, "out-of-bounds TMA write of ", bytes,
             " bytes at offset ", static_cast<int32_t>(offset), " of ", own.shared.size(),
             " bytes of shared memory");
  if (offset % kDestinationAlignment)
    failLane(CUDA_ERROR_MISALIGNED_ADDRESS, lane, "misaligned TMA write at offset ", offset,
             ", which must be a multiple of ", kDestinationAlignment);

  std::vector<std::byte> box;
  auto copyTo = [&](unsigned rank) {
    Block &block = own.cluster->find(warp, laneBit(lane), rank);
    Mbarrier &mbarrier = Mbarrier::find(warp, lane, block, request.mbarrier % (1U << kRankShift));
    Stamp stamp = mbarrier.admitCopy(warp, lane);
    TensorCopy copy{offset, static_cast<uint32_t>(bytes)};
    try {
      if (box.empty()) {
        box.resize(bytes);
        copy.sources = gather(warp, lane, map,
                              map.mode == TensorMap::Mode::Tiled ? walkTile(map, request.start)
                                                                 : walkPixels(map, lane, request),
                              stamp, box.data());
      }
    } catch (const Race &race) {
      reportRace(warp, race, Space::Global, "TMA read");
    }
    try {
      scatter(warp, lane, block, offset, map.swizzleBytes, stamp, box);
    } catch (const Race &race) {
      reportRace(warp, race, Space::Shared, "TMA write");
    }
    mbarrier.addCopy(lane, std::move(copy));
  };
  // The first copy locks the source, and it is the issuing block that would know when to reuse it.
  Mask targets = findTargets(warp, lane, request);
  forEachLane(targets & laneBit(own.rank), copyTo);
  forEachLane(targets & ~laneBit(own.rank), copyTo);
}

} // namespace weft::emulator
