// `weft-serve`: its flags, and its life from listening to draining.

#include "lib/Serving/Protocol/GrpcServer.h"
#include "lib/Serving/Protocol/HttpRoutes.h"
#include "lib/Serving/Protocol/Metrics.h"
#include "lib/Serving/Support/Command.h"
#include "weft/Serving/CommandLine.h"

#include <csignal>
#include <future>

namespace weft::serving {
namespace {

struct Flags {
  std::string repository, compiler, host = "127.0.0.1";
  std::vector<std::string> devices;
  std::vector<double> simulatedLatency;
  uint16_t httpPort = 8000, grpcPort = 8001, metricsPort = 8002;
  size_t threads = 0, mostRequestBytes = 64 << 20, memoryBytes = size_t{2} << 30;
  double transferSeconds = 30, drainDelaySeconds = 0, drainSeconds = 30;
  bool allowsControl = false, isStrict = false;
  Config defaults;
};

void addFlags(CLI::App &app, Flags &flags) {
  app.add_option("--model-repository", flags.repository, "A folder of NAME/VERSION/model.weft")
      ->type_name("DIR")
      ->required();
  app.add_option("--device", flags.devices,
                 "Any of cuda[:N], cpu, emulator[:N] and simulated[:N] [every GPU, or else cpu]")
      ->type_name("LIST")
      ->delimiter(',');
  app.add_option("--threads", flags.threads, "A model's threads on the CPU [one for each CPU]")
      ->check(CLI::Range(1, 1024));
  app.add_option("--simulated-latency", flags.simulatedLatency,
                 "A batch of n on a simulated device takes A n + T0 ms")
      ->type_name("A,T0")
      ->delimiter(',')
      ->expected(2)
      ->check(isBetween(0, 1e6));
  app.add_option("--compiler", flags.compiler,
                 "Compiles ONNX models [the weft beside this program]")
      ->type_name("FILE");
  app.add_flag("--strict", flags.isStrict,
               "Exit at the start if a model fails to load, or there is none");

  CLI::App &network = *app.add_option_group("Network");
  network.add_option("--host", flags.host, "The address to listen on [127.0.0.1]")
      ->check([](const std::string &host) { return host.empty() ? "the value is empty" : ""; });
  network.add_option("--http-port", flags.httpPort, "0 takes any free port [8000]");
  network.add_option("--grpc-port", flags.grpcPort, "[8001]");
  network.add_option("--metrics-port", flags.metricsPort, "[8002]");
  network.add_flag("--allow-model-control", flags.allowsControl,
                   "Let clients load and unload the repository's models");

  Config &config = flags.defaults;
  CLI::App &batching = *app.add_option_group("Batching, unless a config.pbtxt says otherwise");
  batching.add_option("--policy", config.policy, "When to start a batch [smdp]")
      ->check(CLI::IsMember(std::vector<std::string>(kPolicyNames, std::end(kPolicyNames))));
  batching
      .add_option("--max-delay-ms", config.maxDelayMs,
                  "The longest that a policy holds a request back, or inf [by policy]")
      ->check(isBetween(0, kNever));
  batching
      .add_option("--power-weight", config.powerWeight,
                  "The ms of mean latency that smdp gives to save a watt [0]")
      ->check(isBetween(0, 1e9));
  batching
      .add_option("--max-queue", config.mostQueued, "The requests that may wait for a model [1024]")
      ->check(CLI::Range(1, 1'000'000));
  batching
      .add_option("--queue-timeout-ms", config.queueTimeoutMs,
                  "Fail a request that has waited so long [inf]")
      ->check(isBetween(1e-3, kNever));

  CLI::App &limits = *app.add_option_group("Limits");
  auto addSize = [&](const char *name, size_t &bytes, size_t most, const char *help) {
    limits.add_option(name, bytes, help)
        ->type_name("SIZE")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
        ->check(isBetween(1024, most));
  };
  addSize("--max-request-size", flags.mostRequestBytes, INT32_MAX, "Of one request [64MiB]");
  addSize("--request-memory", flags.memoryBytes, size_t{1} << 50, "Of all requests at once [2GiB]");
  auto addSeconds = [&](const char *name, double &seconds, double least, const char *help) {
    limits.add_option(name, seconds, help)->type_name("SECONDS")->check(isBetween(least, 1e6));
  };
  addSeconds("--transfer-timeout", flags.transferSeconds, 0.1,
             "For an HTTP request to arrive, a reply to leave, or a gRPC ping's answer [30]");
  addSeconds("--drain-delay", flags.drainDelaySeconds, 0,
             "After SIGTERM, go on accepting so long while not ready [0]");
  addSeconds("--drain-timeout", flags.drainSeconds, 0.5, "Then wait so long for requests [30]");
}

std::vector<Device> findDevices(const Flags &flags) {
  if (flags.devices.empty())
    return Device::findDefaults();
  std::optional<Device::SimulatedLatency> latency;
  if (!flags.simulatedLatency.empty())
    latency = {flags.simulatedLatency[0], flags.simulatedLatency[1]};
  std::vector<Device> devices(flags.devices.size());
  std::ranges::transform(flags.devices, devices.begin(),
                         [&](const std::string &name) { return Device::find(name, latency); });
  return devices;
}

/// For when threads are still at work, so that nothing can be destroyed.
[[noreturn]] void exitAtOnce(int status) { std::_Exit(status); }

class Server {
public:
  explicit Server(const Flags &flags)
      : flags(flags), site(findDevices(flags)), budget(flags.memoryBytes),
        repository(flags.repository, flags.defaults, site),
        service(repository, site, budget, flags.allowsControl),
        http(listenOn(flags.httpPort), countHttpThreads(), budget,
             std::bind_front(routeInference, std::ref(service))),
        metrics(listenOn(flags.metricsPort), 1, budget,
                std::bind_front(routeMetrics, std::cref(service))),
        grpc(listenOn(flags.grpcPort), flags.memoryBytes, service) {
    site.threads = flags.threads;
    site.compiler = flags.compiler.empty()
                        ? std::filesystem::read_symlink("/proc/self/exe").replace_filename("weft")
                        : std::filesystem::absolute(flags.compiler);
  }

  int run(const sigset_t &signals) {
    for (const Device &device : site.devices)
      say("device: {} ({})", device.name, device.info.card);
    say("listening: HTTP on {}, gRPC on {}, metrics on {}", http.getAddress(), grpc.getAddress(),
        metrics.getAddress());
    service.scan([this](size_t failures) { return checkFirstScan(failures); });
    for (int signal = 0; signal != SIGTERM && signal != SIGINT;) {
      constexpr timespec kHealthPeriod{.tv_nsec = 100'000'000};
      signal = sigtimedwait(&signals, nullptr, &kHealthPeriod);
      grpc.sweep();
      if (signal == SIGHUP)
        service.scan([this](size_t) {
          say("scanned {}", flags.repository);
          return !hasFailed;
        });
    }
    // A second signal ends the process at once.
    sigset_t stops = signals;
    sigdelset(&stops, SIGHUP);
    pthread_sigmask(SIG_UNBLOCK, &stops, nullptr);
    drain();
    return hasFailed;
  }

private:
  Listener listenOn(uint16_t port) const {
    return {flags.host, port, flags.mostRequestBytes, 1e3 * flags.transferSeconds};
  }

  static size_t countHttpThreads() {
    return std::clamp<size_t>(Device::find("cpu").info.multiprocessors / 2, 1, 8);
  }

  bool checkFirstScan(size_t failures) {
    bool isUseless = repository.list().empty() && !flags.allowsControl;
    if (failures == 0 && repository.list().empty())
      say("warning: {} holds no model; one belongs in NAME/1/model.onnx or model.weft",
          flags.repository);
    hasFailed =
        flags.isStrict ? failures > 0 || repository.list().empty() : failures > 0 && isUseless;
    if (hasFailed) {
      say("error: stopping, since {}",
          repository.list().empty() ? "no model is loaded" : "--strict needs every model");
      kill(getpid(), SIGTERM);
    }
    return !hasFailed;
  }

  void drain() {
    say("draining");
    service.beginDraining();
    grpc.sweep();
    if (!hasFailed)
      std::this_thread::sleep_for(toDuration(1e3 * flags.drainDelaySeconds));
    double deadlineMs = getNowMs() + 1e3 * flags.drainSeconds;
    http.beginDraining();
    std::future<void> calls = std::async(std::launch::async, [this] { grpc.drain(); });
    if (!http.waitUntilDrained(deadlineMs) ||
        calls.wait_until(toTimePoint(deadlineMs)) != std::future_status::ready) {
      say("error: some requests were not over after {:g} s, and are dropped", flags.drainSeconds);
      exitAtOnce(1);
    }
    if (!service.close())
      exitAtOnce(hasFailed);
  }

  const Flags &flags;
  std::atomic<bool> hasFailed = false;
  Site site;
  MemoryBudget budget;
  Repository repository;
  Service service;
  HttpServer http, metrics;
  GrpcServer grpc;
};

} // namespace

int runServer(int argc, const char *const *argv) {
  CLI::App app("Serves compiled models over the Open Inference Protocol.", "weft-serve");
  Flags flags;
  addFlags(app, flags);
  return runCommand(app, argc, argv, [&] {
    // Before there are threads, so that they all inherit it.
    sigset_t signals;
    sigemptyset(&signals);
    for (int signal : {SIGTERM, SIGINT, SIGHUP})
      sigaddset(&signals, signal);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
    return Server(flags).run(signals);
  });
}

} // namespace weft::serving
