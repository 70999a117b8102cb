// `weft-load`: its flags, and the runs that they ask for.

#include "lib/Serving/Load/Report.h"
#include "lib/Serving/Load/Schedule.h"
#include "lib/Serving/Support/Command.h"
#include "lib/Serving/Support/Failure.h"
#include "weft/Serving/CommandLine.h"

#include <boost/asio/io_context.hpp>

#include <charconv>
#include <fstream>
#include <ranges>

namespace weft::serving {
namespace {

struct Flags {
  std::string model, protocol = "http", address, metrics, trace, plot;
  std::vector<std::string> shapes;
  std::vector<double> rates;
  std::vector<int> concurrencies;
  int burst = 1;
  size_t connections = 4096;
  double seconds = 10, warmUpSeconds = 1, patienceSeconds = 30;
  uint64_t seed = 0;
  bool json = false;
};

void addFlags(CLI::App &app, Flags &flags) {
  app.add_option("MODEL", flags.model, "Its name on the server")->required();
  app.add_option("--protocol", flags.protocol, "[http]")->check(CLI::IsMember({"http", "grpc"}));
  app.add_option("--address", flags.address, "[127.0.0.1:8000, or 8001 for gRPC]")
      ->type_name("HOST:PORT");
  app.add_option("--metrics", flags.metrics, "The server's metrics, for its GPUs' energy")
      ->type_name("HOST:PORT");
  app.add_option("--shape", flags.shapes, "An input's shape [1 for each open size]")
      ->type_name("NAME=1x384")
      ->allow_extra_args(false);

  CLI::App &arrivals = *app.add_option_group("Arrivals")->require_option(1);
  auto addLevels = [&](const char *name, auto &levels, double least, const char *help) {
    return arrivals.add_option(name, levels, help)
        ->type_name("LIST")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(isBetween(least, 1e6));
  };
  CLI::Option *rate = addLevels("--rate", flags.rates, 1e-3, "Poisson, at each of these a second");
  addLevels("--concurrency", flags.concurrencies, 1, "A closed loop, with each of these at once");
  arrivals.add_option("--trace", flags.trace, "At the times in a file, in seconds")
      ->type_name("FILE");
  app.add_option("--burst", flags.burst, "The requests that arrive together [1]")
      ->check(CLI::Range(1, 100'000))
      ->needs(rate);

  app.add_option("--seconds", flags.seconds, "Of each run [10]")->check(isBetween(1e-3, 1e6));
  app.add_option("--warm-up", flags.warmUpSeconds, "Seconds before each, but for a trace [1]")
      ->check(isBetween(0, 1e6));
  app.add_option("--patience", flags.patienceSeconds, "Seconds to wait for the last replies [30]")
      ->check(isBetween(1e-3, 1e6));
  app.add_option("--connections", flags.connections, "The most to open, over HTTP [4096]")
      ->check(CLI::Range(1, 1'000'000));
  app.add_option("--seed", flags.seed, "Seeds the arrivals [0]");
  app.add_flag("--json", flags.json, "Print JSON");
  app.add_option("--plot", flags.plot, "Draw latency against throughput")->type_name("FILE.svg");
}

std::vector<Tensor> drawInputs(const inference::ModelDescription &model, const Flags &flags) {
  std::map<std::string, Extents> shapes;
  for (std::string_view argument : flags.shapes) {
    size_t equals = argument.rfind('=');
    Extents &shape = shapes[std::string(argument.substr(0, equals))];
    for (auto digits : std::views::split(argument.substr(equals + 1), 'x'))
      if (equals == std::string_view::npos ||
          std::from_chars(digits.begin(), digits.end(), shape.emplace_back(-1)).ptr != digits.end())
        throw CLI::ValidationError("--shape", std::format("{} is not NAME=1x384", argument));
  }
  std::vector<Tensor> inputs;
  for (const auto &port : model.inputs()) {
    Extents shape(port.shape().begin(), port.shape().end());
    std::ranges::replace(shape, -1, 1);
    if (auto given = shapes.extract(port.name()))
      shape = given.mapped();
    inputs.push_back(drawTensor(port.name(), parseDatatype(port.datatype(), port.name()), shape));
  }
  if (!shapes.empty())
    fail("the model has no input '{}'; it has '{}'", shapes.begin()->first,
         join(inputs, "', '", &Tensor::name));
  return inputs;
}

Reading readServer(Client &client, const Flags &flags) {
  Reading reading;
  try {
    reading.statistics = client.readStatistics();
  } catch (const Failure &failure) {
    say("warning: no statistics: {}", failure.what());
  }
  std::istringstream lines(flags.metrics.empty() ? "" : fetchHttp(flags.metrics, "/metrics"));
  for (std::string line; std::getline(lines, line);)
    if (line.starts_with("nv_energy_consumption{"))
      reading.energyJ = reading.energyJ.value_or(0) + std::stod(line.substr(line.rfind('}') + 1));
  return reading;
}

Report measure(const Flags &flags) {
  std::vector<double> trace = flags.trace.empty() ? std::vector<double>() : readTrace(flags.trace);
  if (!trace.empty())
    say("replaying {} requests over {:g} s", trace.size(), trace.back() / 1e3);
  bool isHttp = flags.protocol == "http";
  std::string address = !flags.address.empty() ? flags.address
                        : isHttp               ? "127.0.0.1:8000"
                                               : "127.0.0.1:8001";
  boost::asio::io_context context(/*concurrency_hint=*/1);
  std::unique_ptr<Client> client =
      isHttp ? connectHttp(context, address, flags.model, flags.connections)
             : connectGrpc(context, address, flags.model);
  client->setInputs(drawInputs(client->describeModel(), flags));

  Report report{flags.model, flags.protocol};
  double patienceMs = 1e3 * flags.patienceSeconds;
  auto add = [&](const char *arrivals, double level, const auto &run) {
    if (flags.warmUpSeconds > 0 && trace.empty())
      run(flags.warmUpSeconds);
    Reading before = readServer(*client, flags);
    Observations seen = run(flags.seconds);
    report.runs.push_back({arrivals, level, std::move(seen), before, readServer(*client, flags)});
  };
  for (double rate : flags.rates)
    add(flags.burst > 1 ? "bursts" : "poisson", rate, [&](double seconds) {
      return runOpenLoop(context, *client, drawPoisson(rate, flags.burst, seconds, flags.seed),
                         1e3 * seconds, patienceMs);
    });
  for (int concurrency : flags.concurrencies)
    add("closed-loop", concurrency, [&](double seconds) {
      return runClosedLoop(context, *client, concurrency, 1e3 * seconds, patienceMs);
    });
  if (!trace.empty())
    add("trace", 1e3 * (trace.size() - 1) / trace.back(),
        [&](double) { return runOpenLoop(context, *client, trace, trace.back(), patienceMs); });
  return report;
}

} // namespace

int runLoadGenerator(int argc, const char *const *argv) {
  CLI::App app("Measures a model on a server of the Open Inference Protocol.", "weft-load");
  Flags flags;
  addFlags(app, flags);
  return runCommand(app, argc, argv, [&] {
    if (!flags.plot.empty() && !flags.plot.ends_with(".svg"))
      throw CLI::ValidationError("--plot", "the file's name must end in .svg");
    Report report = measure(flags);
    std::fputs((flags.json ? report.toJson() : report.toText()).c_str(), stdout);
    if (!flags.plot.empty() && !(std::ofstream(flags.plot) << report.toSvg()).flush())
      fail("cannot write {}: {}", flags.plot, std::generic_category().message(errno));
    return std::ranges::any_of(report.runs,
                               [](const Measurement &run) { return !run.seen.failedAtMs.empty(); });
  });
}

} // namespace weft::serving
