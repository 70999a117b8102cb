#include "lib/Serving/Engine/Device.h"

#include "lib/Serving/Support/Failure.h"

#include <algorithm>
#include <charconv>
#include <dlfcn.h>

namespace weft::serving {
namespace {

/// The library stays open, as a driver does.
template <typename... Parameters>
auto findFunction(const char *library, const char *name) {
  void *handle = dlopen(library, RTLD_NOW);
  return reinterpret_cast<int (*)(Parameters...)>(handle ? dlsym(handle, name) : nullptr);
}

/// Whether the function exists and succeeds.
template <typename... Arguments>
bool call(const char *library, const char *name, Arguments... arguments) {
  auto function = findFunction<Arguments...>(library, name);
  return function && function(arguments...) == 0;
}

} // namespace

std::optional<EnergyMeter> EnergyMeter::open(int cudaOrdinal) {
  constexpr const char *kCuda = "libcuda.so.1", *kNvml = "libnvidia-ml.so.1";
  EnergyMeter meter;
  meter.getEnergy =
      findFunction<void *, unsigned long long *>(kNvml, "nvmlDeviceGetTotalEnergyConsumption");
  // The two number the cards differently, and only CUDA heeds CUDA_VISIBLE_DEVICES.
  int device = 0;
  char bus[32] = {};
  bool found = meter.getEnergy && call(kCuda, "cuDeviceGet", &device, cudaOrdinal) &&
               call(kCuda, "cuDeviceGetPCIBusId", bus, int{sizeof bus}, device) &&
               call(kNvml, "nvmlInit_v2") &&
               call(kNvml, "nvmlDeviceGetHandleByPciBusId_v2", bus, &meter.card);
  return found && meter.readMj() ? std::optional(meter) : std::nullopt;
}

std::optional<double> EnergyMeter::readMj() const {
  unsigned long long energyMj = 0;
  return getEnergy(card, &energyMj) == 0 ? std::optional<double>(energyMj) : std::nullopt;
}

Device Device::find(const std::string &name, std::optional<SimulatedLatency> latency) {
  constexpr std::string_view kKinds[] = {"cuda", "cpu", "emulator", "simulated"};
  std::string_view kindName = std::string_view(name).substr(0, name.find(':'));
  const auto *kind = std::ranges::find(kKinds, kindName);
  Device device{.name = name};
  const char *number = name.data() + kindName.size(), *end = name.data() + name.size();
  if (kind == std::end(kKinds) ||
      (number != end && (kindName == "cpu" || number + 1 == end ||
                         std::from_chars(number + 1, end, device.ordinal).ptr != end)))
    fail("the device '{}' is not cuda[:N], cpu, emulator[:N] or simulated[:N]", name);
  device.kind = static_cast<Kind>(kind - kKinds);

  device.info.struct_size = sizeof device.info;
  if (weft_device_describe(device.getRuntimeName(), &device.info) != WEFT_OK)
    fail<Cause::Unavailable>("{}", weft_last_error());
  if (device.kind == Kind::Cuda)
    device.energy = EnergyMeter::open(device.ordinal);
  if (device.kind == Kind::Simulated) {
    if (!latency)
      fail("the device '{}' needs weft-serve's --simulated-latency", name);
    device.latency = *latency;
  }
  return device;
}

std::vector<Device> Device::findDefaults() {
  std::vector<Device> devices;
  try {
    while (true)
      devices.push_back(find(std::format("cuda:{}", devices.size())));
  } catch (const Failure &) {
    return devices.empty() ? std::vector{find("cpu")} : devices;
  }
}

std::string Device::getTarget() const {
  if (runsCpuCode()) {
    std::string_view level = info.instruction_set;
    return level == "x86-64-v4" ? "cpu-avx512" : level == "x86-64-v3" ? "cpu-avx2" : "cpu-sse2";
  }
  constexpr uint32_t kTuned[] = {80, 86, 89, 90};
  return std::ranges::count(kTuned, info.architecture) ? std::format("sm_{}", info.architecture)
                                                       : "portable";
}

} // namespace weft::serving
