// The passes that print analyses, for `weft-opt`.
#pragma once

namespace weft {

void registerPrintAccessesPass();
void registerPrintIntensityPass();
void registerPrintReusePass();
void registerPrintSlabsPass();

inline void registerAnalysisPasses() {
  registerPrintAccessesPass();
  registerPrintIntensityPass();
  registerPrintReusePass();
  registerPrintSlabsPass();
}

} // namespace weft
