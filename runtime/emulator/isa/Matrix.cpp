// ldmatrix, stmatrix and mma.sync.
//
// All rest on one layout. A register holds a matrix of 8 rows of 16 bytes: lane 4g + t has word t
// of row g. Read across its lanes, a register is therefore that matrix in row-major order.

#include "isa/FloatSteps.h"
#include "isa/Fragments.h"
#include "isa/Opcodes.h"
#include "machine/Access.h"
#include "machine/Grid.h"

#include <cstring>

namespace weft::emulator {
namespace {

using ptx::kB32;

/// Lane 8m + r gives the address of row r of matrix m. The variant is the number of matrices.
template <bool Stores, bool Transposes>
void moveMatrices(Warp &warp, const Instruction &instruction, Mask mask) {
  requireWholeWarp(mask);
  unsigned count = instruction.variant;
  Pointers pointers =
      locate(warp, addressesOf(warp, instruction, count), kAllLanes >> (kLanes - 8 * count),
             instruction.access, Stores ? Use::WriteMatrix : Use::ReadMatrix);
  for (unsigned matrix = 0; matrix < count; ++matrix) {
    uint32_t *words = warp.lanes(instruction.rows[matrix]);
    auto inMemory = [&](unsigned row) -> void * { return pointers[8 * matrix + row]; };
    auto inRegister = [&](unsigned row) -> void * { return words + 4 * row; };
    __m128i rows[8];
    for (unsigned row = 0; row < 8; ++row)
      std::memcpy(&rows[row], Stores ? inRegister(row) : inMemory(row), 16);
    if (Transposes)
      transposeHalves(rows);
    for (unsigned row = 0; row < 8; ++row)
      std::memcpy(Stores ? inMemory(row) : inRegister(row), &rows[row], 16);
  }
}

std::vector<Value> readFragment(Decoder &d, size_t operand, size_t count) {
  std::vector<Value> registers;
  for (const ptx::Operand &element : d.elements(operand, count))
    registers.push_back(d.read(element, kB32));
  return registers;
}

std::vector<Value> temporaries(Decoder &d, size_t count) {
  std::vector<Value> registers(count);
  for (Value &value : registers)
    value = d.temporary();
  return registers;
}

void writeFragment(Decoder &d, const std::vector<Value> &registers) {
  for (size_t index = 0; index < registers.size(); ++index)
    d.write(d.elements(0, registers.size())[index], registers[index], kB32);
}

void decodeMoveMatrices(Decoder &d) {
  for (std::string_view modifier : {"sync", "aligned", "m8n8", "b16"})
    d.expectOneOf({modifier});
  unsigned count = 1 << d.expectOneOf({"x1", "x2", "x4"});
  bool transposes = d.accept("trans");
  MemoryAccess access{.space = acceptSpace(d), .bytes = 16};
  std::vector<Value> results;
  if (d.opcode() == "stmatrix") {
    d.requireTarget(90);
    emitAccess(d, transposes ? moveMatrices<true, true> : moveMatrices<true, false>, access, 0, {},
               readFragment(d, 1, count));
  } else {
    results = temporaries(d, count);
    emitAccess(d, transposes ? moveMatrices<false, true> : moveMatrices<false, false>, access, 1,
               results, {});
  }
  d.last().variant = count;
  d.converge({});
  writeFragment(d, results);
}

/// Eight steps of K for row `row`, from one register of halves or two of tf32.
template <Element Type>
[[gnu::always_inline]] inline __m256 loadRow(const uint32_t *first, const uint32_t *second,
                                             unsigned row) {
  __m128i words = _mm_load_si128(reinterpret_cast<const __m128i *>(first) + row);
  if (Type != Element::TF32)
    return widenHalves<Type>(words);
  __m128i more = _mm_load_si128(reinterpret_cast<const __m128i *>(second) + row);
  // The tensor core ignores the 13 low bits.
  return _mm256_castsi256_ps(
      _mm256_and_si256(_mm256_set_m128i(more, words), _mm256_set1_epi32(~0x1fff)));
}

[[gnu::always_inline]] inline void transposeFloats(__m256 (&rows)[8]) {
  __m256 pairs[8], quads[8];
  for (unsigned index = 0; index < 8; index += 2) {
    pairs[index] = _mm256_unpacklo_ps(rows[index], rows[index + 1]);
    pairs[index + 1] = _mm256_unpackhi_ps(rows[index], rows[index + 1]);
  }
  for (unsigned index = 0; index < 4; ++index) {
    unsigned from = index / 2 * 4 + index % 2;
    quads[2 * index] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
    quads[2 * index + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
  }
  for (unsigned index = 0; index < 4; ++index) {
    rows[index] = _mm256_permute2f128_ps(quads[index], quads[index + 4], 0x20);
    rows[index + 4] = _mm256_permute2f128_ps(quads[index], quads[index + 4], 0x31);
  }
}

/// D = A B + C for M = 16 and N = 8. Rows: 4 of D, the registers of A and of B, 4 of C.
///
/// A's registers alternate between its upper and lower 8 rows, and move along K. B's move along K,
/// and their rows are B's columns. For each half of C, one register has the even columns and the
/// next the odd, so a row of the product is computed in the order 0 2 4 6 1 3 5 7.
template <Element Type, unsigned K>
void multiply(Warp &warp, const Instruction &instruction, Mask mask) {
  constexpr unsigned kPerStep = Type == Element::TF32 ? 2 : 1, kOfB = K / 8 * kPerStep;
  requireWholeWarp(mask);
  warp.grid().stats.tensor_core_flops += 2 * 16 * 8 * K;
  const RowIndex *d = instruction.rows.data(), *a = d + 4, *b = a + 2 * kOfB, *c = b + kOfB;

  alignas(32) float left[16][K];
  __m256 right[K / 8][8];
  for (unsigned step = 0; step < K / 8; ++step) {
    unsigned first = step * kPerStep, last = first + kPerStep - 1;
    for (unsigned half = 0; half < 2; ++half)
      for (unsigned row = 0; row < 8; ++row)
        _mm256_store_ps(
            &left[8 * half + row][8 * step],
            loadRow<Type>(warp.lanes(a[2 * first + half]), warp.lanes(a[2 * last + half]), row));
    for (unsigned index = 0; index < 8; ++index)
      right[step][index] =
          loadRow<Type>(warp.lanes(b[first]), warp.lanes(b[last]), index % 4 * 2 + index / 4);
    transposeFloats(right[step]);
  }

  // D's registers may be C's in another order, so all of C is read before any of D is written.
  __m256 results[16];
  for (unsigned half = 0; half < 2; ++half) {
    const float *even = warp.lanes<float>(c[2 * half]), *odd = warp.lanes<float>(c[2 * half + 1]);
    __m256 sums[8];
    for (unsigned row = 0; row < 8; ++row)
      sums[row] = _mm256_loadu2_m128(odd + 4 * row, even + 4 * row);
    accumulate<K>(sums, &left[8 * half], &right[0][0]);
    std::memcpy(&results[8 * half], sums, sizeof sums);
  }
  for (unsigned half = 0; half < 2; ++half) {
    float *even = warp.lanes<float>(d[2 * half]), *odd = warp.lanes<float>(d[2 * half + 1]);
    for (unsigned row = 0; row < 8; ++row)
      _mm256_storeu2_m128(odd + 4 * row, even + 4 * row, results[8 * half + row]);
  }
}

void decodeMultiply(Decoder &d) {
  for (std::string_view modifier : {"sync", "aligned", "row", "col"})
    d.expectOneOf({modifier});
  bool isDeep = d.expectOneOf({"m16n8k8", "m16n8k16"});
  ptx::Type result = d.expectType(), left = d.expectType();
  ptx::Type right = d.expectType(), addend = d.expectType();
  bool isTF32 = left.kind == ptx::Type::TensorFloat;
  bool isKnown = left.isHalf() || (isTF32 && !isDeep);
  if (left != right || result != addend || !isKnown ||
      (result != ptx::kF32 && (result != left || left.kind != ptx::Type::Float)))
    d.reject("unknown instruction: 'mma' with these types");
  Handler handler = multiply<Element::TF32, 8>;
  if (left.kind == ptx::Type::Float)
    handler = isDeep ? multiply<Element::F16, 16> : multiply<Element::F16, 8>;
  else if (left.kind == ptx::Type::BFloat)
    handler = isDeep ? multiply<Element::BF16, 16> : multiply<Element::BF16, 8>;

  size_t ofB = isDeep || isTF32 ? 2 : 1;
  std::vector<Value> sources = readFragment(d, 1, 2 * ofB);
  for (Value value : readFragment(d, 2, ofB))
    sources.push_back(value);
  for (Value value : readFragment(d, 3, addend.isHalf() ? 2 : 4))
    for (unsigned element = 0; element <= addend.isHalf(); ++element)
      sources.push_back(widen(d, value, addend, element));

  std::vector<Value> sums = temporaries(d, 4);
  d.emit(handler, sums, sources);
  d.converge({});
  auto pack = [&](size_t first) {
    Value low = narrow(d, sums[first], result);
    return packHalves(d, low, narrow(d, sums[first + 1], result));
  };
  writeFragment(d, result.isHalf() ? std::vector{pack(0), pack(2)} : sums);
}

constexpr Opcode kOpcodes[] = {
    {"mma", decodeMultiply},
    {"ldmatrix", decodeMoveMatrices},
    {"stmatrix", decodeMoveMatrices},
};

} // namespace

std::span<const Opcode> matrixOpcodes() { return kOpcodes; }

} // namespace weft::emulator
