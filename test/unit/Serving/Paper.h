#pragma once

#include "lib/Serving/Batching/Solver.h"

namespace weft::serving {

/// GoogLeNet on a Tesla P4, from arXiv 2301.12865.
inline Profile getPaperProfile() {
  return {Profile::tabulate(0.3051, 1.052, 32), Profile::tabulate(19.90, 19.60, 32)};
}

} // namespace weft::serving
