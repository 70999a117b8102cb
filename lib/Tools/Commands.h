// Each command, and its flags as the user wrote them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft::tools {

struct CompileFlags {
  std::vector<std::string> targets, shapes, dims, variants, pads, outputs, constants, records,
      keptNodes;
  std::string precision, fusion, budget, linkBandwidth;

  bool operator==(const CompileFlags &) const = default;
};

/// What `run`, `verify`, `bench` and `tune` share.
struct JobFlags {
  std::string model, data, device;
  std::vector<std::string> inputs;
  uint64_t seed = 0;
  /// 0 is one for each CPU.
  int threads = 0;
  /// Caps the emulated device's memory.
  std::string deviceMemory;
  CompileFlags compile;
};

struct CompileCommand {
  std::string model, output, emit, report, name, depfile;
  CompileFlags flags;

  void execute() const;
};

struct RunCommand {
  JobFlags flags;
  std::string output, stats;
  int runs = 1;

  void execute() const;
};

struct VerifyCommand {
  JobFlags flags;
  std::optional<double> rtol;
  double atol = 0;

  void execute() const;
};

struct BenchCommand {
  JobFlags flags;
  std::optional<int> runs;
  bool json = false, profile = false;

  void execute() const;
};

struct TuneCommand {
  JobFlags flags;
  std::vector<std::string> merged;
  std::string output;
  int seconds = 300, candidates = 9;

  void execute() const;
};

struct PolicyCommand {
  std::string bundle, device, output, plot;
  /// Each is empty, or for a row and then for a batch.
  std::vector<double> latency, energy;
  std::optional<int> maxBatch;
  double load = 0.5, powerWeight = 0;
  int threads = 0;
  bool json = false;

  void execute() const;
};

struct InspectCommand {
  std::string model;
  bool json = false;

  void execute() const;
};

} // namespace weft::tools
