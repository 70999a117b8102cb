// One workspace, one set of bindings, and a graph for each variant. It serves one thread at a time,
// and allocates only when it is made, or to profile.

#ifndef WEFT_RUNTIME_CUDA_CONTEXT_H
#define WEFT_RUNTIME_CUDA_CONTEXT_H

#include "Bindings.h"
#include "cuda/Program.h"

#include <optional>

namespace weft::runtime::cuda {

class Context {
public:
  explicit Context(std::shared_ptr<const Model> model);
  ~Context();

  void bind(Direction direction, const char *name, const weft_tensor &tensor);
  const weft_variant_info &getVariant() const;
  weft_shape getOutputShape(const char *name) const;

  void enqueue(CUstream stream);
  void wait();
  void run();
  /// Returns milliseconds.
  double runTimed();
  /// Gives each launch's median over `runs` runs.
  void profile(size_t runs, std::span<double> milliseconds);

private:
  void createStatusWord();
  void clearWorkspace(size_t variant, CUstream stream) const;
  void checkDeviceMemory(const Binding &binding) const;
  bool needsStaging(const Binding &binding) const;
  /// Settles the variant and the addresses, if a binding has changed. Returns the variant.
  size_t prepare();
  /// Calls `launch` between what comes before the kernels and what comes after.
  void issue(size_t variant, CUstream stream, const auto &launch);
  /// Makes what `work` enqueues the context's next run.
  void submit(size_t variant, CUstream stream, const auto &work);

  std::shared_ptr<const Model> model;
  const Device &device;
  const Driver &driver;

  /// What a profiler calls a run.
  std::string runLabel;

  Bindings bindings;
  /// Empty when a binding has changed.
  std::optional<size_t> preparedVariant;
  /// For each port, the stand-in for a tensor that kernels cannot use in place, and the address
  /// that they do use.
  std::vector<Memory> staging;
  std::vector<CUdeviceptr> addresses;

  /// The variants share it. Each needs the counters in it to be zero, and leaves its own so.
  Memory workspace;
  /// The variant that can run without clearing the workspace.
  std::optional<size_t> workspaceOwner = 0;
  /// Once a run is captured, the caller may replay it between any two others.
  bool wasCaptured = false;

  /// It is in host memory, so a run that has no fault pays nothing for it.
  HostMemory statusWord;
  CUdeviceptr statusAddress = 0;

  std::vector<Program> programs;
  Stream ownStream;
  Event timerStart;
  Event timerStop;
  /// Follows the latest run, if that has not been waited for.
  Event done;
  bool isPending = false;
};

} // namespace weft::runtime::cuda

#endif
