// The runners here do nothing, and stop at gates that the test opens. So no test is timed.

#include "lib/Serving/Engine/Scheduler.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>
#include <set>

namespace weft::serving {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SchedulerTest : public testing::Test {
protected:
  /// Each step logs an event such as "0 compute a b", after the device and its requests' ids.
  class FakeRunner final : public Runner {
  public:
    FakeRunner(SchedulerTest &test, size_t device) : test(test), device(device) {}

    void copyIn(Batch batch) override { step("in", batch); }
    void copyOut(Batch batch) override { step("out", batch); }
    void compute(Batch batch) override {
      step("compute", batch);
      test.onCompute();
      for (const Request *request : batch)
        if (request->id.starts_with("bad"))
          fail("rejected");
    }

  private:
    void step(std::string_view name, Batch batch) {
      std::string gate = std::format("{} {}", device, name), event = gate;
      for (const Request *request : batch)
        event += " " + request->id;
      std::unique_lock lock(test.mutex);
      test.events.push_back(event);
      test.changed.notify_all();
      test.changed.wait(lock, [&] { return !test.shut.contains(gate); });
      if (test.broken.contains(gate))
        throw DeviceFailure("on fire");
    }

    SchedulerTest &test;
    size_t device;
  };

  struct Options {
    std::vector<size_t> devices = {0};
    int concurrency = 1, runners = 1;
    size_t mostQueued = 100'000;
  };

  Scheduler::Tenant &deploy(const Policy &policy, const Options &options) {
    Deployment deployment{{policy, policy}, {}, options.mostQueued, &statistics};
    for (size_t device : options.devices) {
      deployment.placements.push_back({device, options.concurrency});
      for (int runner = 0; runner < options.runners; ++runner)
        deployment.placements.back().runners.push_back(std::make_unique<FakeRunner>(*this, device));
    }
    return scheduler.deploy(std::move(deployment));
  }

  Request &submit(Scheduler::Tenant &tenant, Request given) {
    Request &request = requests.emplace_back(std::move(given));
    request.onDone = [this, &request] { change([&] { done.push_back(request.id); }); };
    scheduler.submit(tenant, request);
    return request;
  }
  void submitEach(Scheduler::Tenant &tenant, std::initializer_list<const char *> ids) {
    for (const char *id : ids)
      submit(tenant, {.id = id});
  }

  void change(const auto &action) {
    std::scoped_lock lock(mutex);
    action();
    changed.notify_all();
  }
  void close(const std::string &gate) {
    change([&] { shut.insert(gate); });
  }
  void openAll() {
    change([&] { shut.clear(); });
  }

  void await(const auto &condition) {
    std::unique_lock lock(mutex);
    if (changed.wait_for(lock, std::chrono::minutes(1), condition))
      return;
    ADD_FAILURE() << "stuck after " << testing::PrintToString(events);
    std::abort();
  }
  void awaitEvent(const std::string &event) {
    await([&] { return std::ranges::count(events, event) > 0; });
  }
  void awaitDone(size_t count) {
    await([&] { return done.size() >= count; });
  }

  std::vector<std::string> getComputes() {
    std::scoped_lock lock(mutex);
    std::vector<std::string> computes = events;
    std::erase_if(computes, [](const std::string &event) { return event[2] != 'c'; });
    return computes;
  }

  std::function<void()> onCompute = [] {};
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::string> events, done;
  std::set<std::string> shut, broken;
  std::deque<Request> requests;
  Statistics statistics;
  Scheduler scheduler{{"0", "1", "2"}};
};

TEST_F(SchedulerTest, BatchesWhatArrivesWhileTheDeviceIsBusyByBucket) {
  Scheduler::Tenant &model = deploy(Policy::greedy(4), {.runners = 2});
  close("0 compute");
  submitEach(model, {"a", "b"});
  submit(model, {.id = "long", .bucket = 1});
  submitEach(model, {"c"});
  openAll();
  awaitDone(4);
  EXPECT_THAT(getComputes(), ElementsAre("0 compute a", "0 compute b c", "0 compute long"));
}

TEST_F(SchedulerTest, CopiesAFullBatchInWhileTheDeviceComputes) {
  Scheduler::Tenant &model = deploy(Policy::greedy(2), {.runners = 2});
  close("0 compute");
  submitEach(model, {"a"});
  awaitEvent("0 compute a");
  submitEach(model, {"b", "c"});
  awaitEvent("0 in b c");
  EXPECT_THAT(getComputes(), ElementsAre("0 compute a"));
  openAll();
  awaitDone(3);
}

TEST_F(SchedulerTest, ComputesWhileTheLastBatchIsCopiedOut) {
  Scheduler::Tenant &model = deploy(Policy::greedy(4), {.runners = 2});
  close("0 out");
  submitEach(model, {"a", "b"});
  awaitEvent("0 compute b");
  change([&] { EXPECT_THAT(done, ElementsAre()); });
  openAll();
  awaitDone(2);
}

TEST_F(SchedulerTest, RoutesToTheDeviceThatAnotherModelLeavesFree) {
  Scheduler::Tenant &first = deploy(Policy::greedy(1), {.devices = {0}});
  Scheduler::Tenant &second = deploy(Policy::greedy(1), {.devices = {0, 1}});
  close("0 compute");
  submitEach(first, {"a"});
  submitEach(second, {"b"});
  awaitEvent("1 compute b");
  openAll();
  awaitDone(2);
}

TEST_F(SchedulerTest, RunsAModelsInstancesAtOnce) {
  Scheduler::Tenant &model = deploy(Policy::greedy(4), {.concurrency = 2, .runners = 2});
  close("0 compute");
  submitEach(model, {"a", "b"});
  awaitEvent("0 compute a");
  awaitEvent("0 compute b");
  openAll();
  awaitDone(2);
}

TEST_F(SchedulerTest, LetsNoModelStarveAnother) {
  Scheduler::Tenant &busy = deploy(Policy::greedy(1), {.concurrency = 2, .runners = 3});
  Scheduler::Tenant &quiet = deploy(Policy::greedy(4), {});
  std::atomic<int> overtaken = 0;
  onCompute = [&] { overtaken += scheduler.getStatus(quiet).queued; };
  close("0 compute");
  for (int count = 0; count < 50; ++count)
    submitEach(busy, {"flood"});
  submitEach(quiet, {"lone"});
  openAll();
  awaitDone(51);
  // By the three that were on the device, and one turn.
  EXPECT_LE(overtaken, 4);
}

TEST_F(SchedulerTest, StartsALoneRequestAtItsMaximumDelay) {
  Request &request = submit(deploy(Policy::fixed(4, 5), {}), {.id = "a"});
  awaitDone(1);
  EXPECT_GE(request.spentMs[kQueue], 5);
}

TEST_F(SchedulerTest, StopsWaitingWhenHurriedOrWhenTheQueueIsFull) {
  Scheduler::Tenant &model = deploy(Policy::fixed(4, kNever), {.mostQueued = 2});
  submitEach(model, {"a", "b"});
  awaitDone(2);
  submitEach(model, {"c"});
  EXPECT_EQ(scheduler.getStatus(model).queued, 1u);
  scheduler.hurry(model);
  awaitDone(3);
}

TEST_F(SchedulerTest, RefusesBeyondTheQueuesBound) {
  Scheduler::Tenant &model = deploy(Policy::greedy(4), {.mostQueued = 2});
  close("0 compute");
  submitEach(model, {"a", "b", "c"});
  EXPECT_THAT([&] { submitEach(model, {"d"}); }, ThrowsMessage<Failure>(HasSubstr("is full")));
  openAll();
  awaitDone(3);
}

TEST_F(SchedulerTest, FailsOnlyTheRequestWhoseDeadlinePasses) {
  Scheduler::Tenant &model = deploy(Policy::greedy(4), {});
  close("0 compute");
  submitEach(model, {"a", "b"});
  Request &late = submit(model, {.id = "late", .deadlineMs = getNowMs() + 2});
  awaitDone(1);
  EXPECT_EQ(late.failure->cause, Cause::TimedOut);
  openAll();
  awaitDone(3);
  EXPECT_THAT(getComputes(), ElementsAre("0 compute a", "0 compute b"));
}

TEST_F(SchedulerTest, FindsTheRejectedRequestByHalving) {
  submitEach(deploy(Policy::fixed(4, kNever), {}), {"a", "b", "bad", "d"});
  awaitDone(4);
  EXPECT_THAT(getComputes(), ElementsAre("0 compute a b bad d", "0 compute a b", "0 compute bad d",
                                         "0 compute bad", "0 compute d"));
  for (const Request &request : requests)
    EXPECT_EQ(request.failure.has_value(), request.id == "bad");
}

class DeviceFailureTest : public SchedulerTest, public testing::WithParamInterface<const char *> {};
INSTANTIATE_TEST_SUITE_P(AtEachStep, DeviceFailureTest, testing::Values("in", "compute", "out"));

TEST_P(DeviceFailureTest, MovesTheWorkToAnotherDevice) {
  broken = {std::format("0 {}", GetParam())};
  Scheduler::Tenant &model = deploy(Policy::fixed(2, kNever), {.devices = {0, 1}});
  submitEach(model, {"a", "b"});
  awaitEvent("1 compute a b");
  awaitDone(2);
  EXPECT_FALSE(requests[0].failure || requests[1].failure);
  EXPECT_EQ(scheduler.getStatus(model).healthyDevices, 1);
}

TEST_P(DeviceFailureTest, FailsEveryModelThatHasNoOtherDevice) {
  broken = {std::format("0 {}", GetParam())};
  Scheduler::Tenant &bystander = deploy(Policy::fixed(2, kNever), {});
  submitEach(bystander, {"waiting"});
  submitEach(deploy(Policy::greedy(2), {}), {"a"});
  awaitDone(2);
  for (const Request &request : requests)
    EXPECT_EQ(request.failure->cause, Cause::Unavailable);
  EXPECT_THAT([&] { submitEach(bystander, {"b"}); }, ThrowsMessage<Failure>(HasSubstr("failed")));
}

TEST_F(SchedulerTest, AnswersEveryRequestOnceAsDevicesFail) {
  constexpr size_t kCount = 5000;
  std::mt19937 random(1);
  std::array models = {&deploy(Policy::greedy(8), {{0, 1, 2}, 1, 2}),
                       &deploy(Policy::timeout(8, 0.1), {{1, 2}, 2, 3})};
  for (size_t index = 0; index < kCount; ++index) {
    if (index % 2000 == 1000)
      change([&] { broken.insert(std::format("{} compute", index / 2000)); });
    submit(*models[random() % 2], {.id = std::format("{}{}", random() % 20 ? "" : "bad", index),
                                   .bucket = random() % 2,
                                   .rows = static_cast<int>(1 + random() % 8)});
  }
  awaitDone(kCount);
  change([&] { EXPECT_EQ(std::set(done.begin(), done.end()).size(), kCount); });
  for (const Request &request : requests)
    EXPECT_EQ(request.failure.has_value(), request.id.starts_with("bad")) << request.id;
}

} // namespace
} // namespace weft::serving
