// XXH3-64, as fast as memory allows: checking the weights is nearly all the time of a load.

#ifndef WEFT_RUNTIME_CHECKSUM_H
#define WEFT_RUNTIME_CHECKSUM_H

#include <cstdint>
#include <span>
#include <vector>

namespace weft::runtime {

uint64_t computeChecksum(std::span<const uint8_t> bytes);

/// The checksum of each, on several threads if there is enough to read.
std::vector<uint64_t> computeChecksums(std::span<const std::span<const uint8_t>> blobs);

/// What `computeChecksum` calls on a processor that has AVX2.
uint64_t computeChecksumWithAvx2(const uint8_t *data, size_t bytes);

} // namespace weft::runtime

#endif
