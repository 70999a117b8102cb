// How the importer says no.
//
// Nearly every line of an importer can find fault with the model, and libonnx throws in any case.
// So inside lib/Import a refusal is an exception, which each public function turns into an
// `llvm::Error`. None may be thrown through a callback of MLIR's, which cannot unwind.
#pragma once

#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

#include <optional>
#include <stdexcept>

namespace weft::importer {

struct Refusal : std::runtime_error {
  explicit Refusal(const llvm::Twine &message, std::optional<std::string> neededInput = {})
      : std::runtime_error(message.str()), neededInput(std::move(neededInput)) {}

  /// An input that the model could be imported with, if its value were fixed.
  std::optional<std::string> neededInput;
};

template <typename... Parts>
[[noreturn]] void refuse(const Parts &...parts) {
  std::string message;
  llvm::raw_string_ostream stream(message);
  (stream << ... << parts);
  throw Refusal(message);
}

inline std::string quote(llvm::StringRef name) { return ("\"" + name + "\"").str(); }

/// Runs `action`, and names `subject` at the start of any refusal.
template <typename Action>
auto about(const llvm::Twine &subject, Action action) {
  try {
    return action();
  } catch (const Refusal &refusal) {
    throw Refusal(subject + ": " + refusal.what(), refusal.neededInput);
  }
}

template <typename Action>
auto catchRefusal(Action action) -> llvm::Expected<decltype(action())> {
  try {
    return action();
  } catch (const Refusal &refusal) {
    return llvm::createStringError(llvm::Twine(refusal.what()));
  }
}

} // namespace weft::importer
