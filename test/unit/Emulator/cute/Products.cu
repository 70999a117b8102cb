// Products whose layouts, descriptors, coordinates and tensor maps all come from CuTe.
//
// NVRTC makes the kernels of this file. A host compiler makes a program that prints the arguments
// with which CuTe encodes their tensor maps.

#include <cute/tensor.hpp>

#include <cute/arch/cluster_sm90.hpp>
#include <cutlass/arch/barrier.h>

// This header is not meant for NVRTC, which needs only its types. So hide its call of the driver.
#ifdef __CUDACC_RTC__
#undef CUTE_HOST
#define CUTE_HOST inline
#undef __CUDACC_VER_MAJOR__
#endif
#include <cute/atom/copy_traits_sm90_im2col.hpp>

using namespace cute;

constexpr GMMA::Major kK = GMMA::Major::K, kMN = GMMA::Major::MN;

/// Both are ragged for every tile.
constexpr int kRows = 120, kDepth = 88;

/// A tile of `Rows` by `Depth` in shared memory, swizzled over `Bytes`.
template <typename T, GMMA::Major Major, int Bytes, int Rows, int Depth>
using Tiling = decltype(tile_to_shape(
    tuple_element_t<log_2(Bytes / 16U),
                    tuple<GMMA::Layout_INTER_Atom<T, Major>, GMMA::Layout_SW32_Atom<T, Major>,
                          GMMA::Layout_SW64_Atom<T, Major>, GMMA::Layout_SW128_Atom<T, Major>>>{},
    Shape<Int<Rows>, Int<Depth>>{}));

template <typename T, GMMA::Major Major, int Bytes, int Rows, int Depth, int TileRows,
          int Sharers = 1>
struct Matrix {
  using Element = T;
  using Extents = Shape<Int<Rows>, Int<Depth>>;
  using Shared = Tiling<T, Major, Bytes, TileRows, Bytes == 128 ? 64 : 32>;
  static constexpr GMMA::Major kMajor = Major;
  static constexpr int kSharers = Sharers;

  static auto makeCopy() {
    using Order = conditional_t<Major == kK, LayoutRight, LayoutLeft>;
    using Load = conditional_t<Sharers == 1, SM90_TMA_LOAD, SM90_TMA_LOAD_MULTICAST>;
    return make_tma_copy(Load{}, make_tensor(make_gmem_ptr<T>(nullptr), Extents{}, Order{}),
                         Shared{}, product_each(shape(Shared{})), Int<Sharers>{});
  }
};

/// The rows that a filter sees in images of 32 channels. Tuples run from W outward, and the corners
/// are those of CUTLASS's forward convolution.
template <typename Images, typename Filter, typename Steps, typename Dilation, typename Before,
          typename After>
struct Patches {
  using Element = half_t;
  using Extents = Shape<Images, _32>;
  using Shared = Tiling<half_t, kK, 64, 64, 32>;
  static constexpr GMMA::Major kMajor = kK;
  static constexpr int kSharers = 1;

  static auto makeCopy() {
    auto strides = make_stride(compact_col_major(Images{}, _32{}), _1{});
    auto lower = transform(Before{}, [](auto padding) { return -padding; });
    auto upper = transform(After{}, Filter{}, Dilation{}, [](auto padding, auto taps, auto gap) {
      return padding - (taps - _1{}) * gap;
    });
    return make_im2col_tma_copy(SM90_TMA_LOAD_IM2COL{},
                                make_tensor(make_gmem_ptr<half_t>(nullptr), Extents{}, strides),
                                Shared{}, Shape<_64, _32>{}, _1{}, lower, upper, Before{}, After{},
                                Steps{}, repeat_like(Filter{}, _0{}), Dilation{});
  }
};

#ifdef __CUDACC_RTC__

/// Everything about a copy but its tensor map is in its type.
template <typename Operand>
auto const &asCopy(TmaDescriptor const &map) {
  return reinterpret_cast<decltype(Operand::makeCopy()) const &>(map);
}

template <typename Operand>
void request(TmaDescriptor const &map, Operand, auto tile, int row, int step, uint64_t &full) {
  auto const &tma = asCopy<Operand>(map);
  auto part = tma.get_slice(Operand::kSharers == 1 ? 0 : block_rank_in_cluster());
  auto all = tma.get_tma_tensor(typename Operand::Extents{});
  auto tiles = local_tile(all, product_each(shape(tile)), make_coord(row, _));
  copy(tma.with(full, (1 << Operand::kSharers) - 1), part.partition_S(tiles)(_, _, _, step),
       part.partition_D(tile));
}

template <typename A, typename B, bool AInRegisters>
void multiply(TmaDescriptor const &aMap, TmaDescriptor const &bMap, float *c) {
  using T = typename A::Element;
  using Barrier = cutlass::arch::ClusterTransactionBarrier;
  __shared__ alignas(1024) T aBytes[cosize_v<typename A::Shared>];
  __shared__ alignas(1024) T bBytes[cosize_v<typename B::Shared>];
  __shared__ uint64_t full;
  Tensor a = make_tensor(make_smem_ptr(aBytes), typename A::Shared{});
  Tensor b = make_tensor(make_smem_ptr(bBytes), typename B::Shared{});

  using Columns = decltype(size<0>(b));
  using Tile = Shape<_64, Columns, decltype(size<1>(b))>;
  auto mma = [] {
    if constexpr (AInRegisters)
      return make_tiled_mma(GMMA::rs_op_selector<T, T, float, Tile, kK, B::kMajor>());
    else
      return make_tiled_mma(GMMA::ss_op_selector<T, T, float, Tile, A::kMajor, B::kMajor>());
  }();
  auto mine = mma.get_slice(threadIdx.x);
  Tensor result = mine.partition_C(make_tensor(make_gmem_ptr(c + blockIdx.x * 64 * Columns{}),
                                               Shape<_64, Columns>{}, LayoutRight{}));
  Tensor sums = mine.make_fragment_C(result);
  Tensor left = mine.partition_fragment_A(a);
  Tensor right = mine.partition_fragment_B(b);

  if (threadIdx.x == 0)
    Barrier::init(&full, 1);
  mma.accumulate_ = GMMA::ScaleOut::Zero;
#pragma unroll 1
  for (int step = 0; step * size<1>(b) < size<1>(typename B::Extents{}); ++step) {
    cluster_sync();
    if (threadIdx.x == 0) {
      Barrier::arrive_and_expect_tx(&full, sizeof aBytes + sizeof bBytes);
      request(aMap, A{}, a, blockIdx.x, step, full);
      request(bMap, B{}, b, 0, step, full);
    }
    Barrier::wait(&full, step % 2);
    if constexpr (AInRegisters) {
      copy(mine.partition_A(a), left);
      warpgroup_fence_operand(left);
    }
    warpgroup_fence_operand(sums);
    warpgroup_arrive();
    for (int k = 0; k < size<2>(right); ++k) {
      gemm(mma, left(_, _, k), right(_, _, k), sums);
      mma.accumulate_ = GMMA::ScaleOut::One;
    }
    warpgroup_commit_batch();
    warpgroup_wait<0>();
    warpgroup_fence_operand(sums);
  }
  copy(sums, result);
}

#define PRODUCT(name, ...)                                                                         \
  extern "C" __global__ void name(__grid_constant__ TmaDescriptor const a,                         \
                                  __grid_constant__ TmaDescriptor const b, float *c) {             \
    multiply<__VA_ARGS__>(a, b, c);                                                                \
  }

#else

template <typename T>
void printList(const T *values, unsigned count) {
  printf(" %u", count);
  for (unsigned index = 0; index < count; ++index)
    printf(" %d", static_cast<int>(values[index]));
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *, CUtensorMapDataType type, cuuint32_t rank, void *,
                                const cuuint64_t *extents, const cuuint64_t *strides,
                                const cuuint32_t *box, const cuuint32_t *steps,
                                CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  printf("  %d %d", type, 16 << swizzle);
  printList(extents, rank);
  printList(strides, rank - 1);
  printList(box, rank);
  printList(steps, rank);
  printf(" 0 0");
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap *, CUtensorMapDataType type, cuuint32_t rank, void *,
                                 const cuuint64_t *extents, const cuuint64_t *strides,
                                 const int *lower, const int *upper, cuuint32_t channels,
                                 cuuint32_t pixels, const cuuint32_t *steps, CUtensorMapInterleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  printf("  %d %d", type, 16 << swizzle);
  printList(extents, rank);
  printList(strides, rank - 1);
  printf(" 2 %u %u", channels, pixels);
  printList(steps, rank);
  printList(lower, rank - 2);
  printList(upper, rank - 2);
  return CUDA_SUCCESS;
}

/// Newer versions of CuTe ask, to work around older drivers.
CUresult cuDriverGetVersion(int *version) {
  *version = 99990;
  return CUDA_SUCCESS;
}

template <typename A, typename B, bool>
int printMaps(const char *name) {
  printf("// %s:", name);
  A::makeCopy();
  B::makeCopy();
  return printf("\n");
}

#define PRODUCT(name, ...) const int name = printMaps<__VA_ARGS__>(#name);

int main() {}

#endif

template <GMMA::Major Major, int Bytes, typename T = half_t>
using Left = Matrix<T, Major, Bytes, kRows, kDepth, 64>;
template <GMMA::Major Major, int Bytes, int Columns, typename T = half_t, int Sharers = 1>
using Right = Matrix<T, Major, Bytes, Columns, kDepth, Columns, Sharers>;
template <int Taps>
using Weights = Matrix<half_t, kK, 64, 8, Taps * 32, 8>;

// Each MN-major B is two swizzle atoms wide.
PRODUCT(kByMn16, Left<kK, 16>, Right<kMN, 16, 16>, false)
PRODUCT(kByMn32, Left<kK, 32>, Right<kMN, 32, 32>, false)
PRODUCT(kByMn64, Left<kK, 64>, Right<kMN, 64, 64>, false)
PRODUCT(kByMn128, Left<kK, 128>, Right<kMN, 128, 128>, false)
PRODUCT(mnByK16, Left<kMN, 16>, Right<kK, 16, 16>, false)
PRODUCT(mnByK32, Left<kMN, 32>, Right<kK, 32, 16>, false)
PRODUCT(mnByK64, Left<kMN, 64, bfloat16_t>, Right<kK, 64, 16, bfloat16_t>, false)
PRODUCT(mnByK128, Left<kMN, 128>, Right<kK, 128, 16>, false)
PRODUCT(registersByMn64, Left<kK, 64>, Right<kMN, 64, 32>, true)
PRODUCT(multicast128, Left<kK, 128>, Right<kK, 128, 16, half_t, 2>, false)
PRODUCT(convolve1d,
        Patches<Shape<_32, Int<3>>, Shape<_3>, Shape<_1>, Shape<_2>, Shape<_2>, Shape<_1>>,
        Weights<3>, false)
PRODUCT(convolve2d,
        Patches<Shape<Int<11>, Int<9>, Int<5>>, Shape<_3, _2>, Shape<_2, _3>, Shape<_1, _2>,
                Shape<_1, _2>, Shape<_1, _0>>,
        Weights<6>, false)
