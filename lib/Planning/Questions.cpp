#include "Questions.h"

#include "StageQueries.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/ScopedPrinter.h"

#include <map>

using namespace mlir;

namespace weft {
namespace {

constexpr JoinPolicy kPolicies[] = {{.name = "estimated"},
                                    {.name = kUntuned},
                                    {.name = "launches x2", .launchFactor = 2},
                                    {.name = "launches x0.25", .launchFactor = 0.25},
                                    {.name = "launches x4", .launchFactor = 4},
                                    {.name = "reuse", .level = Fusion::Reuse}};
/// A level that the user chose stands, so only these are offered with it.
constexpr size_t kPoliciesOfAnyLevel = 2;

/// Its domain, the type that it multiplies in, and the strides of each store and load:
/// "1x384x768x768 tf32: f32(0,768,1) f32(0,768,0,1) f32(0,0,768,1)".
std::string describeProblem(plan::StageOp stage) {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::interleave(stage.getDomain(), out, "x");
  if (std::optional<Contraction> product = Contraction::match(*stage.getComputes().begin()))
    out << ' ' << product->lhs.getType();
  out << ':';
  for (const Access &access : getAccesses(stage)) {
    out << ' ' << cast<ShapedType>(access.buffer.getType()).getElementType() << '(';
    llvm::interleave(
        llvm::seq(access.domain.size()), out, [&](size_t axis) { out << access.getStride(axis); },
        ",");
    out << ')';
  }
  return text;
}

} // namespace

JoinPolicy askForJoins(const Advisor &advisor, plan::ProgramOp program, const Target &target,
                       Fusion fusion) {
  constexpr size_t kDigestBytes = 8;
  llvm::BLAKE3 hasher;
  for (auto stage : program.getOps<plan::StageOp>())
    hasher.update(describeProblem(stage) + "\n");
  Question question{.target = target.name,
                    .key = "joins of " + llvm::toHex(hasher.final<kDigestBytes>(), true) + ", " +
                           getName(fusion).str()};
  ArrayRef<JoinPolicy> policies = kPolicies;
  if (fusion != Fusion::Auto)
    policies = policies.take_front(kPoliciesOfAnyLevel);
  for (const JoinPolicy &policy : policies)
    question.options.push_back({policy.name.str()});
  return policies[advisor(question)];
}

Schedule askForSchedule(const Advisor &advisor, plan::StageOp stage, const Target &target,
                        int64_t kernel) {
  Ranking ranking = rankSchedules(stage, target);
  if (ranking.size() == 1)
    return ranking.front();
  Question question{.target = target.name, .key = describeProblem(stage), .kernel = kernel};
  // Schedules that make the same launch are a family.
  std::map<std::array<int64_t, 4>, int64_t> families;
  for (const Schedule &schedule : ranking) {
    std::array launch{schedule.tiles, schedule.blocks.value_or(schedule.tiles), schedule.threads,
                      schedule.cluster};
    question.options.push_back({llvm::to_string(schedule.attribute),
                                families.try_emplace(launch, families.size()).first->second});
  }
  return ranking[advisor(question)];
}

} // namespace weft
