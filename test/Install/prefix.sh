#!/usr/bin/env bash
# A prefix stands by itself, wherever it is. $1 is one to check instead of the tests' own.
# shellcheck source=test/Install/common.sh
source "$(dirname "$0")/common.sh"
need nm readelf

cp --archive --link "${1:-$prefix}" "moved again"
cd "moved again"

# Nothing leads back to where it was built or first installed.
if grep --recursive --fixed-strings --files-with-matches -e "$source" -e "$TOOLCHAIN" -e "$BUILD" \
  include share lib/{cmake,pkgconfig,python}; then
  fail "these name the checkout"
fi
readelf --dynamic bin/* lib/*.so lib/weft/* | sed -n 's/.*Library r.*path: \[\(.*\)\]/\1/p' |
  tr : '\n' | only '^[$]ORIGIN' "search paths"

# The programs take all but the C library from the prefix, even if the user's path has older ones.
LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu:/usr/lib64 ldd bin/* | sed -n 's/^\t\(.* => \)/\1/p' |
  only "$c_library|moved again/bin/../lib/weft/" "the programs' libraries"
printf '%s\n' lib/*.so* | only '^lib/libweft_' "libraries that could shadow the user's"

# With no cached kernel, this needs NVRTC, its builtins and the emulator.
env -i WEFT_CACHE_DIR="$SCRATCH/cache" LD_DEBUG=files LD_DEBUG_OUTPUT="$SCRATCH/loaded" \
  bin/weft verify "$inputs/sine.onnxtxt" --device emulator
grep --no-filename 'calling init: .*\(nvrtc-builtins\|emulator\)' "$SCRATCH"/loaded.* |
  only 'moved again/' "libraries opened at run time"

# The runtime is small, shows only its API, and needs only the C library.
bytes=$(stat --dereference --format=%s lib/libweft_runtime.so)
((bytes < 1000000)) || fail "the shared runtime has $bytes bytes"
api=$(sed -n 's/^WEFT_API .*\b\(weft_[a-z_]*\)(.*/\1/p' include/weft/weft.h | sort)
list_symbols() { nm --extern-only --defined-only "$@" | awk 'NF == 3 { print $3 }' | sort; }
prints "$api" list_symbols --dynamic lib/libweft_runtime.so
prints "$api" list_symbols lib/libweft_runtime.a
needed lib/libweft_runtime.so | only "$c_library" "the runtime needs"
needed lib/libweft_emulator.so | only "$c_library" "the emulator needs"

# docs/support.md promises glibc 2.34.
readelf --version-info bin/* lib/*.so lib/weft/* | grep --only-matching 'Name: GLIBC_[0-9.]*' |
  only '_2\.([0-9]|[12][0-9]|3[0-4])(\.|$)' "versions of glibc"

grep --quiet 'cuda-nvrtc .*NVIDIA' share/weft/licenses/README
test -f lib/python/weft/__init__.py -a -f include/weft/weft.hpp -a -f include/weft/emulator.h
