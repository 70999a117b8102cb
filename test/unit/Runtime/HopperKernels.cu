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

extern "C" __global__ void twice(const float *in, float *out) {
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  *out = 2 * *in;
}

extern "C" __global__ void getClusterSize(float *out) { out[blockIdx.x] = __clusterSizeInBlocks(); }
