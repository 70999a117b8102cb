// What the kernel of Dependents.cu and its tests agree on.
#ifndef WEFT_TEST_EMULATOR_DEPENDENTS_H
#define WEFT_TEST_EMULATOR_DEPENDENTS_H

/// How `addWeights` departs from waiting before all but its read of the weights.
enum Habit {
  kTriggersEarly = 1,
  kNeverWaits = 2,
  kWaitsInOneThread = 4,
  kSkipsBarrier = 8, ///< The one after that wait.
  kReadsEarly = 16,
  kWritesEarly = 32,
  kReadsThroughCache = 64,
  kReadsByTma = 128,
};

#endif
