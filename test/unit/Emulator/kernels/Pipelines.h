// What the kernels of Pipelines.cu and their tests agree on.
#ifndef WEFT_TEST_EMULATOR_PIPELINES_H
#define WEFT_TEST_EMULATOR_PIPELINES_H

/// Each block multiplies its 64 rows of A by the 16 rows of B, in steps of 64 along K.
constexpr int kRows = 64, kColumns = 16, kSteps = 5, kDepth = 64 * kSteps;

enum class Twist {
  None,
  // These are correct too.
  FenceInReader,
  PlainStores,
  CopiesArrive,
  CopiesDelayPhase,
  // These are mistakes.
  TooFewBytes,
  UncountedCopy,
  TooManyBytes,
  NoFullWait,
  NoEmptyWait,
  ReleaseBeforeWait,
  OneWarpReleases,
  NoRemoteRelease,
  TooFewArrivals,
  ReadSumsEarly,
  ReadMovedSumEarly,
  WriteSumsEarly,
  WriteFactorEarly,
  NoFirstFence,
  NoFenceAfterScaling,
  NoFenceAfterLoading,
  NoLastWait,
  WarpsDisagree,
  NoInitFence,
  ExitDuringCopy,
  ExitBeforePeerArrives,
  MisalignedDestination,
  MisalignedBox,
  NotAMap,
  NoProxyFence,
  NoProxyFenceAfterStores,
  FenceOfOtherSpace,
  FenceBeforeCopiesLand,
  FenceAfterHandOver,
  ReadAfterHandOver,
  FenceInOneLane,
  TooManyRegisters,
  NoFenceBeforeReuse,
  NoInvalidation,
  EarlyInvalidation,
  ReadDestinationEarly,
  WriteSourceEarly,
};

#endif
