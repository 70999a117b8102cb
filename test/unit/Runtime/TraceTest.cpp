// NVTX ranges, as a profiler sees them. This program is that profiler, by NVTX's static injection.

#include "Fixture.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

namespace weft::test {
namespace {

/// Where this thread's ranges go, as "DOMAIN: LABEL" and "end".
thread_local std::vector<std::string> *trace = nullptr;

/// A domain's handle is its name.
nvtxDomainHandle_t createDomain(const char *name) {
  return reinterpret_cast<nvtxDomainHandle_t>(const_cast<char *>(name));
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event) {
  if (trace) {
    EXPECT_EQ(event->messageType, NVTX_MESSAGE_TYPE_ASCII);
    trace->push_back(std::string(reinterpret_cast<const char *>(domain)) + ": " +
                     event->message.ascii);
  }
  return 0;
}

int pop(nvtxDomainHandle_t) {
  if (trace)
    trace->emplace_back("end");
  return 0;
}

int attach(NvtxGetExportTableFunc_t getTable) {
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  static_cast<const NvtxExportTableCallbacks *>(getTable(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(createDomain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  return 1;
}

class TraceTest : public Fixture {
protected:
  TraceTest() { trace = &ranges; }
  ~TraceTest() override { trace = nullptr; }

  std::vector<std::string> ranges;
};

TEST_F(TraceTest, LoadAndEachRunAreRangesNamedForTheFile) {
  load(kUnary, {makeReverse(4)});
  Floats x(4), y(4);
  bind("x", x);
  bind("y", y);
  double milliseconds = 0;
  check(weft_run(context.get()));
  check(weft_run_timed(context.get(), &milliseconds));
  check(weft_context_profile(context.get(), nullptr, &milliseconds, 1));
  EXPECT_THAT(ranges, testing::ElementsAre("Weft: load model.weft", "end", "Weft: run model.weft",
                                           "end", "Weft: run model.weft", "end",
                                           "Weft: profile model.weft", "end"));
}

TEST_F(TraceTest, FailedLoadFromMemoryEndsItsRange) {
  commit(kUnary, {makeReverse(4)});
  std::string bytes = readFile(path);
  weft_bundle *opened = nullptr;
  check(weft_bundle_open_memory(bytes.data(), bytes.size(), &opened));
  Handle<weft_bundle> bundle(opened);
  weft_model_options options{sizeof options, "emulator", "absent"};
  weft_model *loaded = nullptr;
  EXPECT_EQ(weft_model_load(opened, &options, &loaded), WEFT_ERROR_NO_VARIANT);
  EXPECT_THAT(ranges, testing::ElementsAre("Weft: load bundle in memory", "end"));
}

} // namespace
} // namespace weft::test

extern "C" {
NvtxInitializeInjectionNvtxFunc_t InitializeInjectionNvtx2_fnptr = weft::test::attach;
}
