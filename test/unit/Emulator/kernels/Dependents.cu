#include "Dependents.h"
#include "Hopper.h"

/// to = from + weights, for 64 integers. `map` is of `from`.
extern "C" __global__ void addWeights(const __grid_constant__ TensorMap map, int *to,
                                      const int *from, const int *weights, int habits) {
  __shared__ alignas(128) int staged[64];
  __shared__ Mbarrier full;
  auto read = [&] {
    if (habits & kReadsThroughCache)
      return __ldg(from + threadIdx.x);
    if (!(habits & kReadsByTma))
      return __ldcg(from + threadIdx.x);
    if (threadIdx.x == 0) {
      full.init(1);
      full.arriveExpecting(sizeof staged);
      copyTile(staged, &map, 0, 0, full);
    }
    __syncthreads();
    full.wait(0);
    return staged[threadIdx.x];
  };

  if (habits & kTriggersEarly)
    launchDependents();
  int sum = __ldg(weights + threadIdx.x);
  if (habits & kReadsEarly)
    sum += read();
  if (habits & kWritesEarly)
    __stcg(to + threadIdx.x, 0);
  if (!(habits & kNeverWaits) && (!(habits & kWaitsInOneThread) || threadIdx.x == 0))
    awaitPrimaries();
  if (!(habits & kSkipsBarrier))
    __syncthreads();
  launchDependents();
  to[threadIdx.x] = habits & kReadsEarly ? sum : sum + read();
}
