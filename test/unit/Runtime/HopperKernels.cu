// The kernels of the runtime's tests that need sm_90.

struct alignas(64) TensorMap {
  unsigned long long words[16];
};

extern "C" __global__ void copyMap(const __grid_constant__ TensorMap map, unsigned long long *out) {
#pragma unroll
  for (int i = 0; i < 16; ++i)
    out[i] = map.words[i];
}

struct Packed {
  unsigned long long *out;
  TensorMap map;
  unsigned long long offset;
};

extern "C" __global__ void copyPackedMap(const __grid_constant__ Packed arguments) {
#pragma unroll
  for (int i = 0; i < 16; ++i)
    arguments.out[arguments.offset + i] = arguments.map.words[i];
}

// Loads a box of a float for each thread, by calling `load` with its address and its barrier's.
template <class Load>
__device__ void copyBox(float *out, Load load) {
  alignas(128) __shared__ float box[64];
  __shared__ unsigned long long barrier;
  unsigned at = __cvta_generic_to_shared(&barrier);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(at) : "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(at), "r"(blockDim.x * 4)
                 : "memory");
    load(unsigned(__cvta_generic_to_shared(box)), at);
  }
  __syncthreads();
  for (unsigned isDone = 0; !isDone;)
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
        : "=r"(isDone)
        : "r"(at)
        : "memory");
  out[threadIdx.x] = box[threadIdx.x];
}

extern "C" __global__ void loadTile(const __grid_constant__ TensorMap map, float *out, int column,
                                    int row) {
  copyBox(out, [&](unsigned box, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
                 "[%0], [%1, {%3, %4}], [%2];" ::"r"(box),
                 "l"(&map), "r"(barrier), "r"(column), "r"(row)
                 : "memory");
  });
}

// The pixels of the first image from (x, y) on, each moved down by one.
extern "C" __global__ void loadPixels(const __grid_constant__ TensorMap map, float *out, int x,
                                      int y) {
  copyBox(out, [&](unsigned box, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::"
                 "bytes [%0], [%1, {%5, %3, %4, %5}], [%2], {%6, %7};" ::"r"(box),
                 "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(0), "h"(short(0)), "h"(short(1))
                 : "memory");
  });
}

extern "C" __global__ void twice(const float *in, float *out) {
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  *out = 2 * *in;
}

extern "C" __global__ void getClusterSize(float *out) { out[blockIdx.x] = __clusterSizeInBlocks(); }
