// Why a request, a model or a command failed.
#pragma once

#include <format>
#include <stdexcept>

namespace weft::serving {

/// Each protocol has a status for each.
enum class Cause { Invalid, NotFound, Forbidden, TooLarge, Unavailable, TimedOut, Internal };

struct Failure : std::runtime_error {
  Failure(Cause cause, const std::string &message) : runtime_error(message), cause(cause) {}

  /// Anything but a `Failure` is internal.
  static Failure from(const std::exception &error) {
    const auto *failure = dynamic_cast<const Failure *>(&error);
    return failure ? *failure : Failure(Cause::Internal, error.what());
  }

  Cause cause;
};

template <Cause Why = Cause::Invalid, typename... Values>
[[noreturn]] void fail(std::format_string<Values...> format, Values &&...values) {
  throw Failure(Why, std::format(format, std::forward<Values>(values)...));
}

} // namespace weft::serving
