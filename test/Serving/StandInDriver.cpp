// Stands in for libcuda.so.1 and libnvidia-ml.so.1 at once. The emulator, which it links, does the
// work. A card fails while $WEFT_TEST_FAULTS holds a file named by its ordinal. It draws 50 W, and
// 3 mJ for each run.

#include <cuda.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <unistd.h>

namespace {

constexpr int kCards = 5;
std::atomic<unsigned long long> runs[kCards];

} // namespace

extern "C" {

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  CUdevice card = 0;
  cuCtxGetDevice(&card);
  const char *faults = std::getenv("WEFT_TEST_FAULTS");
  if (faults && access((faults + ("/" + std::to_string(card))).c_str(), F_OK) == 0)
    return CUDA_ERROR_LAUNCH_FAILED;
  ++runs[card];
  static auto launch = reinterpret_cast<decltype(&cuGraphLaunch)>(dlsym(RTLD_NEXT, __func__));
  return launch(graph, stream);
}

// The buses are in the opposite order to the ordinals.
CUresult cuDeviceGetPCIBusId(char *bus, int length, CUdevice card) {
  std::snprintf(bus, length, "0000:%02d:00.0", kCards - card);
  return CUDA_SUCCESS;
}

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **card) {
  *card = &runs[kCards - std::stoi(std::string(bus).substr(5, 2))];
  return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void *card, unsigned long long *energyMj) {
  using namespace std::chrono;
  *energyMj = steady_clock::now().time_since_epoch() / microseconds(20) +
              3 * *static_cast<std::atomic<unsigned long long> *>(card);
  return 0;
}
}
