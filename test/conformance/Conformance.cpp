// Runs `weft` on folders in ONNX's test layout, and judges each element of its outputs as ONNX's
// own backend tests do. Each run is a process, so that a crash is told from a refusal.

#include "weft/Import/Import.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Parallel.h"
#include "llvm/Support/Program.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <filesystem>
#include <mutex>

namespace fs = std::filesystem;
using namespace llvm;
using namespace weft;

namespace {

/// From best to worst.
enum class Verdict { Passed, Refused, Wrong, Crashed };
constexpr StringLiteral kVerdictNames[] = {"passed", "refused", "WRONG", "CRASHED"};

struct Outcome {
  Verdict verdict = Verdict::Passed;
  std::string detail;
};

struct Settings {
  fs::path folder, program, scratch;
  std::string device = "emulator", precision = "f32", fusion = "auto";
  /// Empty for `weft`'s own choice.
  std::string target, threads;
  int leastPasses = 0;
};

std::string readText(const fs::path &path) {
  auto file = MemoryBuffer::getFile(path.string());
  return file ? (*file)->getBuffer().str() : "";
}

std::vector<fs::path> listFolders(const fs::path &folder) {
  std::vector<fs::path> found;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder))
    if (entry.is_directory())
      found.push_back(entry.path());
  sort(found);
  return found;
}

std::vector<fs::path> findCases(const fs::path &folder) {
  if (fs::exists(folder / "model.onnx"))
    return {folder};
  std::vector<fs::path> cases;
  for (const fs::path &inner : listFolders(folder))
    append_range(cases, findCases(inner));
  return cases;
}

/// What is wrong with `actual`, or nothing.
std::string findDifference(const HostTensor &actual, const HostTensor &expected) {
  if (actual.getType() != expected.getType())
    return formatv("it is {0}, not {1}", actual.getType(), expected.getType());
  bool isExact = !isa<mlir::FloatType>(actual.getElementType());
  if (isExact && actual.getBytes() == expected.getBytes())
    return "";
  std::vector<double> found = actual.toDoubles(), wanted = expected.toDoubles();
  double largest = 1;
  for (double value : wanted)
    largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  double relative = actual.getType().getElementTypeBitWidth() == 16 ? 1e-2 : 1e-3;
  for (auto [index, a, e] : enumerate(found, wanted)) {
    bool isClose =
        !isExact && std::isfinite(e) && std::abs(a - e) <= 1e-5 * largest + relative * std::abs(e);
    if (!isClose && a != e && (!std::isnan(a) || !std::isnan(e)))
      return formatv("element {0} is {1:e6}, not {2:e6}", index, a, e);
  }
  return isExact ? "its integers differ" : "";
}

Outcome compareOutputs(const fs::path &actual, const fs::path &expected) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  for (int index = 0;; ++index) {
    std::string name = formatv("output_{0}.pb", index);
    if (index > 0 && !fs::exists(actual / name) && !fs::exists(expected / name))
      return {};
    Expected<HostTensor> found = readTensorProto((actual / name).string(), context);
    if (!found)
      return {Verdict::Wrong, toString(found.takeError())};
    Expected<HostTensor> wanted = readTensorProto((expected / name).string(), context);
    if (!wanted)
      return {Verdict::Wrong, toString(wanted.takeError())};
    if (std::string difference = findDifference(*found, *wanted); !difference.empty())
      return {Verdict::Wrong, formatv("{0}: {1}", name, difference)};
  }
}

Outcome run(const Settings &settings, const fs::path &data, const fs::path &scratch) {
  constexpr unsigned kMostSeconds = 600;
  std::string program = settings.program, log = scratch / "log", problem;
  std::vector<std::string> command = {program,
                                      "run",
                                      data.parent_path() / "model.onnx",
                                      "--data",
                                      data,
                                      "-o",
                                      scratch,
                                      "--device",
                                      settings.device,
                                      "--precision",
                                      settings.precision,
                                      "--fusion",
                                      settings.fusion};
  if (!settings.target.empty())
    command.insert(command.end(), {"--target", settings.target});
  if (!settings.threads.empty())
    command.insert(command.end(), {"--threads", settings.threads});
  fs::create_directories(scratch);
  int status = sys::ExecuteAndWait(program, to_vector_of<StringRef>(command), std::nullopt,
                                   {StringRef(), log, log}, kMostSeconds, 0, &problem);
  if (status == 0)
    return compareOutputs(scratch, data);
  std::string text = readText(log), line = join(split(StringRef(text).trim(), '\n'), " ");
  if (status != 1)
    return {Verdict::Crashed, problem + " " + line};
  // The device is printed once the model has compiled. An error after that is no refusal.
  StringRef rest = text;
  while (rest.starts_with("warning: "))
    rest = rest.split('\n').second;
  bool isRefusal = rest.starts_with("error: ") && !rest.contains("internal error");
  return {isRefusal ? Verdict::Refused : Verdict::Wrong, line};
}

Outcome runCase(const Settings &settings, const fs::path &folder, const fs::path &scratch) {
  std::optional<Outcome> worst;
  for (const fs::path &data : listFolders(folder)) {
    Outcome outcome = run(settings, data, scratch);
    fs::remove_all(scratch);
    if (!worst || outcome.verdict > worst->verdict)
      worst = outcome;
  }
  return worst.value_or(Outcome{Verdict::Wrong, "it has no folder of inputs and outputs"});
}

bool runAll(const Settings &settings) {
  std::vector<fs::path> cases = findCases(settings.folder);
  std::string list = readText(settings.folder / "in-scope.txt");
  SmallVector<StringRef> listed;
  SplitString(list, listed);
  StringSet<> inScope(from_range, listed);

  std::mutex lock;
  std::array<int, std::size(kVerdictNames)> counts{};
  int passesInScope = 0;
  parallelFor(0, cases.size(), [&](size_t index) {
    auto [verdict, detail] =
        runCase(settings, cases[index], settings.scratch / std::to_string(index));
    std::string name = cases[index].filename();
    bool isInScope = inScope.empty() || inScope.contains(name);
    std::scoped_lock guard(lock);
    ++counts[to_underlying(verdict)];
    passesInScope += isInScope && verdict == Verdict::Passed;
    if (verdict != Verdict::Passed)
      (outs() << formatv("{0} {1}{2}: {3}\n", kVerdictNames[to_underlying(verdict)], name,
                         isInScope ? "" : " (out of scope)", detail))
          .flush();
  });

  auto [passed, refused, wrong, crashed] = counts;
  outs() << formatv("{0} cases: {1} passed, {2} refused, {3} wrong, {4} crashed\n", cases.size(),
                    passed, refused, wrong, crashed);
  if (!inScope.empty())
    outs() << formatv("{0} of the {1} in scope passed\n", passesInScope, inScope.size());
  if (passesInScope < settings.leastPasses)
    outs() << formatv("at least {0} must pass\n", settings.leastPasses);
  return !cases.empty() && wrong + crashed == 0 && passesInScope >= settings.leastPasses;
}

} // namespace

int main(int argc, char **argv) try {
  Settings settings;
  CLI::App app("Runs the cases under a folder: each a model.onnx beside folders of input_K.pb and "
               "output_K.pb. Fails if one is wrong or crashes.");
  app.add_option("DIR", settings.folder, "Its in-scope.txt, if any, lists the cases that count")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--device", settings.device)->capture_default_str();
  app.add_option("--precision", settings.precision)->capture_default_str();
  app.add_option("--fusion", settings.fusion)->capture_default_str();
  app.add_option("--target", settings.target, "By default, the device's own");
  app.add_option("--threads", settings.threads, "For the device cpu")->check(CLI::Range(1, 1024));
  app.add_option("--at-least", settings.leastPasses, "Fail too if fewer of those that count pass");
  CLI11_PARSE(app, argc, argv);

  settings.folder = fs::canonical(settings.folder);
  settings.program = fs::read_symlink("/proc/self/exe").replace_filename("weft");
  SmallString<128> scratch;
  if (std::error_code error = sys::fs::createUniqueDirectory("weft-conformance", scratch))
    throw fs::filesystem_error("cannot make a temporary folder", error);
  settings.scratch = scratch.str().str();
  bool passes = runAll(settings);
  fs::remove_all(settings.scratch);
  return passes ? 0 : 1;
} catch (const std::exception &error) {
  errs() << "error: " << error.what() << '\n';
  return 2;
}
