// gRPC comes prebuilt, so ThreadSanitizer cannot see how it hands work between threads, and would
// report each handover as a race. Suppressing those would hide races in the server's own handlers.
// This instead tells it of three orderings that gRPC really gives.

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <grpcpp/support/server_callback.h>
#include <sanitizer/tsan_interface.h>

#include <atomic>
#include <dlfcn.h>
#include <utility>

namespace {

/// The definition that the program's own, of the same mangled name, hides.
template <typename Function>
Function *findHidden(const char *mangledName) {
  return reinterpret_cast<Function *>(dlsym(RTLD_NEXT, mangledName));
}

using Completion = decltype(grpc_completion_queue_functor::functor_run);

} // namespace

// An unlock comes before the next lock.

void absl::Mutex::lock() {
  static auto *hidden = findHidden<void(Mutex *)>("_ZN4absl12lts_202605265Mutex4lockEv");
  hidden(this);
  __tsan_acquire(this);
}

void absl::Mutex::unlock() {
  static auto *hidden = findHidden<void(Mutex *)>("_ZN4absl12lts_202605265Mutex6unlockEv");
  __tsan_release(this);
  hidden(this);
}

// Each holder of a call lets go of it before the call is destroyed.

void grpc::internal::ServerCallbackCall::ScheduleOnDone(bool isInline) {
  static auto *hidden = findHidden<void(ServerCallbackCall *, bool)>(
      "_ZN4grpc8internal18ServerCallbackCall14ScheduleOnDoneEb");
  __tsan_acquire(&callbacks_outstanding_);
  hidden(this, isInline);
}

// Starting a batch of a call's operations comes before its completion. The linker sends the
// program's own batches here, and all their tags are functors with one function.

extern "C" grpc_call_error __real_grpc_call_start_batch(grpc_call *, const grpc_op *, size_t,
                                                        void *, void *);

extern "C" grpc_call_error __wrap_grpc_call_start_batch(grpc_call *call, const grpc_op *operations,
                                                        size_t count, void *tag, void *reserved) {
  static std::atomic<Completion> complete;
  Completion acquireAndComplete = [](grpc_completion_queue_functor *functor, int succeeded) {
    __tsan_acquire(functor);
    complete.load()(functor, succeeded);
  };
  auto *functor = static_cast<grpc_completion_queue_functor *>(tag);
  if (functor->functor_run != acquireAndComplete)
    complete = std::exchange(functor->functor_run, acquireAndComplete);
  __tsan_release(functor);
  return __real_grpc_call_start_batch(call, operations, count, tag, reserved);
}
