// The images that some variants call, linked and executable.

#ifndef WEFT_RUNTIME_CPU_CODE_H
#define WEFT_RUNTIME_CPU_CODE_H

#include "../Model.h"
#include "cpu/Pages.h"

#include <map>

namespace weft::runtime::cpu {

using Kernel = void (*)(void *const *arguments, int64_t tick, int64_t task, void *scratch);

class Code {
public:
  Code(const Bundle &bundle, const Variants &variants);

  Kernel getKernel(const format::Call &call) const;

private:
  struct Layout {
    const Bundle &bundle;
    /// Of each module that is used.
    std::map<uint32_t, uint64_t> offsets;
    uint64_t bytes = 0;
  };

  static Layout layOut(const Bundle &bundle, const Variants &variants);

  Layout layout;
  Pages pages;
};

} // namespace weft::runtime::cpu

#endif
