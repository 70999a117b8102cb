#include "Trace.h"

#include <nvtx3/nvToolsExt.h>

namespace weft::runtime {
namespace {

nvtxDomainHandle_t getDomain() {
  static nvtxDomainHandle_t domain = nvtxDomainCreateA("Weft");
  return domain;
}

} // namespace

TraceRange::TraceRange(const std::string &label) {
  nvtxEventAttributes_t event{.version = NVTX_VERSION,
                              .size = sizeof event,
                              .messageType = NVTX_MESSAGE_TYPE_ASCII,
                              .message = {.ascii = label.c_str()}};
  nvtxDomainRangePushEx(getDomain(), &event);
}

TraceRange::~TraceRange() { nvtxDomainRangePop(getDomain()); }

} // namespace weft::runtime
