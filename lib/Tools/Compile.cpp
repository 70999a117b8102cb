// `weft compile`.

#include "lib/Tools/Bundle.h"
#include "lib/Tools/CompileFlags.h"
#include "lib/Tools/Device.h"
#include "lib/Tools/Failure.h"
#include "lib/Tools/Output.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace weft::tools {
namespace {

std::vector<const Target *> getDefaultTargets() {
  const Target *gpu = findGpuTarget(), *portable = findTarget("portable");
  if (gpu == portable)
    return {portable};
  return {gpu ? gpu : findTarget("sm_90"), portable};
}

Level parseLevel(StringRef name) {
  return StringSwitch<Level>(name)
      .Case("graph", Level::Graph)
      .Case("te", Level::TE)
      .Case("plan", Level::Plan)
      .Case("cuda", Level::CUDA)
      .Case("ptx", Level::PTX);
}

/// "sm_90, batch=8".
std::string formatVariant(const VariantReport &variant) {
  std::string text = variant.target;
  for (const auto &[name, size] : variant.dims)
    text += formatv(", {0}={1}", name, size);
  return text;
}

json::Object getCounts(const VariantReport &variant) {
  return json::Object{{"target", variant.target},
                      {"kernels", variant.kernels},
                      {"spill_bytes", variant.spillBytes},
                      {"weight_bytes", variant.weightBytes},
                      {"workspace_bytes", variant.workspaceBytes}};
}

json::Object describeStage(const StageReport &stage) {
  json::Object object{{"kernel", stage.kernel},
                      {"kind", stage.kind},
                      {"nodes", toArray(stage.nodes, quoteJson)},
                      {"operations", stage.operations},
                      {"tiles", stage.tiles},
                      {"blocks", stage.blocks}};
  if (stage.wavefrontBlocks)
    object["wavefront_blocks"] = *stage.wavefrontBlocks;
  return object;
}

std::string formatReport(const CompileReport &report) {
  json::Object object = getCounts(report.variants.front());
  object["stages"] = toArray(report.variants.front().stages, describeStage);
  object["variants"] = toArray(report.variants, getCounts);
  return formatJson(std::move(object));
}

} // namespace

void CompileCommand::execute() const {
  if (output.empty() && emit.empty())
    fail<UsageError>("name the bundle with -o OUT.weft, or print a level with --emit");
  if (output == "-" && emit.empty())
    fail<UsageError>("a bundle cannot go to standard output; name a file with -o OUT.weft");
  if (isBundlePath(model))
    fail("{0} is already compiled; give the ONNX model", model);

  mlir::MLIRContext context;
  CompileOptions options = parseCompileFlags(flags, context);
  if (options.targets.empty())
    options.targets = getDefaultTargets();
  OnnxModel onnx = take(OnnxModel::load(model));
  checkOutputs({output, report}, getFilesRead(onnx, flags));

  if (!emit.empty()) {
    PendingFile file(output.empty() ? "-" : output);
    file.write(take(weft::emit(parseLevel(emit), onnx, context, options)));
    file.commit();
    if (parseLevel(emit) >= Level::Plan)
      printTuningCoverage(options);
    return;
  }

  std::optional<PendingFile> reportFile;
  if (!report.empty())
    reportFile.emplace(report);
  if (StringRef(report).ends_with_insensitive(".html") ||
      StringRef(report).ends_with_insensitive(".htm"))
    options.pageTitle = sys::path::filename(model).str();
  CompileReport compiled = compileWithProgress(onnx, context, options, output);
  if (reportFile) {
    reportFile->write(options.pageTitle ? compiled.page : formatReport(compiled));
    reportFile->commit();
  }
  for (const VariantReport &variant : compiled.variants)
    errs() << formatv("{0}: {1}, {2} of weights, {3} of workspace\n", formatVariant(variant),
                      formatCount(variant.kernels, "kernel"), formatBytes(variant.weightBytes),
                      formatBytes(variant.workspaceBytes));
  errs() << "wrote " << output << '\n';
}

} // namespace weft::tools
