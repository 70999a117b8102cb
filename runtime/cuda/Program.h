// One variant's launches as a CUDA graph, for one context.

#ifndef WEFT_RUNTIME_CUDA_PROGRAM_H
#define WEFT_RUNTIME_CUDA_PROGRAM_H

#include "cuda/Arguments.h"

namespace weft::runtime::cuda {

/// Every member function needs a Device::Scope, and only the constructor allocates.
class Program {
public:
  Program(const Model &model, const format::Variant &variant, const Addresses &addresses);

  void setPorts(std::span<const CUdeviceptr> addresses);

  /// Patches the nodes whose ports have moved, and launches the graph.
  void launchGraph(CUstream stream);

  /// Launches the kernels one by one, for a stream that is being captured.
  void launchKernels(CUstream stream) const;

private:
  struct Node {
    const format::Launch &launch;
    Arguments arguments;
    CUDA_KERNEL_NODE_PARAMS parameters{};
    CUgraphNode handle = nullptr;
  };

  void addNode(const Model &model, const format::Step &step, const Addresses &addresses);
  void launchKernel(size_t index, CUstream stream, bool startsEarly) const;

  const Driver &driver;
  std::vector<Node> nodes;
  /// Patching names a node by its handle in this graph, so the graph is kept.
  Graph graph;
  GraphExec executable;
};

} // namespace weft::runtime::cuda

#endif
