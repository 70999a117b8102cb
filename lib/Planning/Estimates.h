// What the stages' cost models assume of every target. None of it has been measured.
#pragma once

namespace weft {

/// The cycles for a barrier, and then the first read of a slot.
constexpr double kStepLatency = 70;
/// Instructions of a thread, for one chunk of an operand and for one element otherwise.
constexpr double kCopyInstructions = 6, kComputedInstructions = 8, kEpilogueInstructions = 8;
/// The share of the other units' work that does not hide behind the busiest one's.
constexpr double kImperfectOverlap = 0.15;

} // namespace weft
