// What the two decoders share.
#pragma once

#include "lib/Serving/Engine/Elements.h"
#include "lib/Serving/Engine/Request.h"

#include <utility>

namespace weft::serving {

/// Refuses a tensor's parameter if ignoring it would give the client something that it did not ask
/// for.
inline void checkTensorParameter(std::string_view key) {
  if (key == "classification" || key.starts_with("shared_memory"))
    fail("the parameter '{:.40}' belongs to an extension that the server does not have", key);
}

/// A request's `timeout` is in microseconds, and 0 is none.
inline void setTimeout(Request &request, double microseconds) {
  if (microseconds > 0)
    request.timeoutMs = std::min(request.timeoutMs.value_or(kNever), 1e-3 * microseconds);
}

template <std::integral Element>
void appendInRange(Tensor &input, std::integral auto value) {
  using Limits = std::numeric_limits<Element>;
  // The sign promotes a bool to a type that can be compared.
  if (std::cmp_less(value, +Limits::min()) || std::cmp_greater(value, +Limits::max()))
    fail("input '{:.200}': {} does not fit {}", input.name, value, getDatatype(input.type));
  appendElement(input.bytes, static_cast<Element>(value));
}

} // namespace weft::serving
