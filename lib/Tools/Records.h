// Tuning records, as the commands read and follow them.
#pragma once

#include "weft/Tuning/Record.h"
#include "llvm/ADT/ArrayRef.h"

#include <memory>

namespace weft::tools {

/// All of them, merged.
tuning::Record readRecords(llvm::ArrayRef<std::string> paths);

/// Answers the planner from a record, and counts how much of it the record knew.
class RecordAdvisor {
public:
  explicit RecordAdvisor(tuning::Record record)
      : state(std::make_shared<State>(std::move(record))) {}

  size_t operator()(const Question &question) const;
  /// A line for the user.
  std::string summarize() const;

private:
  struct Count {
    size_t asked = 0, timed = 0;
  };
  struct State {
    tuning::Record record;
    Count joins, schedules;
  };
  /// The pipeline has copies.
  std::shared_ptr<State> state;
};

} // namespace weft::tools
