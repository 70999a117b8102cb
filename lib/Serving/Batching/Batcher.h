#pragma once

#include "lib/Serving/Batching/Policy.h"

#include <cmath>
#include <deque>
#include <utility>

namespace weft::serving {

/// A queue of requests that may share a batch, under a policy. It has no clock, lock or thread, so
/// the server and the simulation drive the same code. A `Request` points to something with `rows`
/// and `queuedMs`.
template <typename Request>
class Batcher {
public:
  explicit Batcher(Policy policy) : policy(std::move(policy)) {}

  /// Counts towards the rate, whether or not the request is then admitted.
  void noteArrival(int rows, double nowMs) {
    ratePerMs = getRatePerMs(nowMs) + rows / policy.memoryMs;
    ratedMs = nowMs;
  }
  /// An exponential moving average, in rows.
  double getRatePerMs(double nowMs) const {
    return ratePerMs * std::exp((ratedMs - nowMs) / policy.memoryMs);
  }

  void push(Request request) {
    waitingRows += request->rows;
    queue.push_back(std::move(request));
  }
  /// Returns a request that was taken to the head of the queue.
  void putBack(Request request) {
    waitingRows += request->rows;
    queue.push_front(std::move(request));
  }

  /// The rows that a free device should start now, or 0. The rate is shared among `devices`.
  int propose(double nowMs, int devices = 1) const {
    int rows = policy.choose(waitingRows, getRatePerMs(nowMs) / devices);
    return rows == 0 && nowMs >= getDueMs() ? proposeAtOnce() : rows;
  }
  /// The same, for when no more requests can be expected.
  int proposeAtOnce() const { return std::min(waitingRows, policy.maxBatch); }
  /// When the policy stops waiting.
  double getDueMs() const {
    return queue.empty() ? kNever : queue.front()->queuedMs + policy.maxDelayMs;
  }

  /// Appends the oldest requests that fit in `rows`, and at least one. None is split or overtaken.
  void take(int rows, std::vector<Request> &batch) {
    do {
      rows -= queue.front()->rows;
      waitingRows -= queue.front()->rows;
      batch.push_back(std::move(queue.front()));
      queue.pop_front();
    } while (!queue.empty() && queue.front()->rows <= rows);
  }

  void takeIf(auto condition, std::vector<Request> &taken) {
    for (Request &request : std::exchange(queue, {})) {
      if (condition(request)) {
        waitingRows -= request->rows;
        taken.push_back(std::move(request));
      } else {
        queue.push_back(std::move(request));
      }
    }
  }

  bool empty() const { return queue.empty(); }
  const Policy &getPolicy() const { return policy; }

private:
  Policy policy;
  std::deque<Request> queue;
  int waitingRows = 0;
  double ratePerMs = 0, ratedMs = 0;
};

} // namespace weft::serving
