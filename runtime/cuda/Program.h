// One variant's launches as a CUDA graph, for one context.

#ifndef WEFT_RUNTIME_CUDA_PROGRAM_H
#define WEFT_RUNTIME_CUDA_PROGRAM_H

#include "cuda/Arguments.h"

namespace weft::runtime::cuda {

/// Every member function needs a Device::Scope, and only the constructor allocates.
class Program {
public:
  Program(const Model &model, const format::Variant &variant, const Addresses &addresses);

  size_t getLaunchCount() const { return nodes.size(); }

  void setPorts(std::span<const CUdeviceptr> addresses);

  /// Brings the graph up to date with the ports. Only the nodes whose ports have moved are patched.
  void patchGraph();
  void launchGraph(CUstream stream) const;

  /// Launches the kernels one by one, for a stream that is being captured.
  void launchKernels(CUstream stream) const;
  void launchKernel(size_t index, CUstream stream, bool startsEarly) const;

private:
  struct Node {
    const format::Launch &launch;
    Arguments arguments;
    CUDA_KERNEL_NODE_PARAMS parameters{};
    CUgraphNode handle = nullptr;
  };

  void addNode(const Model &model, const format::Step &step, const Addresses &addresses);

  const Driver &driver;
  std::vector<Node> nodes;
  /// Patching names a node by its handle in this graph, so the graph is kept.
  Graph graph;
  GraphExec executable;
};

} // namespace weft::runtime::cuda

#endif
