#pragma once

namespace weft::serving {

/// The mains of `weft-serve` and `weft-load`. They return the exit status.
int runServer(int argc, const char *const *argv);
int runLoadGenerator(int argc, const char *const *argv);

} // namespace weft::serving
