// Prints a kernel of several stages for device/merged.cuh.
//
// Each distinct stage is one function of its pointers. The kernel calls them in order or, if any
// repeats, walks a table of steps, so twelve equal layers compile as fast as one.

#include "lib/Codegen/CUDA/Stages.h"
#include "weft/Planning/Locals.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace mlir;

namespace weft::cuda {
namespace {

/// A kernel's parameters may take 32,764 bytes.
constexpr size_t kMaxPointers = 32764 / 8, kPointersPerTensorMap = 16;

struct Function {
  std::string name;
  size_t pointers;
};

/// One stage's call of a function.
struct Call {
  size_t function;
  /// A `Step`.
  Expr step;
  /// Positions in the kernel's parameter.
  SmallVector<int64_t> buffers;
};

/// Where each slab join's counters start in the epochs, and where the counter is of the wavefront
/// that each recurrent stage is in.
DenseMap<Operation *, int64_t> placeCounters(plan::KernelOp kernel) {
  DenseMap<Operation *, int64_t> counters;
  int64_t next = 1 + kernel.getBlocks();
  for (plan::StageOp stage : kernel.getStages()) {
    if (stage.getJoin() == plan::Join::Slab)
      counters[stage] = std::exchange(next, next + stage.getSlabs());
    else if (stage.getRecurrent())
      counters[stage] = stage.getJoin() == plan::Join::Tick ? next - 1 : next++;
  }
  return counters;
}

/// The block or team that takes `stage`'s first tile.
int64_t getFirst(plan::StageOp stage) {
  auto kernel = cast<plan::KernelOp>(stage->getParentOp());
  plan::PlacementAttr placement = stage.getPlacementAttr();
  return llvm::mod(placement.getFirst(),
                   kernel.getBlocks() / (placement.getByTeam() ? kernel.getCluster() : 1));
}

class MergedPrinter {
public:
  explicit MergedPrinter(plan::KernelOp kernel) : kernel(kernel), counters(placeCounters(kernel)) {
    for (plan::StageOp stage : kernel.getStages())
      statusPosition += plan::countBulkOperands(stage.getScheduleAttr()) * kPointersPerTensorMap;
    for (Value buffer : kernel.getBuffers())
      positions[buffer] = statusPosition++;
  }

  FailureOr<KernelSource> print();

private:
  /// The `Step` of each stage in turn.
  Expr printNextStep(plan::StageOp stage);
  std::string printPlacement(plan::StageOp stage) const;
  LogicalResult addCall(plan::StageOp stage);
  void printPreamble(Code &file);
  void printCalls(Code &body);
  void printTable(Code &file);
  void printLoop(Code &body);

  plan::KernelOp kernel;
  DenseMap<Operation *, int64_t> counters;
  DenseMap<Value, int64_t> positions;
  int64_t statusPosition = 0, gridJoins = 0;
  std::vector<TensorMap> tensorMaps;
  bool takesStatus = false;
  std::set<std::string> headers;
  SmallVector<Function> functions;
  /// By their text without the name.
  llvm::StringMap<size_t> functionIndices;
  SmallVector<Call, 0> calls;
  Code heading, definitions;
};

Expr MergedPrinter::printNextStep(plan::StageOp stage) {
  auto getSlabCounters = [&](plan::StageOp waiter) {
    return waiter && waiter.getJoin() == plan::Join::Slab ? counters.at(waiter) : 0;
  };
  std::string join = llvm::convertToCamelFromSnakeCase(stringifyEnum(stage.getJoin()), true);
  SmallVector<Expr> fields = {
      {"Join::" + join},
      literal(getFirst(stage)),
      literal(stage.getJoin() == plan::Join::Grid ? ++gridJoins : getSlabCounters(stage)),
      literal(getSlabCounters(cast_if_present<plan::StageOp>(stage->getNextNode())))};
  if (stage.getRecurrent())
    fields.push_back(literal(stage.getPlacement()->getSkew()));
  return braces("", fields);
}

std::string MergedPrinter::printPlacement(plan::StageOp stage) const {
  plan::PlacementAttr placement = stage.getPlacementAttr();
  if (!stage.getRecurrent())
    return llvm::formatv("Placement{{.slabs = {0}, .byTeam = {1}}", placement.getSlabs(),
                         placement.getByTeam());
  plan::Wavefront wavefront(stage);
  return llvm::formatv(
      "Wavefront{{.first = {0}, .blocks = {1}, .ticks = {2}, .period = {3}, .counter = {4}}",
      getFirst(wavefront.stages.front()), wavefront.blocks, wavefront.ticks, placement.getPeriod(),
      counters.at(stage));
}

LogicalResult MergedPrinter::addCall(plan::StageOp stage) {
  FailureOr<StageSource> source = printStage(stage);
  if (failed(source))
    return failure();
  source->body.line("kernel.run<" + printPlacement(stage) + ">(stage, step);");

  SmallVector<int64_t> buffers;
  for (auto [index, map] : llvm::enumerate(source->tensorMaps)) {
    source->parameters.insert(source->parameters.begin() + index,
                              llvm::formatv("const TensorMap *map{0}", index));
    buffers.push_back(tensorMaps.size() * kPointersPerTensorMap);
    tensorMaps.push_back(map);
  }

  auto [entry, isNew] = functionIndices.try_emplace(
      llvm::join(source->parameters, ",") + source->body.str(), functions.size());
  if (isNew) {
    functions.push_back(
        {llvm::formatv("stage{0}_{1}", functions.size(), source->name), source->parameters.size()});
    headers.insert(source->header);
    SmallVector<std::string> parameters{"const Kernel &kernel", "const Step &step"};
    parameters.append(source->parameters);
    definitions.function("WEFT_INLINE void " + functions.back().name, parameters, source->body);
    definitions.line("");
  }

  heading.line("//   step " + Twine(calls.size()) + ": " + functions[entry->second].name);
  for (StringRef node : getNodes(stage))
    heading.line("//     node " + quote(node));

  for (Value buffer : source->buffers)
    buffers.push_back(positions.at(buffer));
  if (source->usesStatus)
    buffers.push_back(statusPosition);
  takesStatus |= source->usesStatus;
  calls.push_back({entry->second, printNextStep(stage), buffers});
  return success();
}

void MergedPrinter::printPreamble(Code &file) {
  file.line("#include \"merged.cuh\"");
  for (const std::string &header : headers)
    file.line("#include \"" + header + ".cuh\"");
  file.line("using namespace weft;");
  file.line("");
  SmallVector<std::pair<StringRef, int64_t>> fields = {{"blocks", kernel.getBlocks()},
                                                       {"threads", kernel.getThreads()},
                                                       {"sharedBytes", kernel.getSharedBytes()},
                                                       {"cluster", kernel.getCluster()},
                                                       {"gridJoins", gridJoins},
                                                       {"isCooperative", kernel.isCooperative()}};
  if (kernel.getRelaunched())
    fields.emplace_back("isRelaunched", true);
  if (kernel.getOverlaps())
    fields.emplace_back("overlaps", true);
  if (int64_t localBytes = getLocalBytes(kernel); localBytes > 0)
    fields.emplace_back("localBytes", localBytes);
  file.constant("kLaunch", "MergedLaunch", fields);
  file.line("using Kernel = MergedKernel<kLaunch>;");
  file.line("");
}

void MergedPrinter::printCalls(Code &body) {
  for (const Call &each : calls) {
    SmallVector<std::string> arguments{"kernel", each.step.text};
    for (int64_t position : each.buffers)
      arguments.push_back(subscript({"buffers"}, literal(position)).text);
    body.invoke(functions[each.function].name, arguments);
  }
}

void MergedPrinter::printTable(Code &file) {
  Code rows;
  size_t mostBuffers = 1;
  for (const Call &each : calls) {
    mostBuffers = std::max(mostBuffers, each.buffers.size());
    auto buffers = llvm::map_to_vector(each.buffers, [](int64_t at) { return literal(at); });
    Expr function = literal(static_cast<int64_t>(each.function));
    rows.line(braces("", {function, each.step, braces("", buffers)}).text + ",");
  }
  file.line("// {stage, {join, first, awaits, signals, skew}, {buffers}}");
  file.block("__constant__ const TableRow<" + Twine(mostBuffers) + "> kTable[] =", rows, ";");
  file.line("");
}

void MergedPrinter::printLoop(Code &body) {
  Code cases;
  for (auto [index, function] : llvm::enumerate(functions)) {
    SmallVector<std::string> arguments{"kernel", "row.step"};
    for (size_t i = 0; i < function.pointers; ++i)
      arguments.push_back(llvm::formatv("buffers[row.buffers[{0}]]", i));
    Code branch;
    branch.invoke(function.name, arguments);
    branch.line("break;");
    cases.block("case " + Twine(index) + ":", branch);
  }
  Code choice;
  choice.line("const auto &row = kTable[i];");
  choice.block("switch (row.stage)", cases);
  body.loop("u32", {"i"}, static_cast<int64_t>(calls.size()), /*unroll=*/1, choice);
}

FailureOr<KernelSource> MergedPrinter::print() {
  heading.line("// Kernel " + quote(kernel.getSymName()));
  for (plan::StageOp stage : kernel.getStages())
    if (failed(addCall(stage)))
      return failure();
  // The tick of a relaunched kernel comes last.
  size_t pointers = statusPosition + (takesStatus ? 1 : 0) + (kernel.getRelaunched() ? 1 : 0);
  if (pointers > kMaxPointers)
    return kernel.emitOpError() << "takes " << pointers << " pointers, and " << kMaxPointers
                                << " is the most; compile with a lower --fusion level";

  Code file, body;
  printPreamble(file);
  file.append(definitions);
  if (kernel.getRelaunched())
    body.line("Kernel kernel(nullptr, buffers[" + Twine(pointers - 1) + "]);");
  else if (kernel.getEpochs())
    body.line("Kernel kernel(buffers[" + Twine(positions.at(kernel.getEpochs())) + "]);");
  else
    body.line("Kernel kernel;");
  if (functions.size() < calls.size()) {
    printTable(file);
    printLoop(body);
  } else {
    printCalls(body);
  }
  body.line("kernel.finish();");

  file.line(printAttributes(kernel));
  std::string entry = llvm::formatv("merged_{0}_stages", calls.size());
  std::string parameter = llvm::formatv("const __grid_constant__ {0}Buffers<{1}> buffers",
                                        tensorMaps.empty() ? "" : "MapsAnd", pointers);
  file.function(entry, parameter, body);
  return KernelSource{.code = file.str(),
                      .entry = entry,
                      .tensorMaps = tensorMaps,
                      .takesStatus = takesStatus,
                      .packsArguments = true,
                      .heading = heading.str()};
}

} // namespace

FailureOr<KernelSource> printMergedKernel(plan::KernelOp kernel) {
  return MergedPrinter(kernel).print();
}

} // namespace weft::cuda
