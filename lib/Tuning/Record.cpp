// docs/tuning.md has the format.

#include "weft/Tuning/Record.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace llvm;

namespace weft::tuning {

constexpr int64_t kFormat = 1;
constexpr StringLiteral kFormatKey = "weft_tuning_format", kWrong = "wrong";

static json::Value toJSON(const Outcome &outcome) {
  return outcome.isWrong ? json::Value(kWrong) : json::Value(outcome.nanoseconds);
}

static bool fromJSON(const json::Value &value, Outcome &outcome, json::Path path) {
  outcome = {value.getAsInteger(), value.getAsString() == kWrong};
  if (outcome.isWrong || outcome.nanoseconds >= 0 || value.getAsNull())
    return true;
  path.report("expected nanoseconds, null or \"wrong\"");
  return false;
}

namespace {
struct StoredResults {
  std::string card;
  std::map<std::string, Race> races;
};

bool fromJSON(const json::Value &value, StoredResults &results, json::Path path) {
  json::ObjectMapper object(value, path);
  return object && object.map("card", results.card) && object.map("races", results.races);
}
} // namespace

Expected<Record> Record::parse(StringRef text) {
  Expected<json::Value> value = json::parse(text);
  if (!value)
    return createStringError("it is not JSON: " + toString(value.takeError()));
  const json::Object *object = value->getAsObject();
  std::optional<int64_t> format = object ? object->getInteger(kFormatKey) : std::nullopt;
  if (!format)
    return createStringError("it has no \"" + kFormatKey + "\", so `weft tune` did not write it");
  if (*format != kFormat)
    return createStringError(
        formatv("it has format {0}, and this Weft reads format {1}; use the Weft that wrote it",
                *format, kFormat));

  json::Path::Root root("record");
  std::map<std::string, StoredResults> stored;
  if (!json::ObjectMapper(*value, root).map("targets", stored))
    return root.getError();
  Record record;
  for (auto &[target, results] : stored)
    record.targets[target] = {std::move(results.card), std::move(results.races)};
  return record;
}

std::string Record::print() const {
  json::Object stored;
  for (const auto &[target, results] : targets) {
    json::Object races;
    for (const auto &[key, race] : results.races) {
      json::Object options;
      for (const auto &[option, outcome] : race)
        options[option] = outcome;
      races[key] = std::move(options);
    }
    stored[target] = json::Object{{"card", results.card}, {"races", std::move(races)}};
  }
  return formatv("{0:2}\n",
                 json::Value(json::Object{{kFormatKey, kFormat}, {"targets", std::move(stored)}}));
}

Error Record::setCard(StringRef target, StringRef card) {
  const Results &results = targets.try_emplace(target.str(), card.str()).first->second;
  if (results.card == card)
    return Error::success();
  return createStringError(formatv("times for {0} from '{1}' cannot be compared with those from "
                                   "'{2}'; keep a record for each card",
                                   target, card, results.card));
}

void Record::add(StringRef target, const std::string &key, const std::string &option,
                 Outcome outcome) {
  // Whatever disturbs a measurement lengthens it, so the least time is the truest.
  Outcome &known = targets.at(target.str()).races[key][option];
  if (outcome.isWrong || known.isWrong)
    known = {.isWrong = true};
  else if (outcome.nanoseconds && (!known.nanoseconds || outcome.nanoseconds < known.nanoseconds))
    known = outcome;
}

Error Record::merge(const Record &other) {
  for (const auto &[target, results] : other.targets) {
    if (Error error = setCard(target, results.card))
      return error;
    for (const auto &[key, race] : results.races)
      for (const auto &[option, outcome] : race)
        add(target, key, option, outcome);
  }
  return Error::success();
}

const Race &Record::getRace(const Question &question) const {
  static const Race kNone;
  auto results = targets.find(question.target.str());
  if (results == targets.end())
    return kNone;
  auto race = results->second.races.find(question.key);
  return race == results->second.races.end() ? kNone : race->second;
}

std::optional<size_t> Record::findFastest(const Question &question) const {
  const Race &race = getRace(question);
  std::optional<size_t> fastest;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (auto [index, option] : enumerate(question.options)) {
    auto tried = race.find(option.name);
    if (tried != race.end() && tried->second.nanoseconds.value_or(least) < least) {
      fastest = index;
      least = *tried->second.nanoseconds;
    }
  }
  return fastest;
}

size_t Record::advise(const Question &question) const {
  if (std::optional<size_t> fastest = findFastest(question))
    return *fastest;
  const Race &race = getRace(question);
  for (auto [index, option] : enumerate(question.options))
    if (!race.contains(option.name) || !race.at(option.name).isWrong)
      return index;
  return 0;
}

} // namespace weft::tuning
