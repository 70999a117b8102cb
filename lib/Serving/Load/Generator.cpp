#include "lib/Serving/Load/Generator.h"

#include "lib/Serving/Support/Clock.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>

namespace weft::serving {
namespace {

namespace asio = boost::asio;

class Run {
public:
  Run(asio::io_context &context, Client &client, double durationMs, double patienceMs)
      : context(context), client(client), durationMs(durationMs) {
    seen.elapsedMs = durationMs;
    patience.expires_at(toTimePoint(startMs + durationMs + patienceMs));
    patience.async_wait([&client](boost::system::error_code cancelled) {
      if (!cancelled)
        client.abandon();
    });
  }

  Observations follow(std::span<const double> scheduleMs) {
    schedule = scheduleMs;
    sendWhatIsDue();
    return finish();
  }

  Observations keepBusy(int concurrency) {
    isClosedLoop = true;
    for (int user = 0; user < concurrency; ++user)
      send(startMs);
    return finish();
  }

private:
  void sendWhatIsDue() {
    for (double nowMs = getNowMs(); !schedule.empty() && startMs + schedule[0] <= nowMs;) {
      send(startMs + schedule[0]);
      schedule = schedule.subspan(1);
    }
    if (schedule.empty())
      return stopIfDone();
    pace.expires_at(toTimePoint(startMs + schedule[0]));
    pace.async_wait([this](boost::system::error_code) { sendWhatIsDue(); });
  }

  void send(double dueMs) {
    ++seen.sent;
    ++open;
    client.send([this, dueMs](const Outcome &outcome) {
      --open;
      record(dueMs, outcome);
      if (isClosedLoop && outcome.endMs < startMs + durationMs)
        send(getNowMs());
      stopIfDone();
    });
  }

  void record(double dueMs, const Outcome &outcome) {
    constexpr size_t kMostMessages = 8;
    seen.elapsedMs = std::max(seen.elapsedMs, outcome.endMs - startMs);
    if (outcome.kind == Outcome::Kind::Succeeded)
      return seen.succeededMs.push_back(outcome.endMs - dueMs);
    if (outcome.kind == Outcome::Kind::Refused)
      seen.refusedMs.push_back(outcome.endMs - dueMs);
    else
      seen.failedAtMs.push_back(dueMs - startMs);
    if (seen.messages.size() < kMostMessages || seen.messages.contains(outcome.message))
      ++seen.messages[outcome.message];
  }

  void stopIfDone() {
    if (open > 0 || !schedule.empty())
      return;
    patience.cancel();
    running.reset();
  }

  Observations finish() {
    context.restart();
    context.run();
    for (std::vector<double> *times : {&seen.succeededMs, &seen.refusedMs, &seen.failedAtMs})
      std::ranges::sort(*times);
    return std::move(seen);
  }

  asio::io_context &context;
  Client &client;
  double startMs = getNowMs(), durationMs;
  asio::executor_work_guard<asio::io_context::executor_type> running{context.get_executor()};
  asio::steady_timer pace{context}, patience{context};
  std::span<const double> schedule;
  bool isClosedLoop = false;
  size_t open = 0;
  Observations seen;
};

} // namespace

Observations runOpenLoop(asio::io_context &context, Client &client,
                         std::span<const double> scheduleMs, double durationMs, double patienceMs) {
  return Run(context, client, durationMs, patienceMs).follow(scheduleMs);
}

Observations runClosedLoop(asio::io_context &context, Client &client, int concurrency,
                           double durationMs, double patienceMs) {
  return Run(context, client, durationMs, patienceMs).keepBusy(concurrency);
}

} // namespace weft::serving
