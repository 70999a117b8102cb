// A bundle's chosen variants on the processor. The code is copied; the weights stay in the bundle.

#ifndef WEFT_RUNTIME_CPU_MODEL_H
#define WEFT_RUNTIME_CPU_MODEL_H

#include "cpu/Code.h"

namespace weft::runtime::cpu {

/// The candidates whose instructions this machine has. It throws if there are none.
Variants keepRunnable(const Variants &candidates);

class Model final : public runtime::Model {
public:
  Model(std::shared_ptr<const Bundle> bundle, const Variants &runnable);

  std::unique_ptr<runtime::Context>
  createContext(const weft_context_options &options) const override;
  std::unique_ptr<runtime::Buffer> createBuffer(uint64_t bytes) const override;

  const Code &getCode() const { return code; }

private:
  /// Adds the first for each set of input shapes, and returns those.
  const Variants &choose(const Variants &runnable);

  Code code;
};

} // namespace weft::runtime::cpu

#endif
