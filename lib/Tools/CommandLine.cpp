// The spelling of every command and flag.

#include "weft/Tools/CommandLine.h"

#include "lib/Serving/Batching/Solver.h"
#include "lib/Tools/Commands.h"
#include "lib/Tools/Failure.h"
#include "weft/Import/Import.h"
#include "weft/Planning/Fusion.h"
#include "weft/Planning/Processor.h"
#include "weft/Planning/Target.h"
#include "weft/weft.h"
#include "llvm/ADT/StringExtras.h"

#include <CLI/CLI.hpp>

namespace weft {
namespace {

using namespace tools;

constexpr int kRefused = 1, kMisused = 2;

/// As an unset variable of the shell would leave it.
std::string checkNotEmpty(const std::string &text) {
  return text.empty() ? "the value is empty" : "";
}

std::string checkNotNegative(const std::string &text) {
  double value = 0;
  return llvm::to_float(text, value) && value >= 0 ? "" : text + " is not a number from 0 up";
}

void addCompileFlags(CLI::App &app, CompileFlags &flags) {
  CLI::App &group = *app.add_option_group("Compile options");
  auto addList = [&](const char *name, auto &values, const char *form, const char *help) {
    return group.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
  };
  std::vector<std::string> targets;
  for (const Target &target : getTargets())
    targets.push_back(target.name.str());
  targets.emplace_back("cpu");
  for (const Processor &processor : getProcessors())
    targets.push_back(processor.name.str());

  addList("--target", flags.targets, "LIST", "The cards and processors to compile for")
      ->delimiter(',')
      ->check(CLI::IsMember(targets));
  group
      .add_option("--precision", flags.precision,
                  "The operands of a GPU's large f32 contractions [tf32]")
      ->check(CLI::IsMember({"f32", "tf32", "f16", "bf16"}));
  addList("--keep-f32", flags.keptNodes, "NODE,...",
          "Compute these nodes in f32; NAME* is a prefix")
      ->delimiter(',');
  addList("--shape", flags.shapes, "NAME=1x384", "Fix an input's shape");
  addList("--dim", flags.dims, "NAME=1,8", "Fix a symbolic size; each value gives a variant");
  addList("--variant", flags.variants, "A=1,B=2", "Add a variant with these symbolic sizes");
  addList("--pad", flags.pads, "NAME[:INPUT=0,...]",
          "Let the runtime pad this symbolic size up to the next variant, with these values");
  addList("--outputs", flags.outputs, "NAME,...", "Cut the graph at these tensors");
  addList("--constant", flags.constants, "NAME=FILE", "Fix an input's value, from .npy or .pb");
  group.add_option("--fusion", flags.fusion, "How much work shares a kernel [auto]")
      ->check(CLI::IsMember(
          std::vector<std::string>(std::begin(kFusionNames), std::end(kFusionNames))));
  group
      .add_option("--memory-budget", flags.budget,
                  "The most of a GPU's memory that the model and one context may hold")
      ->type_name("512MiB")
      ->check(checkNotEmpty);
  group
      .add_option("--link-bandwidth", flags.linkBandwidth,
                  "The rate between host and GPU to plan a budget for [the target's]")
      ->type_name("50GB/s")
      ->check(checkNotEmpty)
      ->needs("--memory-budget");
  addList("--tuning", flags.records, "FILE.json", "Follow a record from `weft tune`");
}

std::string checkDeviceName(const std::string &name) {
  auto [kind, ordinal] = llvm::StringRef(name).split(':');
  unsigned number = 0;
  bool known =
      (kind == "cuda" || kind == "emulator") && (kind == name || !ordinal.getAsInteger(10, number));
  return known || name == "cpu" || name == "reference"
             ? ""
             : name + " is not cuda[:N], cpu, emulator[:N] or reference";
}

void addJobFlags(CLI::App &app, JobFlags &flags) {
  app.add_option("MODEL", flags.model, "A .onnx, .onnxtxt or .weft file")->required();
  CLI::Option *data =
      app.add_option("--data", flags.data, "A folder of input_0.pb, output_0.pb and so on")
          ->type_name("DIR");
  app.add_option("-i,--input", flags.inputs, "An input, from .npy or .pb")
      ->type_name("NAME=FILE")
      ->excludes(data);
  app.add_option("--device", flags.device,
                 "cuda[:N], cpu, emulator[:N] or reference [the best present]")
      ->check(checkDeviceName);
  app.add_option("--seed", flags.seed, "Seeds random inputs and the emulator's order of warps [0]");
  app.add_option("--device-memory", flags.deviceMemory,
                 "Give the emulated card only so much memory")
      ->type_name("512MiB")
      ->check(checkNotEmpty);
  addCompileFlags(app, flags.compile);
}

void addThreads(CLI::App &app, JobFlags &flags) {
  app.add_option("--threads", flags.threads, "The threads of the device cpu [one for each CPU]")
      ->check(CLI::Range(1, 1024));
}

template <typename Command>
std::pair<CLI::App &, Command &> addCommand(CLI::App &weft, const char *name, const char *help) {
  auto command = std::make_shared<Command>();
  return {*weft.add_subcommand(name, help)->callback([command] { command->execute(); }), *command};
}

void addCompile(CLI::App &weft) {
  auto [app, command] = addCommand<CompileCommand>(weft, "compile", "Compile a model to a bundle");
  app.add_option("MODEL", command.model, "A .onnx or .onnxtxt file")->required();
  app.add_option("-o,--output", command.output, "The bundle, or what --emit makes")
      ->type_name("OUT.weft");
  app.add_option("--emit", command.emit,
                 "Stop at a level and print it, or with lib, write libNAME.a and NAME.h")
      ->check(
          CLI::IsMember({"graph", "te", "plan", "cuda", "ptx", "vector", "llvm", "asm", "lib"}));
  app.add_option("--name", command.name, "The prefix of a library's symbols [from -o libNAME.a]")
      ->type_name("NAME");
  app.add_option("--report", command.report, "Write counts as .json, or a page as .html")
      ->type_name("FILE");
  app.add_option("--depfile", command.depfile, "List the files read, as a rule for Make or Ninja")
      ->type_name("FILE");
  addCompileFlags(app, command.flags);
}

void addRun(CLI::App &weft) {
  auto [app, command] = addCommand<RunCommand>(weft, "run", "Run a model, and write its outputs");
  addJobFlags(app, command.flags);
  addThreads(app, command.flags);
  app.add_option("-o,--output", command.output, "The folder for the outputs")
      ->type_name("DIR")
      ->required();
  app.add_option("--stats", command.stats, "Write the emulator's counts")->type_name("FILE.json");
  app.add_option("--runs", command.runs, "Run this often in one context, and keep the last [1]")
      ->check(CLI::Range(1, 1'000'000));
}

void addVerify(CLI::App &weft) {
  auto [app, command] = addCommand<VerifyCommand>(
      weft, "verify", "Compare a model's outputs with expected ones, or with the interpreter's");
  addJobFlags(app, command.flags);
  addThreads(app, command.flags);
  app.add_option("--rtol", command.rtol, "The relative norm of error allowed [by precision]")
      ->check(checkNotNegative);
  app.add_option("--atol", command.atol, "The root-mean-square error allowed on top of that [0]")
      ->check(checkNotNegative);
}

void addBench(CLI::App &weft) {
  auto [app, command] = addCommand<BenchCommand>(weft, "bench", "Time a model");
  addJobFlags(app, command.flags);
  addThreads(app, command.flags);
  app.add_option("--runs", command.runs,
                 "How many runs to time [200 on a GPU, 2 seconds' worth on the CPU, else 3]")
      ->check(CLI::Range(1, 1'000'000));
  app.add_flag("--profile", command.profile, "Also time each kernel");
  app.add_flag("--json", command.json, "Print JSON");
}

void addTune(CLI::App &weft) {
  auto [app, command] = addCommand<TuneCommand>(
      weft, "tune", "Time schedules and joins on the card, and record them for --tuning");
  addJobFlags(app, command.flags);
  CLI::Option *model = app.get_option("MODEL")->required(false);
  model->description("A .onnx or .onnxtxt file");
  app.add_option("-o,--output", command.output,
                 "The record to add to [the model's name.tuning.json]")
      ->type_name("FILE.json");
  app.add_option("--seconds", command.seconds, "Stop after this long [300]")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--candidates", command.candidates, "Schedules to try for each stage [9]")
      ->check(CLI::Range(1, 10'000));
  app.add_option("--merge", command.merged, "Tune nothing, and add these records to the output")
      ->type_name("FILE.json")
      ->excludes(model)
      ->needs("--output");
}

void addPolicy(CLI::App &weft) {
  auto [app, command] = addCommand<PolicyCommand>(
      weft, "policy", "Solve for the batching policy with the least latency and power");
  CLI::Option *bundle = app.add_option("BUNDLE", command.bundle, "A .weft file to measure");
  auto addLine = [&](const char *name, auto &values, const char *form, const char *help) {
    return app.add_option(name, values, help)
        ->type_name(form)
        ->delimiter(',')
        ->expected(2)
        ->allow_extra_args(false)
        ->check(checkNotNegative);
  };
  addLine("--latency", command.latency, "A,T0", "A batch of n takes A n + T0 ms")->excludes(bundle);
  addLine("--energy", command.energy, "B,E0", "It uses B n + E0 mJ [from NVML, for a bundle]");
  app.add_option("--max-batch", command.maxBatch, "The largest batch [the bundle's]")
      ->check(CLI::Range(1, serving::kLargestSolvedBatch));
  app.add_option("--load", command.load, "The rate of arrivals over the capacity [0.5]")
      ->check(checkNotNegative);
  app.add_option("--power-weight", command.powerWeight,
                 "The ms of latency that a watt is worth [0]")
      ->check(checkNotNegative);
  app.add_option("--device", command.device, "cuda[:N] or cpu [the best present]")->needs(bundle);
  app.add_option("--threads", command.threads, "The threads of the device cpu [one for each CPU]")
      ->check(CLI::Range(1, 1024))
      ->needs(bundle);
  app.add_option("-o,--output", command.output, "Write the policy, for weft-serve")
      ->type_name("policy.json");
  app.add_option("--plot", command.plot, "Draw latency against power, beside the other policies")
      ->type_name("FILE.svg");
  app.add_flag("--json", command.json, "Print JSON");
}

void addInspect(CLI::App &weft) {
  auto [app, command] = addCommand<InspectCommand>(weft, "inspect", "Describe a model or a bundle");
  app.add_option("MODEL", command.model, "A .onnx, .onnxtxt or .weft file")->required();
  app.add_flag("--json", command.json, "Print JSON");
}

void addOperators(CLI::App &weft) {
  weft.add_subcommand("operators", "List the supported ONNX operators, as Markdown")->callback([] {
    llvm::outs() << describeOperators();
  });
}

int report(int status, const std::string &message) {
  llvm::outs().flush();
  llvm::errs() << "error: " << message << '\n';
  return status;
}

} // namespace

int runCommandLine(int argc, const char *const *argv) {
  CLI::App weft("Compiles ONNX models to fused kernels for GPUs and CPUs, and runs them.", "weft");
  weft.set_version_flag("--version", std::string("weft ") + weft_version());
  weft.require_subcommand(0, 1);
  for (auto add :
       {addCompile, addRun, addVerify, addBench, addTune, addPolicy, addInspect, addOperators})
    add(weft);

  auto misused = [&](const std::string &message) {
    std::string command =
        weft.get_subcommands().empty() ? "" : weft.get_subcommands()[0]->get_name() + " ";
    return report(kMisused, message + "\nSee `weft " + command + "--help`.");
  };
  try {
    weft.parse(argc, argv);
    return weft.get_subcommands().empty() ? misused("a command is required") : 0;
  } catch (const CLI::Success &help) {
    return weft.exit(help);
  } catch (const CLI::ParseError &error) {
    return misused(error.what());
  } catch (const UsageError &error) {
    return misused(error.what());
  } catch (const Refusal &error) {
    return report(kRefused, error.what());
  }
}

} // namespace weft
