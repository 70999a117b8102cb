// Decides what to try next. A *trial* builds the whole model, checks its outputs and times it, so
// each kernel is timed among its real neighbours, and one trial tries a schedule for every stage.
#pragma once

#include "weft/Tuning/Record.h"

namespace weft::tuning {

struct Measurement {
  /// How the outputs were wrong. Empty if they were right.
  std::string mismatch;
  /// The times of a whole run, and of each kernel by its number, if the device has a clock.
  std::optional<int64_t> nanoseconds;
  std::map<int64_t, int64_t> kernelNanoseconds;
};

/// Where trials run.
class Bench {
public:
  virtual ~Bench() = default;

  /// Builds the model for one target with `advisor`'s answers. Gives why it could not, or "".
  virtual std::string build(const Advisor &advisor) = 0;
  /// Runs what was built last. A kernel that hangs or faults may keep this from returning.
  virtual Measurement run() = 0;
  /// Told whenever the record has changed, with any line for the user and the failures so far.
  virtual void report(const Record &record, const std::string &news, size_t wrong) = 0;
  /// Whether the time that is left should go to the joins.
  virtual bool isShortOfTime() = 0;
};

/// Tries up to `candidates` schedules for each stage, counting those that `record` already has, and
/// then the ways of joining. Returns how many failures it has reported.
size_t search(Record &record, Bench &bench, size_t candidates);

} // namespace weft::tuning
