#include "lib/Serving/Repository/Compile.h"

#include "lib/Serving/Engine/Layout.h"
#include "lib/Serving/Repository/Process.h"
#include "lib/Serving/Support/Text.h"

#include <nlohmann/json.hpp>

#include <map>
#include <ranges>
#include <set>

namespace weft::serving {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kDefaultMaxBatch = 8;

constexpr std::string_view kAdvice = R"(
If the first axis is a batch of independent rows, say so in config.pbtxt with max_batch_size: 8.
The compiler's options go there too. Add --pad only for a size whose padding changes no output:
  parameters { key: "weft_compile" value { string_value: "--dim seq=32,128" } })";

std::string runCompiler(const fs::path &compiler, const std::vector<std::string> &arguments,
                        const fs::path &folder, std::string_view advice = "") {
  ProcessResult result = runProcess(compiler, arguments, folder);
  result.errors.erase(result.errors.find_last_not_of('\n') + 1);
  if (!result.succeeded)
    fail("`weft {}` failed in {}:\n{}{}", arguments[0], folder.string(), result.errors, advice);
  if (!result.errors.empty())
    say("{}", result.errors);
  return result.output;
}

bool hasFlag(const Config &config, std::string_view flag, std::string_view value = "") {
  std::string all = " " + join(config.compileFlags, " ");
  return all.find(std::format(" {} {}", flag, value)) != std::string::npos ||
         all.find(std::format(" {}={}", flag, value)) != std::string::npos;
}

/// Powers of two, the preferred sizes, and the largest. Unbatched requests cannot be filled up, and
/// so need every size.
std::set<int64_t> chooseBatches(const Config &config, bool isBatched) {
  if (auto all = std::views::iota(1, kDefaultMaxBatch + 1); !isBatched)
    return {all.begin(), all.end()};
  int largest = config.maxBatch.value_or(kDefaultMaxBatch);
  std::set<int64_t> sizes = {largest};
  for (int64_t size = 1; size < largest; size *= 2)
    sizes.insert(size);
  for (int size : config.preferredBatches)
    sizes.insert(std::min(size, largest));
  return sizes;
}

bool leadsWithBatch(const Json &input) {
  const Json &shape = input["shape"];
  return !shape.empty() && shape[0].is_string() && namesBatch(shape[0].get<std::string>());
}

/// The sizes that follow from the configuration: the batch, and those that its `dims` fix. Whether
/// any other may be padded is something that only the user knows.
std::vector<std::string> chooseSizes(const Json &inputs, Config config) {
  for (const Json &input : inputs)
    config.noteRank(input["name"].get<std::string>(), input["shape"].size());
  bool isBatched =
      config.maxBatch ? *config.maxBatch > 0 : std::ranges::all_of(inputs, leadsWithBatch);

  std::set<std::string> batchDims;
  std::map<std::string, int64_t> fixedDims;
  for (const Json &input : inputs) {
    std::string name = input["name"];
    auto declared = std::ranges::find(config.inputs, name, &Config::Port::name);
    Extents given =
        declared == config.inputs.end() ? Extents() : declared->dims.value_or(Extents());
    given.insert(given.begin(), isBatched, -1);
    if (given.size() != input["shape"].size())
      given.assign(input["shape"].size(), -1);
    for (size_t axis = 0; axis < given.size(); ++axis) {
      const Json &size = input["shape"][axis];
      std::string dim =
          size.is_string() ? size.get<std::string>() : std::format("{}[{}]", name, axis);
      if (size.is_number() || hasFlag(config, "--dim", dim + "="))
        continue;
      if (given[axis] >= 0)
        fixedDims.emplace(dim, given[axis]);
      else if (axis == 0 && (isBatched || leadsWithBatch(input)))
        batchDims.insert(dim);
    }
  }

  std::vector<std::string> flags;
  for (const auto &[dim, size] : fixedDims) {
    flags.push_back(std::format("--dim={}={}", dim, size));
    batchDims.erase(dim);
  }
  // Without batching, two names may well be two sizes, and those are for the user to list.
  if (!isBatched && !config.hasUnjoinedBatch && batchDims.size() > 1)
    return flags;
  // Each input may have its own name for the batch, and `--dim` would multiply them.
  for (int64_t size : batchDims.empty() ? std::set<int64_t>() : chooseBatches(config, isBatched))
    flags.push_back("--variant=" + join(batchDims, ",", [&](const std::string &dim) {
                      return std::format("{}={}", dim, size);
                    }));
  return flags;
}

} // namespace

Compiled compileOnnx(const fs::path &folder, const fs::path &model, const Config &config,
                     std::span<const Device *const> devices, const fs::path &compiler) {
  if (!is_regular_file(compiler))
    fail("{} needs the compiler, which is not at {}; give --compiler, or put a model.weft from "
         "`weft compile` beside it",
         model.string(), compiler.string());
  std::string file = "./" + model.lexically_relative(folder).string();
  std::vector<std::string> arguments = {"compile", file};
  if (!hasFlag(config, "--variant") && !hasFlag(config, "--shape")) {
    Json description = Json::parse(runCompiler(compiler, {"inspect", file, "--json"}, folder));
    std::ranges::move(chooseSizes(description["inputs"], config), std::back_inserter(arguments));
  }
  std::set<std::string> targets;
  for (const Device *device : devices)
    targets.insert(device->getTarget());
  // The loader takes the first variant that fits, so the newest card's must come first.
  if (!hasFlag(config, "--target"))
    arguments.push_back("--target=" + join(std::views::reverse(targets), ","));
  std::ranges::copy(config.compileFlags, std::back_inserter(arguments));

  return findOrCompile({compiler, folder, model, arguments}, [&](std::vector<std::string> outputs) {
    say("compiling {}: weft {}", model.string(), join(arguments, " "));
    outputs.insert(outputs.begin(), arguments.begin(), arguments.end());
    runCompiler(compiler, outputs, folder, kAdvice);
  });
}

} // namespace weft::serving
