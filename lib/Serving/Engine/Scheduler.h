// Moves requests from their models' queues to the devices' workers.
//
// A batch is formed only when a device can take it, as the policies assume: until then its requests
// stay in the queue, where more can join them and any device can have them. A full batch gains
// nothing by staying, so it may go one place ahead, and copy its inputs while the device computes.
#pragma once

#include "lib/Serving/Batching/Policy.h"
#include "lib/Serving/Engine/Runner.h"
#include "lib/Serving/Engine/Statistics.h"

#include <condition_variable>
#include <list>
#include <thread>

namespace weft::serving {

/// What the scheduler needs to serve one model.
struct Deployment {
  struct Placement {
    size_t device;
    /// How many batches may compute on the device at once. One more runner lets copies overlap.
    int concurrency;
    std::vector<std::unique_ptr<Runner>> runners;
  };

  /// For each bucket.
  std::vector<Policy> policies;
  std::vector<Placement> placements;
  size_t mostQueued;
  Statistics *statistics;
};

/// Any thread may call it, but not from a request's `onDone`.
class Scheduler {
public:
  /// A deployment that is being served.
  struct Tenant;

  struct TenantStatus {
    size_t queued = 0;
    int healthyDevices = 0;
    /// Rows offered, and that over the devices' capacity. The load is 0 without a profile.
    double rowsPerSecond = 0, load = 0;
  };

  struct DeviceStatus {
    std::string name;
    bool hasFailed = false;
    double busyMs = 0;
    uint64_t batches = 0;
  };

  explicit Scheduler(const std::vector<std::string> &deviceNames);
  ~Scheduler();

  Tenant &deploy(Deployment deployment);
  /// From now on, its policies do not wait for more requests.
  void hurry(Tenant &tenant);
  /// Every request that it was given must be done.
  void withdraw(Tenant &tenant);

  /// Refuses an admitted request at once, or else calls its `onDone` later.
  void submit(Tenant &tenant, Request &request);

  TenantStatus getStatus(const Tenant &tenant) const;
  std::vector<DeviceStatus> getDevices() const;

private:
  struct DeviceState;
  struct Queue;
  class Worker;

  // These need the lock.
  void list(Queue &queue);
  void dispatch();
  Worker *route(Tenant &tenant, bool isFull);
  void failDevice(DeviceState &device, std::string_view reason);
  void putBack(Tenant &tenant, std::span<Request *const> requests);
  std::vector<Request *> takeHopeless(double nowMs);
  void wakeBy(double timeMs);

  void keepTime();

  mutable std::mutex mutex;
  std::vector<DeviceState> devices;
  std::list<Tenant> tenants;
  /// The queues that hold requests. One that starts a batch goes to the back, so they take turns.
  std::vector<Queue *> waiting;

  std::condition_variable alarm;
  double alarmMs = kNever;
  bool isStopping = false;
  std::thread timer;
};

} // namespace weft::serving
