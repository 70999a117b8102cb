// Prints a kernel's signature and launch around its stage.

#include "weft/Codegen/CUDA/Printer.h"

#include "lib/Codegen/CUDA/Stages.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft::cuda {

SmallVector<StringRef> getNodes(plan::StageOp stage) {
  llvm::SetVector<StringRef, SmallVector<StringRef>> nodes;
  for (te::ComputeOp op : stage.getComputes())
    nodes.insert_range(getNodeNames(op.getLoc()));
  return nodes.takeVector();
}

/// Only the Points template counts past 32 bits, or reduces over nothing.
static LogicalResult checkDomain(plan::StageOp stage) {
  SmallVector<int64_t> domain = stage.getDomain();
  bool isPoints = isa<plan::PointsAttr>(stage.getScheduleAttr());
  if (isPoints ? domain[0] > 0
               : llvm::all_of(domain, [](int64_t n) { return n > 0 && llvm::isInt<32>(n); }))
    return success();
  return stage.emitError("an axis of a product or a reduction must have from 1 to 2^31 - 1 "
                         "elements; compile for smaller sizes");
}

void printShape(Code &code, plan::StageOp stage, StringRef type,
                SmallVector<std::pair<StringRef, int64_t>> fields) {
  if (stage.getSlabs() > 1)
    fields.emplace_back("slabs", stage.getSlabs());
  code.constant("kShape", type, fields);
}

void printWarpgroups(Code &code, plan::WarpgroupsAttr warpgroups) {
  code.constant("kGroups", "Warpgroups",
                {{"producers", warpgroups.getProducers()},
                 {"multicast", warpgroups.getMulticast()},
                 {"isPersistent", warpgroups.getPersistent()},
                 {"isSwapped", warpgroups.getSwapped()},
                 {"sumsInCluster", warpgroups.getSumsInCluster()}});
}

std::string printAttributes(plan::KernelOp kernel) {
  // Unless told that one block is enough, ptxas may spill in order to fit more. The planner counts
  // on two of a cooperative kernel.
  std::string attributes = llvm::formatv("__launch_bounds__({0}, {1})", kernel.getThreads(),
                                         kernel.isCooperative() ? 2 : 1);
  if (kernel.getCluster() > 1)
    attributes += llvm::formatv(" __cluster_dims__({0}, 1, 1)", kernel.getCluster());
  return "extern \"C\" __global__ void " + attributes;
}

FailureOr<StageSource> printStage(plan::StageOp stage) {
  if (failed(checkDomain(stage)))
    return failure();
  KernelScope scope;
  StageSource source = declareBuffers(scope, stage);
  if (scope.failed)
    return failure();

  Attribute schedule = stage.getScheduleAttr();
  auto with = [&]<typename Schedule>(Code (*print)(KernelScope &, plan::StageOp, Schedule)) {
    if (auto typed = dyn_cast<Schedule>(schedule)) {
      source.header =
          (Twine(stage.getWarpgroups() ? "warpgroup_" : "") + typed.getMnemonic()).str();
      source.body.append(print(scope, stage, typed));
    }
  };
  with(printContraction);
  with(printMatVec);
  with(printWindow);
  with(printAttention);
  with(printRows);
  with(printPoints);
  with(printCell);
  if (scope.failed)
    return failure();
  source.tensorMaps = std::move(scope.tensorMaps);
  source.usesStatus = scope.usesStatus;
  if (scope.usesStatus)
    source.parameters.push_back("u32 *status");

  auto extents =
      llvm::map_to_vector(stage.getDomain(), [](int64_t n) { return std::to_string(n); });
  source.name = source.header + "_" + llvm::join(extents, "x");
  return source;
}

FailureOr<KernelSource> printKernel(plan::KernelOp kernel) {
  plan::StageOp stage = *kernel.getStages().begin();
  if (stage.getPlacement())
    return printMergedKernel(kernel);
  FailureOr<StageSource> source = printStage(stage);
  if (failed(source))
    return failure();
  SmallVector<std::pair<StringRef, int64_t>> fields = {{"blocks", kernel.getBlocks()},
                                                       {"threads", kernel.getThreads()},
                                                       {"sharedBytes", kernel.getSharedBytes()}};
  if (kernel.getOverlaps())
    fields.emplace_back("overlaps", true);
  source->body.constant("kLaunch", "Launch", fields);
  source->body.statement(call("runKernel<kLaunch>", {{"stage"}}));

  Code heading;
  heading.line("// Kernel " + quote(kernel.getSymName()));
  for (StringRef node : getNodes(stage))
    heading.line("//   node " + quote(node));

  Code file;
  file.line("#include \"" + source->header + ".cuh\"");
  file.line("using namespace weft;");
  file.line("");
  SmallVector<std::string> parameters;
  Code body;
  for (size_t i : llvm::seq(source->tensorMaps.size())) {
    parameters.push_back(llvm::formatv("const __grid_constant__ TensorMap tensor{0}", i));
    body.line(llvm::formatv("const TensorMap *map{0} = &tensor{0};", i));
  }
  parameters.append(source->parameters);
  body.append(source->body);
  file.line(printAttributes(kernel));
  file.function(source->name, parameters, body);
  return KernelSource{.code = file.str(),
                      .entry = source->name,
                      .tensorMaps = source->tensorMaps,
                      .takesStatus = source->usesStatus,
                      .heading = heading.str()};
}

} // namespace weft::cuda
