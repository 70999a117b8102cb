#include "weft/Tuning/Record.h"

#include <gmock/gmock.h>
#include <random>

namespace weft::tuning {
namespace {

using testing::HasSubstr;

const Question kQuestion{.target = "sm_90", .key = "k", .options = {{"a"}, {"b"}, {"c"}}};

Record makeRecord(const Race &race) {
  Record record;
  llvm::cantFail(record.setCard("sm_90", "card"));
  for (const auto &[option, outcome] : race)
    record.add("sm_90", "k", option, outcome);
  return record;
}

Record drawRecord(std::mt19937 &random) {
  Record record;
  for (int entry = 0; entry < 12; ++entry) {
    const char *target = random() % 2 ? "sm_90" : "sm_80";
    llvm::cantFail(record.setCard(target, std::string("a \"card\" for ") + target));
    Outcome outcomes[] = {{}, {.isWrong = true}, {random() % 5}, {random()}};
    record.add(target, std::to_string(random() % 2), std::to_string(random() % 3),
               outcomes[random() % 4]);
  }
  return record;
}

Record merge(Record a, const Record &b) {
  llvm::cantFail(a.merge(b));
  return a;
}

std::string getRefusal(llvm::StringRef text) { return toString(Record::parse(text).takeError()); }

TEST(Record, MergesInAnyOrderAndSurvivesPrinting) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int trial = 0; trial < 200; ++trial) {
    Record a = drawRecord(random), b = drawRecord(random), c = drawRecord(random);
    EXPECT_EQ(merge(a, b).print(), merge(b, a).print());
    EXPECT_EQ(merge(merge(a, b), c), merge(a, merge(b, c)));
    EXPECT_EQ(merge(a, a), a);
    EXPECT_EQ(llvm::cantFail(Record::parse(a.print())), a);
  }
}

TEST(Record, AdvisesTheFastestOptionThatIsOffered) {
  EXPECT_EQ(makeRecord({{"a", {30}}, {"c", {20}}, {"gone", {1}}}).advise(kQuestion), 2U);
  EXPECT_EQ(makeRecord({{"b", {20}}, {"c", {20}}}).advise(kQuestion), 1U);
  EXPECT_EQ(makeRecord({{"b", {}}}).advise(kQuestion), 0U);
  EXPECT_EQ(Record().advise(kQuestion), 0U);
}

TEST(Record, NeverAdvisesWhatWasOnceWrong) {
  Record wrong = makeRecord({{"a", {.isWrong = true}}});
  EXPECT_EQ(wrong.advise(kQuestion), 1U);
  EXPECT_EQ(merge(wrong, makeRecord({{"a", {1}}, {"c", {9}}})).advise(kQuestion), 2U);
}

TEST(Record, KeepsTheLeastTime) {
  EXPECT_EQ(merge(makeRecord({{"a", {7}}}), makeRecord({{"a", {5}}})), makeRecord({{"a", {5}}}));
}

TEST(Record, RefusesToMixCardsOfOneTarget) {
  Record other;
  llvm::cantFail(other.setCard("sm_90", "another"));
  EXPECT_THAT(toString(other.merge(makeRecord({}))), HasSubstr("from 'card' cannot be compared"));
}

TEST(Record, SaysWhatIsWrongWithAFile) {
  EXPECT_THAT(getRefusal(""), HasSubstr("not JSON"));
  EXPECT_THAT(getRefusal("[]"), HasSubstr("did not write it"));
  EXPECT_THAT(getRefusal(R"({"weft_tuning_format": 2})"), HasSubstr("it has format 2"));
  EXPECT_THAT(getRefusal(R"({"weft_tuning_format": 1})"), HasSubstr("record.targets"));
  EXPECT_THAT(getRefusal(R"({"weft_tuning_format": 1,
                             "targets": {"t": {"card": "", "races": {"k": {"a": -1}}}}})"),
              HasSubstr("at record.targets.t.races.k.a"));
}

} // namespace
} // namespace weft::tuning
