// Describes a stage of products to the cost models, and ranks what they offer.
#pragma once

#include "Schedules.h"
#include "weft/Analysis/Attention.h"

namespace weft {

/// As a contraction and, with few rows, as a matrix-vector product.
Ranking rankProducts(plan::StageOp stage, const Contraction &product, const Target &target,
                     ScheduleLimits limits);

Ranking rankAttentions(plan::StageOp stage, Attention attention, const Target &target,
                       ScheduleLimits limits);

} // namespace weft
