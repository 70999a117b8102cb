#include "cuda/Program.h"

#include "Error.h"

namespace weft::runtime::cuda {
namespace {

/// A cluster's size needs no attribute, since it is compiled into the kernel.
constexpr CUlaunchAttribute kCooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                         .value = {.cooperative = 1}};
constexpr CUlaunchAttribute kStartsEarly{.id =
                                             CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                         .value = {.programmaticStreamSerializationAllowed = 1}};
constexpr CUgraphEdgeData kEarlyEdge{.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                     .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};

} // namespace

Program::Program(const Model &model, const format::Variant &variant, const Addresses &addresses)
    : driver(model.getDevice().driver) {
  CUgraph newGraph = nullptr;
  driver.check(driver.cuGraphCreate(&newGraph, 0), "create a graph");
  graph = Graph(model.getDevice(), newGraph);

  nodes.reserve(variant.steps()->size());
  for (const format::Step *step : *variant.steps())
    addNode(model, *step, addresses);

  CUgraphExec newExecutable = nullptr;
  driver.check(driver.cuGraphInstantiateWithFlags(&newExecutable, newGraph, 0),
               "instantiate the graph");
  executable = GraphExec(model.getDevice(), newExecutable);
}

void Program::addNode(const Model &model, const format::Step &step, const Addresses &addresses) {
  const format::Launch &launch = *step.work_as_Launch();
  Node &node = nodes.emplace_back(launch, Arguments(model, launch, addresses));
  node.parameters = {.func = model.getFunction(launch),
                     .gridDimX = launch.blocks(),
                     .gridDimY = 1,
                     .gridDimZ = 1,
                     .blockDimX = launch.threads(),
                     .blockDimY = 1,
                     .blockDimZ = 1,
                     .sharedMemBytes = launch.shared_bytes(),
                     .kernelParams = node.arguments.getPointers()};

  const char *name = step.name()->c_str();
  std::vector<CUgraphNode> after;
  for (uint32_t earlier : *step.after())
    after.push_back(nodes[earlier].handle);
  driver.check(driver.cuGraphAddKernelNode(&node.handle, graph.get(), after.data(),
                                           launch.starts_early() ? 0 : after.size(),
                                           &node.parameters),
               "add the kernel '", name, "' to the graph");
  if (launch.starts_early())
    driver.check(
        driver.cuGraphAddDependencies(graph.get(), after.data(), &node.handle, &kEarlyEdge, 1),
        "let the kernel '", name, "' start early");
  // Rebinding changes a node's parameters, and leaves its attributes.
  if (launch.cooperative())
    driver.check(
        driver.cuGraphKernelNodeSetAttribute(node.handle, kCooperative.id, &kCooperative.value),
        "make the kernel '", name, "' cooperative");
}

void Program::setPorts(std::span<const CUdeviceptr> addresses) {
  for (Node &node : nodes)
    node.arguments.setPorts(addresses);
}

void Program::patchGraph() {
  for (Node &node : nodes) {
    if (!node.arguments.hasChanged)
      continue;
    // Launches that are already enqueued keep the old values.
    driver.check(
        driver.cuGraphExecKernelNodeSetParams(executable.get(), node.handle, &node.parameters),
        "rebind a kernel");
    node.arguments.hasChanged = false;
  }
}

void Program::launchGraph(CUstream stream) const {
  driver.check(driver.cuGraphLaunch(executable.get(), stream), "run the model");
}

// In a stream, a kernel that starts early overlaps the kernel just before it, which need not be the
// step that it depends on. That is as safe: a kernel starts only after the one before has let it,
// and ends only after it, since one that starts early waits. So the step that it depends on has let
// it start, and has ended once the wait returns. The first kernel never starts early.
void Program::launchKernels(CUstream stream) const {
  for (size_t index = 0; index < nodes.size(); ++index)
    launchKernel(index, stream,
                 nodes[index].launch.starts_early() && !nodes[index - 1].launch.cooperative());
}

void Program::launchKernel(size_t index, CUstream stream, bool startsEarly) const {
  const format::Launch &launch = nodes[index].launch;
  const CUDA_KERNEL_NODE_PARAMS &parameters = nodes[index].parameters;
  CUlaunchAttribute attribute = startsEarly ? kStartsEarly : kCooperative;
  CUlaunchConfig config{launch.blocks(),
                        1,
                        1,
                        launch.threads(),
                        1,
                        1,
                        launch.shared_bytes(),
                        stream,
                        &attribute,
                        startsEarly || launch.cooperative()};
  driver.check(driver.cuLaunchKernelEx(&config, parameters.func, parameters.kernelParams, nullptr),
               "launch a kernel");
}

} // namespace weft::runtime::cuda
