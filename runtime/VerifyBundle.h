// Between them, these check every byte of a bundle. Each throws if it finds damage, and calls the
// file `name`.

#ifndef WEFT_RUNTIME_VERIFYBUNDLE_H
#define WEFT_RUNTIME_VERIFYBUNDLE_H

#include "Bundle.h"

namespace weft::runtime {

/// Checks the header and the manifest, and that whatever the manifest refers to is in range.
const format::Manifest &verifyManifest(Bytes file, std::string_view name);

// These take a manifest, or blobs of one, that `verifyManifest` has returned.
void verifyChecksums(Bytes file, std::string_view name, std::span<const format::Blob *const> blobs);
void verifyPadding(Bytes file, std::string_view name, const format::Manifest &manifest);

} // namespace weft::runtime

#endif
