#include "lib/Serving/Engine/Scheduler.h"

#include "lib/Serving/Batching/Batcher.h"
#include "lib/Serving/Support/Text.h"

#include <cassert>
#include <ranges>

namespace weft::serving {

struct Scheduler::DeviceState : DeviceStatus {
  /// The batches that were sent here and have not finished computing, and those that have begun.
  int admitted = 0, computing = 0;
  /// Batches compute in the order in which they became ready.
  uint64_t turnsGiven = 0, turnsBegun = 0;
  std::condition_variable turnChanged;
  /// During `dispatch`, a queue earlier in line is waiting for this device.
  bool isClaimed = false;
};

struct Scheduler::Queue {
  Tenant &tenant;
  Batcher<Request *> batcher;
};

struct Scheduler::Tenant {
  int countHealthyDevices() const {
    return static_cast<int>(std::ranges::count(devices, false, &DeviceState::hasFailed));
  }

  Deployment deployment;
  std::vector<DeviceState *> devices;
  std::vector<Queue> queues;
  std::list<Worker> workers;
  size_t queued = 0;
  double earliestDeadlineMs = kNever;
  bool isHurried = false;
};

//===- Workers --------------------------------------------------------------------------------===//

/// A thread that takes batches through one runner.
class Scheduler::Worker {
public:
  Worker(Scheduler &scheduler, Tenant &tenant, DeviceState &device, int concurrency, Runner &runner)
      : device(device), concurrency(concurrency), scheduler(scheduler), tenant(tenant),
        runner(runner), thread([this] { work(); }) {}

  ~Worker() {
    {
      std::scoped_lock lock(scheduler.mutex);
      isStopping = true;
    }
    assigned.notify_one();
    thread.join();
  }

  // These two need the lock.
  bool isIdle() const { return batch.empty(); }
  void start(Queue &queue, int rows) {
    queue.batcher.take(rows, batch);
    tenant.queued -= batch.size();
    ++device.admitted;
    isAdmitted = true;
    assigned.notify_one();
  }

  DeviceState &device;
  const int concurrency;

private:
  void work() {
    std::unique_lock lock(scheduler.mutex);
    std::vector<Request *> done;
    while (assigned.wait(lock, [&] { return !isIdle() || isStopping; }), !isIdle()) {
      lock.unlock();
      settled = 0;
      std::optional<std::string> fault;
      try {
        run(batch);
      } catch (const DeviceFailure &failure) {
        fault = failure.what();
      }

      lock.lock();
      if (fault) {
        scheduler.failDevice(device, *fault);
        scheduler.putBack(tenant, Batch(batch).subspan(settled));
      }
      done.assign(batch.begin(), batch.begin() + settled);
      batch.clear();
      leaveDevice();
      lock.unlock();
      for (Request *request : done)
        std::exchange(request->onDone, {})();
      lock.lock();
    }
  }

  /// A kernel does not say whose row it rejected, so a part that fails is halved until the culprits
  /// are alone. One among n costs the others about 2 log n runs.
  void run(Batch part) {
    try {
      attempt(part);
    } catch (const DeviceFailure &) {
      throw;
    } catch (const std::exception &error) {
      if (part.size() > 1) {
        run(part.first(part.size() / 2));
        run(part.subspan(part.size() / 2));
        return;
      }
      part[0]->failure = Failure::from(error);
    }
    settled += part.size();
  }

  void attempt(Batch part) {
    PartTimes spentMs{};
    auto time = [&](Part step, void (Runner::*function)(Batch)) {
      double startMs = getNowMs();
      (runner.*function)(part);
      spentMs[step] = getNowMs() - startMs;
    };
    time(kCopyIn, &Runner::copyIn);
    double turnMs = beginTurn();
    try {
      time(kCompute, &Runner::compute);
    } catch (...) {
      endTurn(turnMs, /*isLast=*/false);
      throw;
    }
    endTurn(turnMs, /*isLast=*/part.back() == batch.back());
    time(kCopyOut, &Runner::copyOut);

    tenant.deployment.statistics->recordBatch(countRows(part), spentMs);
    for (Request *request : part) {
      std::copy_n(&spentMs[kCopyIn], 3, &request->spentMs[kCopyIn]);
      request->spentMs[kQueue] = turnMs - request->queuedMs - spentMs[kCopyIn];
    }
  }

  double beginTurn() {
    std::unique_lock lock(scheduler.mutex);
    uint64_t turn = device.turnsGiven++;
    device.turnChanged.wait(
        lock, [&] { return turn == device.turnsBegun && device.computing < concurrency; });
    ++device.turnsBegun;
    ++device.computing;
    device.turnChanged.notify_all();
    return getNowMs();
  }

  void endTurn(double beganMs, bool isLast) {
    std::scoped_lock lock(scheduler.mutex);
    --device.computing;
    ++device.batches;
    device.busyMs += getNowMs() - beganMs;
    device.turnChanged.notify_all();
    if (isLast)
      leaveDevice();
  }

  void leaveDevice() {
    device.admitted -= std::exchange(isAdmitted, false);
    scheduler.dispatch();
  }

  Scheduler &scheduler;
  Tenant &tenant;
  Runner &runner;

  std::vector<Request *> batch;
  /// How many at the start of the batch have their outputs or their failure.
  size_t settled = 0;
  bool isAdmitted = false, isStopping = false;
  std::condition_variable assigned;
  std::thread thread;
};

//===- Tenants --------------------------------------------------------------------------------===//

Scheduler::Scheduler(const std::vector<std::string> &deviceNames) : devices(deviceNames.size()) {
  for (size_t index = 0; index < devices.size(); ++index)
    devices[index].name = deviceNames[index];
  timer = std::thread([this] { keepTime(); });
}

Scheduler::~Scheduler() {
  {
    std::scoped_lock lock(mutex);
    isStopping = true;
  }
  alarm.notify_one();
  timer.join();
  while (!tenants.empty())
    withdraw(tenants.front());
}

Scheduler::Tenant &Scheduler::deploy(Deployment deployment) {
  std::list<Tenant> added(1);
  Tenant &tenant = added.front();
  tenant.deployment = std::move(deployment);
  for (const Policy &policy : tenant.deployment.policies)
    tenant.queues.push_back({tenant, Batcher<Request *>(policy)});
  for (const Deployment::Placement &placement : tenant.deployment.placements) {
    DeviceState &device = *tenant.devices.emplace_back(&devices.at(placement.device));
    for (const std::unique_ptr<Runner> &runner : placement.runners)
      tenant.workers.emplace_back(*this, tenant, device, placement.concurrency, *runner);
  }
  std::scoped_lock lock(mutex);
  tenants.splice(tenants.end(), added);
  return tenant;
}

void Scheduler::hurry(Tenant &tenant) {
  std::scoped_lock lock(mutex);
  tenant.isHurried = true;
  dispatch();
}

void Scheduler::withdraw(Tenant &tenant) {
  // Its workers stop once the lock is free again.
  std::list<Tenant> removed;
  std::scoped_lock lock(mutex);
  assert(tenant.queued == 0);
  removed.splice(removed.end(), tenants,
                 std::ranges::find(tenants, &tenant, [](Tenant &one) { return &one; }));
}

Scheduler::TenantStatus Scheduler::getStatus(const Tenant &tenant) const {
  std::scoped_lock lock(mutex);
  TenantStatus status{tenant.queued, tenant.countHealthyDevices()};
  for (const Queue &queue : tenant.queues) {
    double ratePerMs = queue.batcher.getRatePerMs(getNowMs());
    status.rowsPerSecond += 1e3 * ratePerMs;
    if (double capacityPerMs = queue.batcher.getPolicy().capacityPerMs; capacityPerMs > 0)
      status.load += ratePerMs / capacityPerMs / std::max(status.healthyDevices, 1);
  }
  return status;
}

std::vector<Scheduler::DeviceStatus> Scheduler::getDevices() const {
  std::scoped_lock lock(mutex);
  return {devices.begin(), devices.end()};
}

//===- Dispatching ----------------------------------------------------------------------------===//

void Scheduler::submit(Tenant &tenant, Request &request) {
  std::scoped_lock lock(mutex);
  Queue &queue = tenant.queues[request.bucket];
  request.queuedMs = getNowMs();
  queue.batcher.noteArrival(request.rows, request.queuedMs);
  if (tenant.countHealthyDevices() == 0)
    fail<Cause::Unavailable>("every device of the model has failed");
  if (tenant.queued >= tenant.deployment.mostQueued)
    fail<Cause::Unavailable>("the model's queue is full, with {} requests; try again later",
                             tenant.queued);
  list(queue);
  queue.batcher.push(&request);
  ++tenant.queued;
  tenant.earliestDeadlineMs = std::min(tenant.earliestDeadlineMs, request.deadlineMs);
  dispatch();
  if (!queue.batcher.empty())
    wakeBy(tenant.earliestDeadlineMs);
}

void Scheduler::list(Queue &queue) {
  if (queue.batcher.empty())
    waiting.push_back(&queue);
}

void Scheduler::dispatch() {
  double nowMs = getNowMs();
  for (DeviceState &device : devices)
    device.isClaimed = false;
  for (size_t index = 0; index < waiting.size();) {
    Queue &queue = *waiting[index];
    Tenant &tenant = queue.tenant;
    bool cannotGrow = tenant.isHurried || tenant.queued >= tenant.deployment.mostQueued;
    int rows = queue.batcher.propose(nowMs, std::max(tenant.countHealthyDevices(), 1));
    if (rows == 0 && cannotGrow)
      rows = queue.batcher.proposeAtOnce();

    if (rows == 0) {
      wakeBy(queue.batcher.getDueMs());
      ++index;
    } else if (Worker *worker = route(tenant, rows == queue.batcher.getPolicy().maxBatch)) {
      worker->start(queue, rows);
      waiting.erase(waiting.begin() + index);
      if (!queue.batcher.empty())
        waiting.push_back(&queue);
    } else {
      for (DeviceState *device : tenant.devices)
        device->isClaimed = true;
      ++index;
    }
  }
}

/// The least loaded device has the fewest batches now, and among equals has worked least so far.
Scheduler::Worker *Scheduler::route(Tenant &tenant, bool isFull) {
  auto getLoad = [](const Worker &w) { return std::pair(w.device.admitted, w.device.busyMs); };
  Worker *best = nullptr;
  for (Worker &worker : tenant.workers) {
    const DeviceState &device = worker.device;
    // Were a claimed device kept busy, the queue that needs it idle would starve.
    int room = device.isClaimed ? 1 : worker.concurrency + isFull;
    if (worker.isIdle() && !device.hasFailed && device.admitted < room &&
        (!best || getLoad(worker) < getLoad(*best)))
      best = &worker;
  }
  return best;
}

//===- Failures and deadlines -----------------------------------------------------------------===//

/// CUDA's errors last as long as the process, so the device is never tried again.
void Scheduler::failDevice(DeviceState &device, std::string_view reason) {
  if (std::exchange(device.hasFailed, true))
    return;
  say("error: the device {} has failed, and takes no more work: {}", device.name, reason);
  wakeBy(0);
}

void Scheduler::putBack(Tenant &tenant, std::span<Request *const> requests) {
  for (Request *request : std::views::reverse(requests)) {
    Queue &queue = tenant.queues[request->bucket];
    list(queue);
    queue.batcher.putBack(request);
    ++tenant.queued;
  }
  tenant.earliestDeadlineMs = 0;
  wakeBy(0);
}

/// Those that are past their deadline, or have no device left.
std::vector<Request *> Scheduler::takeHopeless(double nowMs) {
  std::vector<Request *> hopeless;
  for (Tenant &tenant : tenants) {
    bool isStranded = tenant.countHealthyDevices() == 0;
    auto isHopeless = [&](Request *request) {
      if (!isStranded && nowMs < request->deadlineMs) {
        tenant.earliestDeadlineMs = std::min(tenant.earliestDeadlineMs, request->deadlineMs);
        return false;
      }
      request->spentMs[kQueue] = nowMs - request->queuedMs;
      request->failure =
          isStranded ? Failure(Cause::Unavailable, "every device of the model has failed")
                     : Failure(Cause::TimedOut,
                               std::format("the request timed out after {:.1f} ms in the queue",
                                           request->spentMs[kQueue]));
      --tenant.queued;
      return true;
    };
    if (isStranded || nowMs >= tenant.earliestDeadlineMs) {
      tenant.earliestDeadlineMs = kNever;
      for (Queue &queue : tenant.queues)
        queue.batcher.takeIf(isHopeless, hopeless);
    }
    wakeBy(tenant.earliestDeadlineMs);
  }
  std::erase_if(waiting, [](const Queue *queue) { return queue->batcher.empty(); });
  return hopeless;
}

void Scheduler::wakeBy(double timeMs) {
  if (timeMs >= alarmMs)
    return;
  alarmMs = timeMs;
  alarm.notify_one();
}

void Scheduler::keepTime() {
  std::unique_lock lock(mutex);
  while (!isStopping) {
    double nowMs = getNowMs();
    if (nowMs < alarmMs) {
      alarm.wait_until(lock, toTimePoint(alarmMs));
      continue;
    }
    alarmMs = kNever;
    std::vector<Request *> hopeless = takeHopeless(nowMs);
    dispatch();
    lock.unlock();
    for (Request *request : hopeless)
      std::exchange(request->onDone, {})();
    lock.lock();
  }
}

} // namespace weft::serving
