// The one file that is compiled with -mavx2, from which xxHash takes its vectors. It must use no
// inline function that other files share: the linker might keep this file's copy for them all.

#include "Checksum.h"

#include <xxhash.h>

uint64_t weft::runtime::computeChecksumWithAvx2(const uint8_t *data, size_t bytes) {
  return XXH3_64bits(data, bytes);
}
