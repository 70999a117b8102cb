#include "weft/Tuning/Search.h"

#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace llvm;

namespace weft::tuning {
namespace {

/// The name of the option to take, by a question's key.
using Choices = std::map<std::string, std::string>;

/// The estimates of unlike schedules err differently, and those of like ones alike. So most of the
/// candidates are the first of their families, and the rest are the winner's relatives.
std::optional<size_t> findNextCandidate(const Record &record, const Question &question,
                                        size_t candidates) {
  const Race &race = record.getRace(question);
  std::multiset<int64_t> triedFamilies;
  for (const Question::Option &option : question.options)
    if (race.contains(option.name))
      triedFamilies.insert(option.family);
  if (triedFamilies.size() >= candidates)
    return std::nullopt;

  bool goesWide = triedFamilies.size() < candidates - candidates / 3;
  int64_t winners = question.options[record.advise(question)].family;
  std::optional<size_t> firstUntried;
  for (auto [index, option] : enumerate(question.options)) {
    if (race.contains(option.name))
      continue;
    if (goesWide ? !triedFamilies.contains(option.family) : option.family == winners)
      return index;
    firstUntried = firstUntried.value_or(index);
  }
  return firstUntried;
}

class Search {
public:
  Search(Record &record, Bench &bench) : record(record), bench(bench) {}

  size_t run(size_t candidates) {
    // This trial changes nothing, and shows what the questions are.
    Measurement first = measure({});
    if (!first.mismatch.empty()) {
      ++wrong;
      report("WRONG: this model with the record's choices: " + first.mismatch +
             "; tune it into a new record");
      return wrong;
    }
    addScheduleTimes(first);
    report(
        formatv("schedules: round 1 of {0}, for {1} distinct stages", candidates, stages.size()));
    size_t round = 2;
    for (; !bench.isShortOfTime(); ++round) {
      Choices choices;
      for (const auto &[key, stage] : stages)
        if (std::optional<size_t> next = findNextCandidate(record, stage.question, candidates))
          choices[key] = stage.question.options[*next].name;
      if (choices.empty())
        break;
      trySchedules(choices);
      report(formatv("schedules: round {0} of {1}, for {2} distinct stages", round, candidates,
                     choices.size()));
    }
    // Joins come last, since whether a stage should be a kernel depends on how fast a kernel it is.
    // "Untuned" is among them, so the schedules are used only if they make a whole run faster.
    std::vector<std::string> untried, stale;
    for (const Question::Option &option : joins.options)
      if (!record.getRace(joins).contains(option.name))
        untried.push_back(option.name);
      else if (round > 2)
        stale.push_back(option.name);
    for (const std::string &option : concat<std::string>(untried, stale))
      tryJoins(option);
    return wrong;
  }

private:
  /// Takes the record's advice wherever `choices` are silent.
  size_t answer(const Question &question, const Choices &choices) const {
    if (auto chosen = choices.find(question.key); chosen != choices.end())
      for (auto [index, option] : enumerate(question.options))
        if (option.name == chosen->second)
          return index;
    // Schedules cannot be tried under the option that ignores them.
    size_t advised = record.advise(question);
    return question.options[advised].name == kUntuned ? 0 : advised;
  }

  std::string build(const Choices &choices) {
    stages.clear();
    return bench.build([&](const Question &question) {
      size_t index = answer(question, choices);
      const std::string &option = question.options[index].name;
      if (!question.kernel) {
        joins = question;
        return index;
      }
      // Stages with one key may yet have different options. The first of them is the one tuned.
      Stage &stage = stages.try_emplace(question.key, question, option).first->second;
      if (stage.option == option)
        stage.kernels.push_back(*question.kernel);
      return index;
    });
  }

  Measurement measure(const Choices &choices) {
    if (std::string error = build(choices); !error.empty())
      return {.mismatch = error};
    // They count as tried from here on, so that a later search gets past any that hang or fault.
    for (const auto &[key, option] : choices)
      record.add(joins.target, key, option, {});
    if (!choices.empty())
      report("");
    return bench.run();
  }

  void addScheduleTimes(const Measurement &measurement) {
    for (const auto &[key, stage] : stages) {
      int64_t total = 0;
      if (measurement.nanoseconds)
        for (int64_t kernel : stage.kernels)
          total += measurement.kernelNanoseconds.at(kernel);
      // Noise can take a short kernel's time down to 0, which would then win for good.
      record.add(joins.target, key, stage.option,
                 total > 0 ? Outcome{total / std::ssize(stage.kernels)} : Outcome{});
    }
  }

  /// If the outputs are wrong, each half of the choices is tried alone. If both halves are right,
  /// the fault comes and goes or needs company, and none of the choices can be trusted.
  void trySchedules(const Choices &choices) {
    Measurement measurement = measure(choices);
    if (measurement.mismatch.empty())
      return addScheduleTimes(measurement);
    size_t wrongBefore = wrong;
    if (choices.size() > 1) {
      auto middle = std::next(choices.begin(), std::ssize(choices) / 2);
      trySchedules({choices.begin(), middle});
      trySchedules({middle, choices.end()});
    }
    if (wrong == wrongBefore)
      for (const auto &[key, option] : choices)
        reject(key, option, measurement);
  }

  void tryJoins(const std::string &name) {
    Measurement measurement = measure({{joins.key, name}});
    if (!measurement.mismatch.empty())
      return reject(joins.key, name, measurement);
    record.add(joins.target, joins.key, name, {measurement.nanoseconds});
    report(measurement.nanoseconds
               ? formatv("joins: {0}: {1:F4} ms", name, *measurement.nanoseconds / 1e6).str()
               : "joins: " + name + ": right");
  }

  void reject(const std::string &key, const std::string &option, const Measurement &measurement) {
    ++wrong;
    record.add(joins.target, key, option, {.isWrong = true});
    report(formatv("WRONG: {0} for {1}: {2}", option, key, measurement.mismatch));
  }

  void report(const std::string &news) { bench.report(record, news, wrong); }

  /// The stages of the latest trial that have one key.
  struct Stage {
    Question question;
    std::string option;
    std::vector<int64_t> kernels;
  };

  Record &record;
  Bench &bench;
  Question joins;
  std::map<std::string, Stage> stages;
  size_t wrong = 0;
};

} // namespace

size_t search(Record &record, Bench &bench, size_t candidates) {
  return Search(record, bench).run(candidates);
}

} // namespace weft::tuning
