#include "weft/Tuning/Search.h"

#include <gmock/gmock.h>
#include <set>

namespace weft::tuning {
namespace {

constexpr int64_t kStages = 5, kFamilies = 8, kRelatives = 3;

Question askAboutJoins() {
  return {.target = "t", .key = "joins", .options = {{"estimated"}, {kUntuned.str()}, {"other"}}};
}

Question askAboutStage(int64_t stage, int64_t kernel = 0) {
  Question question{.target = "t", .key = "stage " + std::to_string(stage), .kernel = kernel};
  for (int64_t option = 0; option < kFamilies * kRelatives; ++option)
    question.options.push_back({std::to_string(option), option / kRelatives});
  return question;
}

/// A model with two kernels of each stage. Stage `s` is fastest as the last option of family `s`.
struct Model : Bench {
  std::string build(const Advisor &advisor) override {
    ++trials;
    size_t joins = advisor(askAboutJoins());
    bool isTuned = askAboutJoins().options[joins].name != kUntuned;
    measurement = {.nanoseconds = joinNanoseconds[joins]};
    for (int64_t kernel = 0; kernel < 2 * kStages; ++kernel) {
      int64_t stage = kernel % kStages,
              option = isTuned ? advisor(askAboutStage(stage, kernel)) : 0;
      int64_t time = 100 + 10 * std::abs(option / kRelatives - stage) - option % kRelatives;
      measurement.kernelNanoseconds[kernel] = time;
      *measurement.nanoseconds += time;
      if (faulty.contains({stage, option}) || trials == flakyTrial)
        measurement.mismatch = "mismatch";
    }
    return "";
  }
  Measurement run() override {
    if (trials == fatalTrial)
      throw std::runtime_error("fault");
    return measurement;
  }
  void report(const Record &record, const std::string &, size_t) override { saved = record; }
  bool isShortOfTime() override { return trials >= timeForTrials; }

  std::array<int64_t, 3> joinNanoseconds{50, 50, 60};
  std::set<std::pair<int64_t, int64_t>> faulty;
  int trials = 0, timeForTrials = 1000, flakyTrial = 0, fatalTrial = 0;
  Measurement measurement;
  Record saved;
};

class SearchTest : public testing::Test {
protected:
  SearchTest() { llvm::cantFail(record.setCard("t", "card")); }

  void expectFastestSchedules() {
    for (int64_t stage = 0; stage < kStages; ++stage)
      EXPECT_EQ(record.advise(askAboutStage(stage)), (stage + 1) * kRelatives - 1);
  }

  Record record;
  Model model;
};

TEST_F(SearchTest, FindsTheBestFamilyAndThenItsBestMember) {
  EXPECT_EQ(search(record, model, 9), 0U);
  expectFastestSchedules();
  EXPECT_EQ(record.getRace(askAboutStage(1)).at("5").nanoseconds, 98);
  EXPECT_EQ(record.advise(askAboutJoins()), 0U);
  EXPECT_EQ(model.trials, 9 + 3);
  EXPECT_EQ(model.saved, record);
}

TEST_F(SearchTest, PicksTheFastestJoins) {
  model.joinNanoseconds = {50, 50, 40};
  search(record, model, 9);
  EXPECT_EQ(record.advise(askAboutJoins()), 2U);
}

TEST_F(SearchTest, DropsSchedulesThatSlowAWholeRunAndCanStillTryMore) {
  model.joinNanoseconds = {5000, 0, 5000};
  search(record, model, 2);
  EXPECT_EQ(record.advise(askAboutJoins()), 1U);
  search(record, model, 4);
  EXPECT_EQ(record.getRace(askAboutStage(0)).size(), 4U);
}

TEST_F(SearchTest, FindsJustTheWrongSchedules) {
  model.faulty = {{1, 3}, {4, 3}};
  EXPECT_EQ(search(record, model, 9), 2U);
  for (int64_t stage = 0; stage < kStages; ++stage)
    for (const auto &[option, outcome] : record.getRace(askAboutStage(stage)))
      EXPECT_EQ(outcome.isWrong, model.faulty.contains({stage, std::stoll(option)}));
  EXPECT_EQ(record.advise(askAboutStage(2)), 8U);
}

TEST_F(SearchTest, DistrustsAllOfATrialWhoseMismatchDoesNotRepeat) {
  model.flakyTrial = 2;
  EXPECT_EQ(search(record, model, 2), size_t{kStages});
  EXPECT_EQ(record.advise(askAboutStage(1)), 0U);
}

TEST_F(SearchTest, ResumesPastATrialThatNeverEnded) {
  model.fatalTrial = 2;
  EXPECT_THROW(search(record, model, 3), std::runtime_error);
  Model later;
  search(model.saved, later, 3);
  EXPECT_EQ(model.saved.getRace(askAboutStage(1)).at("3"), Outcome());
  EXPECT_EQ(model.saved.getRace(askAboutStage(1)).size(), 3U);
}

TEST_F(SearchTest, ResumesWithTheJoinsThatAreMissing) {
  record.add("t", "joins", "estimated", {1});
  search(record, model, 1);
  EXPECT_EQ(model.trials, 1 + 2);
  EXPECT_EQ(record.getRace(askAboutJoins()).size(), 3U);
}

TEST_F(SearchTest, StopsIfItsStartingPointIsWrong) {
  model.faulty = {{0, 0}};
  EXPECT_EQ(search(record, model, 9), 1U);
  EXPECT_EQ(model.trials, 1);
}

TEST_F(SearchTest, KeepsTimeForTheJoinsAndResumes) {
  model.timeForTrials = 4;
  search(record, model, 9);
  EXPECT_EQ(record.getRace(askAboutStage(0)).size(), 4U);
  EXPECT_EQ(record.getRace(askAboutJoins()).size(), 3U);

  Model later;
  search(record, later, 9);
  expectFastestSchedules();
  EXPECT_EQ(later.trials, 1 + 5 + 3);
}

} // namespace
} // namespace weft::tuning
