#include "weft/Planning/Passes.h"

namespace weft {

#define GEN_PASS_DEF_HOLDONCHIP
#include "weft/Planning/Passes.h.inc"

namespace {

struct HoldOnChipPass : impl::HoldOnChipBase<HoldOnChipPass> {
  using Base::Base;

  void runOnOperation() override { markAllAnalysesPreserved(); }
};

} // namespace
} // namespace weft
