// Under ThreadSanitizer, Abseil and Protobuf change their classes, which would then no longer match
// the prebuilt libraries. This comes before every file, and hides the sanitizer from them.
#include <absl/base/config.h>
#undef ABSL_HAVE_THREAD_SANITIZER
