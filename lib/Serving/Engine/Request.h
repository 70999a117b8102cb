#pragma once

#include "lib/Serving/Engine/Tensor.h"
#include "lib/Serving/Support/Clock.h"
#include "lib/Serving/Support/Failure.h"

#include <array>
#include <functional>
#include <memory>
#include <optional>

namespace weft::serving {

/// The parts of the server that a request passes through.
enum Part { kDecode, kQueue, kCopyIn, kCompute, kCopyOut, kEncode, kPartCount };
using PartTimes = std::array<double, kPartCount>;

struct Output : Tensor {
  /// If not, it is written as JSON.
  bool isBinary = false;
  size_t port = 0;
};

struct Request {
  // A decoder fills these. With no outputs named, all are wanted.
  std::string id;
  std::vector<Tensor> inputs;
  std::vector<Output> outputs;
  bool wantsBinary = false;
  std::optional<double> timeoutMs;

  // `Layout::admit` fills these, puts the inputs in the model's order, and shapes the outputs.
  size_t bucket = 0;
  int rows = 1;

  double queuedMs = 0;
  /// It fails if it is still in the queue then.
  double deadlineMs = kNever;
  PartTimes spentMs{};

  std::optional<Failure> failure;
  /// Called once, on any thread, when the request has its outputs or its failure.
  std::function<void()> onDone;
};

/// Requests of one bucket, whose rows follow each other in this order.
using Batch = std::span<Request *const>;

inline int countRows(Batch batch) {
  int rows = 0;
  for (const Request *request : batch)
    rows += request->rows;
  return rows;
}

} // namespace weft::serving
