#pragma once

#include "weft/weft.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace weft::serving {

/// A card's count of energy, from NVML, which comes with the driver and is opened at run time.
class EnergyMeter {
public:
  /// Nothing if NVML is missing, or the card does not count.
  static std::optional<EnergyMeter> open(int cudaOrdinal);

  /// Since the driver was loaded. It advances only every 20 to 100 ms.
  std::optional<double> readMj() const;

private:
  void *card = nullptr;
  int (*getEnergy)(void *, unsigned long long *) = nullptr;
};

struct Device {
  /// A simulated one runs the CPU's code, and then sleeps until `SimulatedLatency` has passed.
  enum class Kind { Cuda, Cpu, Emulator, Simulated };

  struct SimulatedLatency {
    double perRowMs = 0, perBatchMs = 0;
  };

  /// A missing one is refused.
  static Device find(const std::string &name, std::optional<SimulatedLatency> latency = {});
  /// Every GPU, or else the CPU.
  static std::vector<Device> findDefaults();

  bool runsCpuCode() const { return kind == Kind::Cpu || kind == Kind::Simulated; }
  const char *getRuntimeName() const { return runsCpuCode() ? "cpu" : name.c_str(); }
  /// What `weft compile --target` calls it.
  std::string getTarget() const;

  Kind kind = Kind::Cpu;
  std::string name;
  int ordinal = 0;
  weft_device_info info{};
  SimulatedLatency latency;
  std::optional<EnergyMeter> energy;
};

} // namespace weft::serving
