// The planner's estimates may be wrong, so it lets whoever has measured overrule two decisions: how
// a program's stages are joined, and the schedule of each stage that is a kernel of its own.
//
// Advice only picks among options that the planner offers, so it cannot make a plan invalid.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <functional>
#include <optional>
#include <vector>

namespace weft {

struct Question {
  struct Option {
    std::string name;
    /// Options of one family differ only in details, such as the depth of a pipeline.
    int64_t family = 0;
  };

  llvm::StringRef target;
  /// The same for problems that take the same time, in whichever model they arise.
  std::string key;
  /// For a schedule, the number that ends its kernel's name. For joins, nothing.
  std::optional<int64_t> kernel;
  /// In the planner's order of preference.
  std::vector<Option> options;
};

/// Gives the index of an option. A program's joins are asked about before its schedules.
using Advisor = std::function<size_t(const Question &)>;

/// The option of joins under which the planner asks nothing more.
constexpr llvm::StringLiteral kUntuned = "untuned";

} // namespace weft
