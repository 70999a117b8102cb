#include "lib/Serving/Repository/Compile.h"

#include "lib/Serving/Engine/Layout.h"
#include "lib/Serving/Repository/Process.h"
#include "lib/Serving/Support/Text.h"

#include <nlohmann/json.hpp>
#include <xxhash.h>

#include <fstream>
#include <map>
#include <set>

namespace weft::serving {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int kDefaultMaxBatch = 8;

class Digest {
public:
  Digest() { XXH3_128bits_reset(&state); }

  void add(std::string_view text) {
    size_t size = text.size();
    XXH3_128bits_update(&state, &size, sizeof size);
    XXH3_128bits_update(&state, text.data(), size);
  }

  void addContents(const fs::path &path) {
    std::ifstream file(path, std::ios::binary);
    std::string chunk(1 << 20, '\0');
    while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0)
      add(std::string_view(chunk).substr(0, file.gcount()));
  }

  std::string finish() const {
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    return std::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

private:
  XXH3_state_t state{};
};

/// Beside the compiler's own cache of kernels.
fs::path getCacheFolder() {
  for (auto [variable, below] : {std::pair("WEFT_CACHE_DIR", "bundles"),
                                 {"XDG_CACHE_HOME", "weft/bundles"},
                                 {"HOME", ".cache/weft/bundles"}})
    if (const char *folder = std::getenv(variable); folder && *folder)
      return fs::absolute(folder) / below;
  fail("there is nowhere to keep compiled models; set WEFT_CACHE_DIR to a writable folder");
}

std::string runCompiler(const fs::path &compiler, const std::vector<std::string> &arguments,
                        const fs::path &folder, std::string_view advice = "") {
  ProcessResult result = runProcess(compiler, arguments, folder);
  result.errors.erase(result.errors.find_last_not_of('\n') + 1);
  if (!result.succeeded)
    fail("`weft {}` failed in {}:\n{}{}", join(arguments, " "), folder.string(), result.errors,
         advice);
  if (!result.errors.empty())
    say("{}", result.errors);
  return result.output;
}

bool hasFlag(const Config &config, std::string_view flag, std::string_view value = "") {
  std::string all = " " + join(config.compileFlags, " ");
  return all.find(std::format(" {} {}", flag, value)) != std::string::npos ||
         all.find(std::format(" {}={}", flag, value)) != std::string::npos;
}

/// Powers of two, the preferred sizes, and the largest.
std::set<int64_t> chooseBatches(const Config &config) {
  int largest = config.maxBatch.value_or(kDefaultMaxBatch);
  std::set<int64_t> sizes = {largest};
  for (int64_t size = 1; size < largest; size *= 2)
    sizes.insert(size);
  for (int size : config.preferredBatches)
    sizes.insert(std::min(size, largest));
  return sizes;
}

/// The sizes that follow from the configuration: the batch, and those that its `dims` fix. Whether
/// any other may be padded is something that only the user knows.
std::vector<std::string> chooseSizes(const Json &inputs, const Config &config) {
  auto leadsWithBatch = [](const Json &input) {
    const Json &shape = input["shape"];
    return !shape.empty() && shape[0].is_string() && namesBatch(shape[0].get<std::string>());
  };
  bool isBatched =
      config.maxBatch ? *config.maxBatch > 0 : std::ranges::all_of(inputs, leadsWithBatch);

  std::map<std::string, std::string> dims;
  std::vector<std::string> flags;
  for (const Json &input : inputs) {
    std::string name = input["name"];
    auto declared = std::ranges::find(config.inputs, name, &Config::Port::name);
    Extents given = declared == config.inputs.end() ? Extents() : declared->dims;
    // A configuration that does not batch has the first axis in its `dims`.
    bool omitsBatch = isBatched && given.size() != input["shape"].size();
    std::vector<std::string> axes;
    for (const Json &axis : input["shape"]) {
      size_t index = axes.size() - omitsBatch;
      std::string size = axis.is_number() ? axis.dump() : "";
      if (size.empty() && index < given.size() && given[index] >= 0)
        size = std::to_string(given[index]);
      else if (size.empty() && isBatched && axes.empty())
        size = join(chooseBatches(config), ",");
      if (axis.is_string() && !size.empty())
        dims.emplace(axis, size);
      axes.push_back(size);
    }
    bool hasUnnamed = std::ranges::any_of(input["shape"], &Json::is_null);
    bool isSingle = std::ranges::none_of(axes, [](const std::string &size) {
      return size.empty() || size.find(',') != std::string::npos;
    });
    if (hasUnnamed && isSingle)
      flags.push_back(std::format("--shape={}={}", name, join(axes, "x")));
  }
  for (const auto &[dim, sizes] : dims)
    if (!hasFlag(config, "--dim", dim + "="))
      flags.push_back(std::format("--dim={}={}", dim, sizes));
  return flags;
}

} // namespace

fs::path compileOnnx(const fs::path &model, const Config &config,
                     std::span<const Device *const> devices, const fs::path &compiler) {
  if (!is_regular_file(compiler))
    fail("{} needs the compiler, which is not at {}; give --compiler, or put a model.weft from "
         "`weft compile` beside it",
         model.string(), compiler.string());
  fs::path folder = model.parent_path();
  std::string file = "./" + model.filename().string();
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
    arguments.push_back("--target=" + join(std::vector(targets.rbegin(), targets.rend()), ","));
  std::ranges::copy(config.compileFlags, std::back_inserter(arguments));

  Digest digest;
  digest.addContents(compiler);
  std::set<fs::path> sources(fs::recursive_directory_iterator(folder), {});
  sources.erase(folder / "policy.json");
  for (const std::string &argument : arguments) {
    digest.add(argument);
    // A tuning record or a constant may lie elsewhere.
    sources.insert(folder / argument.substr(argument.rfind('=') + 1));
  }
  for (const fs::path &source : sources)
    if (std::error_code missing; is_regular_file(source, missing)) {
      digest.add(source.lexically_proximate(folder).string());
      digest.addContents(source);
    }

  fs::path bundle = getCacheFolder() / (digest.finish() + ".weft");
  if (exists(bundle))
    return bundle;
  if (std::error_code error; create_directories(bundle.parent_path(), error), error)
    fail("cannot create {}: {}; set WEFT_CACHE_DIR to a writable folder",
         bundle.parent_path().string(), error.message());
  say("compiling {}: weft {}", model.string(), join(arguments, " "));
  arguments.insert(arguments.end(), {"-o", bundle});
  runCompiler(compiler, arguments, folder,
              "\nThe compiler's options go in config.pbtxt, as in\n  parameters { key: "
              "\"weft_compile\" value { string_value: \"--dim seq=32,128 --pad seq\" } }");
  return bundle;
}

} // namespace weft::serving
