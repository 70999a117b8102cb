// wgmma and setmaxnreg. Each warp of a warpgroup runs them by itself, and computes its own 16 rows.

#include "isa/Fragments.h"
#include "isa/Opcodes.h"
#include "machine/AsyncProxy.h"
#include "machine/Grid.h"
#include "machine/Races.h"

#include <algorithm>

namespace weft::emulator {
namespace {

using ptx::kB32;

constexpr unsigned kDepth = 16, kGroupWarps = 4;

void requireWarpgroup(Warp &warp, const Instruction &instruction, Mask mask) {
  requireWholeWarp(mask);
  if ((warp.index | (kGroupWarps - 1)) >= warp.block().warps.size())
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "the warp is not one of a warpgroup of four");
  warp.products.noteAligned(instruction.line);
}

template <typename Word>
Word readUniform(Warp &warp, RowIndex row, Word bits = ~Word{0}) {
  const Word *values = warp.lanes<Word>(row);
  Word differences = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    differences |= values[lane] ^ values[0];
  if (differences & bits)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "the lanes differ in a descriptor or in scale-d");
  warp.products.noteAligned(values[0] & bits);
  return values[0] & bits;
}

/// A matrix in shared memory, as a descriptor gives it. It is made of *cores* of 8 rows of 16
/// bytes, whose rows run along K if it is K-major, and otherwise along M or N.
///
/// The rows of a core are one span of the swizzle apart. From one core to the next is:
///
///                         along M or N                        along K
///   no swizzle            stride offset                       leading offset
///   swizzled, K-major     stride offset                       16 bytes
///   swizzled, MN-major    16 bytes; leading offset per span   stride offset
class SharedMatrix {
public:
  SharedMatrix(Warp &warp, uint64_t descriptor, bool isKMajor, ProxyChecker &checker)
      : warp(warp), checker(checker), isKMajor(isKMajor) {
    auto field = [&](unsigned shift) -> uint32_t { return (descriptor >> shift & 0x3fff) << 4; };
    start = field(0);
    leading = field(16);
    stride = field(32);
    unsigned mode = descriptor >> 62;
    spanBytes = mode ? 256 >> mode : 16;
    if (descriptor >> 49 & 7)
      failLane(CUDA_ERROR_NOT_SUPPORTED, 0,
               "the emulator does not model a descriptor's base offset");
    if (swizzle(start, spanBytes) != start)
      failLane(CUDA_ERROR_MISALIGNED_ADDRESS, 0, "misaligned matrix at offset ",
               start - kSharedBase,
               ": with no base offset, its swizzle must start at a multiple of ", 8 * spanBytes);
  }

  /// Loads a core so that its rows run along K, or so that they do not.
  [[gnu::always_inline]] void load(unsigned alongMN, unsigned alongK, bool rowsRunAlongK,
                                   __m128i (&rows)[8]) const {
    Block &block = warp.block();
    uint32_t first = start + offsetOf(alongMN, alongK);
    for (unsigned row = 0; row < 8; ++row) {
      size_t offset = swizzle(first + row * spanBytes, spanBytes) - kSharedBase;
      if (offset + sizeof(__m128i) > block.shared.size()) [[unlikely]]
        failLane(CUDA_ERROR_ILLEGAL_ADDRESS, 0, "out-of-bounds wgmma read at offset ",
                 static_cast<int32_t>(offset), " of ", block.shared.size(),
                 " bytes of shared memory");
      block.shadow.peekLine(offset, checker);
      warp.products.noteRead(offset);
      std::memcpy(&rows[row], &block.shared[offset], sizeof(__m128i));
    }
    if (rowsRunAlongK != isKMajor)
      transposeHalves(rows);
  }

private:
  uint32_t offsetOf(unsigned alongMN, unsigned alongK) const {
    if (spanBytes == 16)
      return alongMN * stride + alongK * leading;
    if (isKMajor)
      return alongMN * stride + alongK * 16;
    return alongMN * 16 % spanBytes + alongMN * 16 / spanBytes * leading + alongK * stride;
  }

  Warp &warp;
  ProxyChecker &checker;
  bool isKMajor;
  uint32_t start, leading, stride, spanBytes;
};

/// The bits of a wgmma's `variant`.
enum : uint8_t { kTransposesA = 1, kTransposesB = 2, kNegates = 4 };

/// The warp's 16 rows of A. In registers they are laid out as for mma.sync.
template <Element Type>
void loadLeft(Warp &warp, const Instruction &instruction, ProxyChecker &checker,
              float (&left)[16][kDepth]) {
  const FragmentUse &use = warp.fragmentUse(instruction);
  std::optional<SharedMatrix> a;
  if (use.reads.empty()) {
    a.emplace(warp, readUniform<uint64_t>(warp, instruction.rows[2]),
              !(instruction.variant & kTransposesA), checker);
    warp.grid().stats.shared_accesses += 4;
  }
  __m256 sign = _mm256_set1_ps(instruction.variant & kNegates ? -0.0F : 0.0F);
  for (unsigned core = 0; core < 4; ++core) {
    unsigned half = core % 2, step = core / 2;
    __m128i rows[8];
    if (a)
      a->load(warp.index % kGroupWarps * 2 + half, step, true, rows);
    else
      std::memcpy(rows, warp.lanes(use.rows[use.writes.size() + core]), sizeof rows);
    for (unsigned row = 0; row < 8; ++row)
      _mm256_storeu_ps(&left[8 * half + row][8 * step],
                       _mm256_xor_ps(widenHalves<Type>(rows[row]), sign));
  }
}

/// Rows: scale-d, B's descriptor, and A's if it has one. Each four accumulators are 8 columns, laid
/// out as for mma.sync, so a row of them is computed in the order 0 2 4 6 1 3 5 7.
template <Element Type>
void multiply(Warp &warp, const Instruction &instruction, Mask mask) try {
  requireWarpgroup(warp, instruction, mask);
  const FragmentUse &use = warp.fragmentUse(instruction);
  unsigned cores = use.writes.size() / 4;
  warp.products.issue(warp, use, 8 * cores);
  Stats &stats = warp.grid().stats;
  stats.tensor_core_flops += uint64_t{2} * 16 * 8 * cores * kDepth;
  // The four warps share one reading of B.
  if (warp.index % kGroupWarps == 0)
    stats.shared_accesses += uint64_t{2} * cores;

  ProxyChecker checker(warp, kAllLanes, Space::Shared);
  bool adds = readUniform<uint32_t>(warp, instruction.rows[0], 1);
  const SharedMatrix b(warp, readUniform<uint64_t>(warp, instruction.rows[1]),
                       !(instruction.variant & kTransposesB), checker);
  alignas(32) float left[16][kDepth];
  loadLeft<Type>(warp, instruction, checker, left);

  const __m128i evenThenOdd = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
  for (unsigned core = 0; core < cores; ++core) {
    __m256 right[kDepth];
    for (unsigned step = 0; step < 2; ++step) {
      __m128i rows[8];
      b.load(core, step, false, rows);
      for (unsigned row = 0; row < 8; ++row)
        right[8 * step + row] = widenHalves<Type>(_mm_shuffle_epi8(rows[row], evenThenOdd));
    }
    for (unsigned half = 0; half < 2; ++half) {
      const RowIndex *pair = &use.rows[4 * core + 2 * half];
      float *even = warp.lanes<float>(pair[0]), *odd = warp.lanes<float>(pair[1]);
      __m256 sums[8];
      for (unsigned row = 0; row < 8; ++row)
        sums[row] = adds ? _mm256_loadu2_m128(odd + 4 * row, even + 4 * row) : _mm256_setzero_ps();
      accumulate<kDepth>(sums, &left[8 * half], right);
      for (unsigned row = 0; row < 8; ++row)
        _mm256_storeu2_m128(odd + 4 * row, even + 4 * row, sums[row]);
    }
  }
} catch (const Race &race) {
  reportRace(warp, race, Space::Shared, "wgmma read");
}

unsigned expectColumns(Decoder &d) {
  for (unsigned columns = 8; columns <= 256; columns += 8)
    if (d.accept(concat("m64n", columns, "k16")))
      return columns;
  d.reject("unknown instruction: 'wgmma' of a shape other than m64nNk16");
}

/// Whether a literal is `set`, given that it is that or `clear`.
bool readFlag(Decoder &d, size_t index, int64_t clear, int64_t set) {
  auto value = static_cast<int64_t>(d.literal(index));
  if (value != clear && value != set)
    d.reject("operand ", index + 1, " must be ", clear, " or ", set);
  return value == set;
}

// wgmma.mma_async d, a, b, scale-d, scale-a, scale-b, trans-a, trans-b. An A in registers has no
// trans-a.
void decodeMultiply(Decoder &d) {
  unsigned columns = expectColumns(d);
  ptx::Type result = d.expectType(), left = d.expectType(), right = d.expectType();
  if (result != ptx::kF32 || left != right || !left.isHalf())
    d.reject("unknown instruction: 'wgmma' with these types");

  std::vector<Value> sums, factors, sources{d.read(3, ptx::kPredicate), d.read(2, ptx::kB64)};
  for (const ptx::Operand &element : d.elements(0, columns / 2))
    sums.push_back(d.readInPlace(element));
  bool isShared = d.operand(1).kind != ptx::Operand::List;
  if (isShared)
    sources.push_back(d.read(1, ptx::kB64));
  else
    for (const ptx::Operand &element : d.elements(1, 4))
      factors.push_back(d.read(element, kB32));

  Handler handler =
      left.kind == ptx::Type::Float ? multiply<Element::F16> : multiply<Element::BF16>;
  d.emit(handler, {}, sources).variant =
      (readFlag(d, 4, 1, -1) != readFlag(d, 5, 1, -1) ? kNegates : 0) |
      (isShared && readFlag(d, 6, 0, 1) ? kTransposesA : 0) |
      (readFlag(d, 6 + isShared, 0, 1) ? kTransposesB : 0);
  d.attachFragments(std::move(sums), std::move(factors));
}

void fence(Warp &warp, const Instruction &instruction, Mask mask) {
  requireWarpgroup(warp, instruction, mask);
  warp.products.fence();
}

void commit(Warp &warp, const Instruction &instruction, Mask mask) {
  requireWarpgroup(warp, instruction, mask);
  warp.products.commit();
}

void wait(Warp &warp, const Instruction &instruction, Mask mask) {
  requireWarpgroup(warp, instruction, mask);
  warp.products.retire(warp, instruction.immediate);
}

void expectAligned(Decoder &d) {
  d.requireHopper();
  d.expectOneOf({"sync"});
  d.expectOneOf({"aligned"});
}

void decodeWgmma(Decoder &d) {
  expectAligned(d);
  if (d.accept("mma_async"))
    decodeMultiply(d);
  else if (d.accept("wait_group"))
    d.emit(wait, {}, {}).immediate = static_cast<int64_t>(d.literal(0));
  else
    d.emit(d.expectOneOf({"fence", "commit_group"}) ? commit : fence, {}, {});
  d.converge({});
}

/// The variant says whether it is .inc. `checkWarpgroups` sums the requests.
void setRegisters(Warp &warp, const Instruction &instruction, Mask mask) {
  requireWarpgroup(warp, instruction, mask);
  MatrixQueue &state = warp.products;
  unsigned wanted = instruction.immediate;
  unsigned held = state.registers ? state.registers : warp.grid().launch.kernel->registersAtLaunch;
  if (held == 0)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0,
             "setmaxnreg needs launch bounds or .maxnreg, to say how many registers there are");
  if (instruction.variant ? wanted < held : wanted > held)
    failLane(CUDA_ERROR_ILLEGAL_INSTRUCTION, 0, "setmaxnreg cannot ",
             instruction.variant ? "raise " : "lower ", held, " registers to ", wanted);
  if (!state.registers)
    state.firstRegisters = wanted;
  state.registers = wanted;
}

void decodeSetRegisters(Decoder &d) {
  expectAligned(d);
  d.expectOneOf({"u32"});
  uint64_t count = d.literal(0);
  if (count < 24 || count > 256 || count % 8)
    d.reject("setmaxnreg takes a multiple of 8 from 24 to 256");
  Instruction &instruction = d.emit(setRegisters, {}, {});
  instruction.variant = d.expectOneOf({"dec", "inc"});
  instruction.immediate = static_cast<int64_t>(count);
  d.converge({});
}

constexpr Opcode kOpcodes[] = {{"wgmma", decodeWgmma}, {"setmaxnreg", decodeSetRegisters}};

} // namespace

std::span<const Opcode> warpgroupOpcodes() { return kOpcodes; }

} // namespace weft::emulator
