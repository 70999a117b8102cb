// Graphs.

#include "driver/State.h"

#include <algorithm>
#include <span>

using namespace weft::emulator;

namespace {

Work toWork(State &state, const CUDA_KERNEL_NODE_PARAMS &parameters) {
  return state.makeLaunch(parameters);
}

Work toWork(State &state, const CUDA_MEMCPY3D &copy) {
  if (copy.Height != 1 || copy.Depth != 1 || copy.srcY || copy.srcZ || copy.dstY || copy.dstZ ||
      copy.srcMemoryType == CU_MEMORYTYPE_ARRAY || copy.dstMemoryType == CU_MEMORYTYPE_ARRAY)
    fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator copies only one row of linear memory");
  auto address = [](CUmemorytype type, const void *host, CUdeviceptr device) -> uint64_t {
    return type == CU_MEMORYTYPE_HOST ? reinterpret_cast<uintptr_t>(host) : device;
  };
  return state.makeCopy(
      address(copy.dstMemoryType, copy.dstHost, copy.dstDevice) + copy.dstXInBytes,
      address(copy.srcMemoryType, copy.srcHost, copy.srcDevice) + copy.srcXInBytes,
      copy.WidthInBytes);
}

Work toWork(State &state, const CUDA_MEMSET_NODE_PARAMS &fill) {
  if (fill.height != 1)
    fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator sets only one row of memory");
  return state.makeFill(fill.dst, fill.value, fill.elementSize, fill.width);
}

Work toWork(State &, std::monostate nothing) { return nothing; }

size_t positionOf(const CUgraph_st &graph, CUgraphNode node) {
  for (size_t position = 0; position < graph.nodes.size(); ++position)
    if (&graph.nodes[position] == node)
      return position;
  fail(CUDA_ERROR_INVALID_VALUE, "an end of a dependency is not a node of this graph");
}

void addEdge(const CUgraph_st &graph, CUgraphNode from, CUgraphNode_st &to,
             const CUgraphEdgeData &edge = {}) {
  size_t position = positionOf(graph, from);
  if (from == &to || std::ranges::count(to.dependencies, position))
    fail(CUDA_ERROR_INVALID_VALUE, "a dependency is repeated, or is of a node on itself");
  if (edge.to_port || edge.type > CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC ||
      std::ranges::any_of(edge.reserved, std::identity{}))
    fail(CUDA_ERROR_INVALID_VALUE, "an edge has an unknown type, a to_port or reserved bytes");
  if (edge.from_port == CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER)
    fail(CUDA_ERROR_NOT_SUPPORTED, "the emulator does not model the launch-order port");
  bool isProgrammatic = edge.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  if (edge.from_port != (isProgrammatic ? CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC : 0))
    fail(CUDA_ERROR_INVALID_VALUE, "an edge's from_port does not suit its type");
  if (isProgrammatic) {
    if (!std::holds_alternative<Launch>(from->work) || !std::holds_alternative<Launch>(to.work))
      fail(CUDA_ERROR_INVALID_VALUE, "a programmatic edge must join two kernels");
    to.primaries.push_back(position);
  }
  to.dependencies.push_back(position);
}

/// Positions, each after those that it depends on.
std::vector<size_t> sortNodes(const std::vector<CUgraphNode_st> &nodes) {
  std::vector<size_t> order;
  std::vector<bool> isPlaced(nodes.size());
  while (order.size() < nodes.size()) {
    size_t before = order.size();
    for (size_t position = 0; position < nodes.size(); ++position) {
      if (isPlaced[position] || !std::ranges::all_of(nodes[position].dependencies,
                                                     [&](size_t on) { return isPlaced[on]; }))
        continue;
      isPlaced[position] = true;
      order.push_back(position);
    }
    if (order.size() == before)
      fail(CUDA_ERROR_INVALID_VALUE, "the graph has a cycle");
  }
  return order;
}

template <typename Parameters>
CUresult addNode(CUgraphNode *result, CUgraph graph, const CUgraphNode *dependencies, size_t count,
                 const Parameters *parameters) {
  return enter([&](State &state) {
    std::deque<CUgraphNode_st> &nodes = state.graphs[graph].nodes;
    CUgraphNode_st node{toWork(state, required(parameters))};
    for (CUgraphNode dependency : std::span(count ? &required(dependencies) : nullptr, count))
      addEdge(*graph, dependency, node);
    required(result);
    *result = &nodes.emplace_back(std::move(node));
  });
}

template <typename Parameters>
CUresult setNode(CUgraphExec handle, CUgraphNode node, const Parameters *parameters) {
  return enter([&](State &state) {
    CUgraphExec_st &executable = state.executables[handle];
    Work work = toWork(state, required(parameters));
    auto position = executable.positions.find(node);
    if (position == executable.positions.end() ||
        executable.nodes[position->second].work.index() != work.index())
      fail(CUDA_ERROR_INVALID_VALUE, "the executable graph has no such node of this kind");
    Work &old = executable.nodes[position->second].work;
    if (auto *launch = std::get_if<Launch>(&work)) {
      launch->attributes = std::get<Launch>(old).attributes;
      checkResidency(*launch, cardOf(state.currentDevice()));
    }
    old = std::move(work);
  });
}

Launch &findLaunch(State &state, CUgraphNode handle) {
  for (const auto &[graph, owned] : state.graphs.all)
    for (CUgraphNode_st &node : graph->nodes)
      if (&node == handle && std::holds_alternative<Launch>(node.work))
        return std::get<Launch>(node.work);
  fail(CUDA_ERROR_INVALID_VALUE, "no graph has such a kernel node");
}

} // namespace

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  return enter([&](State &state) { required(graph) = state.graphs.add({}); });
}

// A node's handle dies with its graph, so it can no longer name a node of an executable.
CUresult cuGraphDestroy(CUgraph graph) {
  return enter([&](State &state) {
    for (CUgraphNode_st &node : state.graphs[graph].nodes)
      for (const auto &[executable, owned] : state.executables.all)
        executable->positions.erase(&node);
    state.graphs.remove(graph);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return addNode(node, graph, dependencies, count, parameters);
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                       const CUkernelNodeAttrValue *value) {
  return enter([&](State &state) {
    Launch &launch = findLaunch(state, node);
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      fail(CUDA_ERROR_INVALID_VALUE,
           "programmatic stream serialization is an attribute of launches; a node needs an edge");
    Launch changed = launch;
    setAttribute(changed.attributes, id, required(value));
    checkResidency(changed, cardOf(state.currentDevice()));
    launch = std::move(changed);
  });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMCPY3D *parameters, CUcontext) {
  return addNode(node, graph, dependencies, count, parameters);
}

CUresult cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *parameters, CUcontext) {
  return addNode(node, graph, dependencies, count, parameters);
}

CUresult cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                             size_t count) {
  std::monostate nothing;
  return addNode(node, graph, dependencies, count, &nothing);
}

CUresult cuGraphAddDependencies(CUgraph handle, const CUgraphNode *from, const CUgraphNode *to,
                                const CUgraphEdgeData *edges, size_t count) {
  return enter([&](State &state) {
    CUgraph_st &graph = state.graphs[handle];
    for (size_t index = 0; index < count; ++index)
      addEdge(graph, (&required(from))[index],
              graph.nodes[positionOf(graph, (&required(to))[index])],
              edges ? edges[index] : CUgraphEdgeData{});
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *results, size_t *count) {
  return enter([&](State &state) {
    std::deque<CUgraphNode_st> &nodes = state.graphs[graph].nodes;
    size_t room = results ? required(count) : 0;
    for (size_t index = 0; index < room; ++index)
      results[index] = index < nodes.size() ? &nodes[index] : nullptr;
    required(count) = results ? std::min(room, nodes.size()) : nodes.size();
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph, unsigned long long flags) {
  return enter([&](State &state) {
    CUgraphExec_st executable;
    for (CUgraphNode_st &node : state.graphs[graph].nodes) {
      executable.positions[&node] = executable.nodes.size();
      executable.nodes.push_back(node);
    }
    executable.order = sortNodes(executable.nodes);
    required(result) = state.executables.add(std::move(executable));
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return enter([&](State &state) { state.executables.remove(executable); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *parameters) {
  return setNode(executable, node, parameters);
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMCPY3D *parameters, CUcontext) {
  return setNode(executable, node, parameters);
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_MEMSET_NODE_PARAMS *parameters, CUcontext) {
  return setNode(executable, node, parameters);
}

// Launches of one executable take turns, whichever streams they are on.
CUresult cuGraphLaunch(CUgraphExec handle, CUstream streamHandle) {
  return enter([&](State &state) {
    CUgraphExec_st &executable = state.executables[handle];
    CUstream_st &stream = state.stream(streamHandle);
    if (stream.end.capture)
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph cannot be launched into a capture");
    state.submit(stream, {});
    TaskRef start =
        state.queue.enqueue({}, stream.device, {stream.end.task, executable.lastLaunch});
    std::vector<TaskRef> tasks(executable.nodes.size());
    for (size_t index : executable.order) {
      const CUgraphNode_st &node = executable.nodes[index];
      std::vector<TaskRef> dependencies{start};
      for (size_t position : node.dependencies)
        dependencies.push_back(tasks[position]);
      std::vector<const Task *> primaries;
      primaries.reserve(node.primaries.size());
      for (size_t position : node.primaries)
        primaries.push_back(tasks[position].get());
      tasks[index] = state.queue.enqueue(node.work, stream.device, std::move(dependencies),
                                         std::move(primaries));
    }
    tasks.push_back(start);
    executable.lastLaunch = stream.end.task =
        state.queue.enqueue({}, stream.device, std::move(tasks));
  });
}
