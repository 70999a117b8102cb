// `weft run`.

#include "lib/Tools/CompileFlags.h"
#include "lib/Tools/Failure.h"
#include "lib/Tools/Job.h"
#include "lib/Tools/Npy.h"
#include "lib/Tools/Output.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Path.h"

#include <filesystem>
#include <list>

using namespace llvm;

namespace weft::tools {
namespace {

/// A file in `folder` for each name, whatever characters it holds. No two are the same, even where
/// case is ignored: "a/b" and "A:b" give a_b.npy and A_b_2.npy.
std::vector<std::string> getNpyPaths(StringRef folder, ArrayRef<std::string> names) {
  constexpr size_t kLongestStem = 100;
  std::vector<std::string> paths;
  StringSet<> taken;
  for (StringRef name : names) {
    std::string safe = name.take_front(kLongestStem).str();
    std::ranges::replace_if(safe, [](char c) { return !isAlnum(c) && c != '.' && c != '-'; }, '_');
    StringRef trimmed = StringRef(safe).ltrim("._-");
    std::string base = trimmed.empty() ? "output" : trimmed.str(), stem = base;
    for (int copy = 2; !taken.insert(StringRef(stem).lower()).second; ++copy)
      stem = base + "_" + std::to_string(copy);

    SmallString<128> path = folder;
    sys::path::append(path, stem + ".npy");
    paths.emplace_back(path);
  }
  return paths;
}

std::vector<std::string> getOutputPaths(const RunCommand &command, const Job &job) {
  std::vector<std::string> names = getNames(job.signature.outputs), paths;
  if (command.flags.data.empty())
    return getNpyPaths(command.output, names);
  for (size_t index = 0; index < names.size(); ++index)
    paths.push_back(getDataPath(command.output, "output", index));
  return paths;
}

/// Everything in `--data` counts: its expected outputs are the user's, though `run` reads none.
std::vector<std::string> getGivenFiles(const JobFlags &flags, const Job &job) {
  std::vector<std::string> files =
      job.onnx ? getFilesRead(*job.onnx, flags.compile) : std::vector{flags.model};
  for (StringRef input : flags.inputs)
    files.push_back(input.split('=').second.str());
  std::error_code error;
  for (const auto &entry : std::filesystem::directory_iterator(flags.data, error))
    if (entry.path().extension() == ".pb")
      files.push_back(entry.path());
  return files;
}

} // namespace

void RunCommand::execute() const {
  JobFlags jobFlags = flags;
  if (!stats.empty() && jobFlags.device.empty())
    jobFlags.device = "emulator";
  if (!stats.empty() && !jobFlags.device.starts_with("emulator"))
    fail<UsageError>("only the emulator counts --stats; choose --device emulator");

  Job job(jobFlags, Job::WithoutFiles::Refuse);
  std::vector<std::string> paths = getOutputPaths(*this, job), written = paths;
  written.push_back(stats);
  checkOutputs(written, getGivenFiles(flags, job));
  for (int earlier = 1; earlier < runs; ++earlier)
    job.run();
  if (!stats.empty())
    resetEmulatorStats();
  std::vector<Tensor> outputs = job.run();

  if (std::error_code error = sys::fs::create_directories(output))
    fail("cannot create the folder {0}: {1}", output, error.message());
  std::list<PendingFile> files;
  for (auto [path, tensor] : zip_equal(paths, outputs))
    files.emplace_back(path).write(
        flags.data.empty() ? serializeNpy(tensor)
                           : serializeTensorProto(tensor.name, tensor.getType(), tensor.value));
  if (!stats.empty())
    files.emplace_back(stats).write(
        formatJson(getEmulatorStats(job.bundle->describe().weight_address)));
  for (PendingFile &file : files)
    file.commit();
  for (auto [path, tensor] : zip_equal(paths, outputs))
    outs() << formatv("{0}: {1} -> {2}\n", tensor.name, formatType(tensor), path);
}

} // namespace weft::tools
