// What a model may ask of the importer. Each limit is far above any real model, and keeps a damaged
// or hostile one from taking more than a moment. docs/import.md lists them.
#pragma once

#include <cstdint>

namespace weft::importer {

/// Counting a function's nodes once for each call.
constexpr int64_t kMostNodes = 200'000;
constexpr int64_t kMostRank = 32;
/// Of functions, branches and loops within each other.
constexpr int kMostNesting = 30;

/// The iterations of all a model's loops together, and the tensors in a sequence.
constexpr int64_t kMostUnrolled = 4096;
/// The ops that those iterations make, and the nodes that they visit.
constexpr int64_t kMostUnrolledWork = 100'000;

/// For all the values that must be computed during import, such as shapes and indices, together.
constexpr int64_t kMostFoldedBytes = int64_t{1} << 28;
constexpr int64_t kMostFoldedOperations = int64_t{1} << 29;

} // namespace weft::importer
