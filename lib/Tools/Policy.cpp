// `weft policy`.

#include "lib/Serving/Batching/PolicyFile.h"
#include "lib/Serving/Engine/Measure.h"
#include "lib/Serving/Support/Chart.h"
#include "lib/Serving/Support/Text.h"
#include "lib/Tools/Commands.h"
#include "lib/Tools/Failure.h"
#include "lib/Tools/Output.h"
#include "lib/Tools/Progress.h"

namespace weft::tools {
namespace {

using serving::PolicyFile;
using serving::Profile;
using serving::Trial;

/// Fills in the card, and an entry for each bucket.
void measureBundle(const PolicyCommand &command, PolicyFile &file) {
  using serving::Device;
  if (!llvm::StringRef(command.bundle).ends_with_insensitive(".weft"))
    fail("{0} is not a bundle; compile it first, with a --dim that lists the batch's sizes",
         command.bundle);
  Bundle bundle(command.bundle);
  serving::Layout layout(bundle.info(), command.maxBatch);
  if (layout.maxBatch == 0)
    fail(
        "{0} has no first axis that is named as a batch; if the rows of that axis are independent, "
        "say so with --max-batch",
        command.bundle);
  if (command.maxBatch > layout.maxBatch)
    fail("the largest batch of {0} is {1}, not {2}", command.bundle, layout.maxBatch,
         *command.maxBatch);

  Device device =
      command.device.empty() ? Device::findDefaults().front() : Device::find(command.device);
  if (device.kind == Device::Kind::Emulator)
    fail("the emulator has no clock; measure on cuda or cpu, or give --latency and no bundle");
  if (!command.energy.empty())
    device.energy.reset();
  else if (!device.energy && (command.powerWeight > 0 || !command.plot.empty()))
    fail("NVML does not measure the energy of {0}; give it with --energy", device.name);
  llvm::errs() << "device: " << device.name << " (" << device.info.card << ")\n";
  file.card = device.info.card;

  serving::LoadedModel model(bundle, layout, device);
  std::unique_ptr<serving::Runner> runner = model.createRunner(command.threads);
  Progress progress("measuring each batch");
  for (size_t bucket = 0; bucket < layout.buckets.size(); ++bucket)
    file.entries.push_back(
        {layout.buckets[bucket].rowShapes, measureProfile(layout, bucket, *runner, device.energy)});
}

PolicyFile solve(const PolicyCommand &command) {
  constexpr size_t kSimulatedArrivals = 500'000;
  PolicyFile file{command.load, command.powerWeight};
  if (!command.bundle.empty())
    measureBundle(command, file);
  else
    file.entries.push_back({.profile = {Profile::tabulate(command.latency[0], command.latency[1],
                                                          *command.maxBatch)}});

  for (PolicyFile::Entry &entry : file.entries) {
    Profile &profile = entry.profile;
    if (!command.energy.empty())
      profile.energyMj =
          Profile::tabulate(command.energy[0], command.energy[1], profile.getMaxBatch());
    profile.energyMj.resize(profile.latencyMs.size());
    entry.solution = solveBatching(profile, command.load, command.powerWeight);
    if (command.plot.empty())
      continue;
    serving::Simulation simulation(profile, command.load, kSimulatedArrivals, /*seed=*/0);
    entry.trials = simulation.runFrontier();
    llvm::append_range(entry.trials, simulation.runRivals());
  }
  return file;
}

std::string drawTrials(const std::vector<Trial> &trials, double load) {
  serving::Chart chart{std::format("Batching policies at load {:g}, simulated", load),
                       "mean power, W", "mean latency, ms"};
  for (const Trial &trial : trials) {
    if (chart.curves.empty() || chart.curves.back().name != trial.policy)
      chart.curves.push_back({std::string(trial.policy)});
    chart.curves.back().points.push_back({trial.powerW, trial.latencyMs});
  }
  return chart.drawSvg();
}

/// A line for each run of queue lengths that are treated alike.
void printStarts(const std::vector<int> &starts, int maxBatch) {
  auto describe = [&](int length) -> std::string {
    int batch = length < std::ssize(starts) ? starts[length] : maxBatch;
    return batch == 0                            ? "wait"
           : batch == length && batch < maxBatch ? "start them all"
                                                 : std::format("start {}", batch);
  };
  int end = static_cast<int>(starts.size());
  for (int first = 1, last = 1; first <= end; first = ++last) {
    while (last < end && describe(last + 1) == describe(first))
      ++last;
    std::string lengths = last == end     ? std::format("{} or more", first)
                          : last == first ? std::format("{}", first)
                                          : std::format("{} to {}", first, last);
    llvm::outs() << std::format("  with {} waiting, {}\n", lengths, describe(first));
  }
}

void print(const PolicyFile::Entry &entry, const PolicyFile &file) {
  const auto &[rowShapes, profile, solution, trials] = entry;
  auto formatRow = [](const serving::Extents &shape) { return serving::formatShape(shape); };
  if (!rowShapes.empty())
    llvm::outs() << std::format("rows of {}: a batch of 1 takes {:.4g} ms, and of {}, {:.4g} ms\n",
                                serving::join(rowShapes, " ", formatRow), profile.latencyMs[0],
                                profile.getMaxBatch(), profile.latencyMs.back());
  llvm::outs() << std::format(
      "load {:g} ({:.1f} rows a second): cost {:.4f}, latency {:.4f} ms, power {:.4f} W\n",
      file.load, 1e3 * file.load * profile.getCapacityPerMs(), solution.cost, solution.latencyMs,
      solution.powerW);
  printStarts(solution.starts, profile.getMaxBatch());
}

} // namespace

void PolicyCommand::execute() const {
  if (bundle.empty() && (latency.empty() || !maxBatch))
    fail<UsageError>("give a bundle to measure, or --latency and --max-batch");
  if (bundle.empty() && energy.empty() && (powerWeight > 0 || !plot.empty()))
    fail<UsageError>("{0} needs --energy", plot.empty() ? "--power-weight" : "--plot");
  if (!plot.empty() && !plot.ends_with(".svg"))
    fail<UsageError>("--plot writes SVG, so its file's name must end in .svg");
  checkOutputs({output, plot}, {bundle});
  std::optional<PendingFile> stored, drawn;
  if (!output.empty())
    stored.emplace(output);
  if (!plot.empty())
    drawn.emplace(plot);

  PolicyFile file;
  try {
    file = solve(*this);
  } catch (const std::runtime_error &error) {
    throw Refusal(error.what());
  }
  if (stored) {
    stored->write(file.toJson());
    stored->commit();
  }
  if (drawn) {
    drawn->write(drawTrials(file.entries[0].trials, load));
    drawn->commit();
  }
  if (json)
    llvm::outs() << file.toJson();
  else if (output != "-")
    for (const PolicyFile::Entry &entry : file.entries)
      print(entry, file);
}

} // namespace weft::tools
