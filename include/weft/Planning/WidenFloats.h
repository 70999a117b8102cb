#pragma once

#include "dialects/Plan/Plan.h"

namespace weft {

/// Makes every f16, bf16 and tf32 in `program` an f32, its ports' too, and changes no stage. Only
/// the interpreter can run the result, which shows what the narrow types cost.
void widenFloats(plan::ProgramOp program);

} // namespace weft
