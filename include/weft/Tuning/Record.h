// A tuning record holds measurements rather than decisions. So records merge in any order, and one
// model's record serves the same stages in another.
#pragma once

#include "weft/Planning/Advice.h"
#include "llvm/Support/Error.h"

#include <map>

namespace weft::tuning {

/// What came of trying one option.
struct Outcome {
  /// Its best time. There is none from the emulator, or from a run that never ended.
  std::optional<int64_t> nanoseconds;
  /// Whether it has ever given a wrong result.
  bool isWrong = false;

  bool operator==(const Outcome &) const = default;
};

/// The options of one question that have been tried, by name.
using Race = std::map<std::string, Outcome>;

class Record {
public:
  static llvm::Expected<Record> parse(llvm::StringRef json);
  std::string print() const;

  /// Says what `target`'s times are measured on. Times from two cards cannot be compared, so it
  /// fails if the record has another's.
  llvm::Error setCard(llvm::StringRef target, llvm::StringRef card);
  void add(llvm::StringRef target, const std::string &key, const std::string &option,
           Outcome outcome);
  llvm::Error merge(const Record &other);

  /// Empty if nothing has been tried.
  const Race &getRace(const Question &question) const;
  /// The fastest of the question's options that is right and has a time, if there is one.
  std::optional<size_t> findFastest(const Question &question) const;
  /// That option, or else the first that is not known to be wrong.
  size_t advise(const Question &question) const;

  bool operator==(const Record &) const = default;

private:
  struct Results {
    std::string card;
    std::map<std::string, Race> races;

    bool operator==(const Results &) const = default;
  };
  std::map<std::string, Results> targets;
};

} // namespace weft::tuning
