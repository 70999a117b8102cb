// Streams, events and capture.

#include "driver/State.h"

using namespace weft::emulator;

namespace {

template <typename... Parts>
[[noreturn]] void spoil(Capture &capture, CUresult code, const Parts &...parts) {
  capture.isInvalid = true;
  fail(code, parts...);
}

void waitFor(State &state, const StreamPoint &point, int device) {
  if (point.capture)
    spoil(*point.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
          "the host cannot wait for work that is being captured");
  state.queue.waitFor(point.task);
  state.throwFault(device);
}

/// Whether every node of a capture leads to one of `ends`.
bool isJoined(const CUgraph_st &graph, const std::vector<size_t> &ends) {
  std::vector<bool> reached(graph.nodes.size());
  for (size_t node : ends)
    reached[node] = true;
  for (size_t node = graph.nodes.size(); node-- > 0;) {
    if (!reached[node])
      return false;
    for (size_t dependency : graph.nodes[node].dependencies)
      reached[dependency] = true;
  }
  return true;
}

} // namespace

CUstream_st &State::stream(CUstream handle) {
  if (!handle || handle == CU_STREAM_LEGACY)
    return defaultStreams[currentDevice()];
  throwFault(streams[handle].device);
  return *handle;
}

void State::submit(CUstream_st &stream, Work work) {
  auto overlaps = [&](const Work &earlier) {
    const auto *launch = std::get_if<Launch>(&work);
    return launch && launch->attributes.isProgrammatic && std::holds_alternative<Launch>(earlier);
  };
  if (Capture *capture = stream.end.capture.get()) {
    if (capture->isInvalid)
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoilt this capture");
    std::vector<size_t> primaries = stream.end.nodes;
    std::erase_if(primaries,
                  [&](size_t node) { return !overlaps(capture->graph.nodes[node].work); });
    capture->graph.nodes.push_back(
        {std::move(work), std::move(stream.end.nodes), std::move(primaries)});
    stream.end.nodes = {capture->graph.nodes.size() - 1};
    return;
  }

  CUstream_st &defaultStream = defaultStreams[stream.device];
  std::vector<TaskRef> dependencies{stream.end.task};
  if (stream.isBlocking)
    dependencies.push_back(defaultStream.end.task);
  for (const auto &[other, owned] : streams.all) {
    if (&stream != &defaultStream || !other->isBlocking || other->device != stream.device)
      continue;
    if (other->end.capture)
      spoil(*other->end.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
            "the default stream cannot be used while a blocking stream is being captured");
    dependencies.push_back(other->end.task);
  }
  std::vector<const Task *> primaries;
  if (stream.end.task && overlaps(stream.end.task->work))
    primaries.push_back(stream.end.task.get());
  stream.end.task =
      queue.enqueue(std::move(work), stream.device, std::move(dependencies), std::move(primaries));
}

void State::synchronize(CUstream_st &stream) {
  if (&stream == &defaultStreams[stream.device])
    submit(stream, {});
  waitFor(*this, stream.end, stream.device);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return enter([&](State &state) {
    required(stream) =
        state.streams.add({state.currentDevice(), !(flags & CU_STREAM_NON_BLOCKING)});
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  return enter([&](State &state) { state.streams.remove(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return enter([&](State &state) { state.synchronize(state.stream(stream)); });
}

// Work runs only when the host waits, so to ask whether it is done has to be a wait.
CUresult cuStreamQuery(CUstream stream) { return cuStreamSynchronize(stream); }
CUresult cuEventQuery(CUevent event) { return cuEventSynchronize(event); }

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return enter([&](State &state) {
    CUstream_st &stream = state.stream(handle);
    const std::optional<StreamPoint> &point = state.events[event].point;
    if (!point)
      return;
    StreamPoint &end = stream.end;
    if (end.capture && end.capture != point->capture)
      spoil(*end.capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
            "a stream that is being captured cannot wait for an event from outside its capture");
    if (!point->capture) {
      end.task = state.queue.enqueue({}, stream.device, {end.task, point->task});
      return;
    }
    if (!point->capture->origin)
      fail(CUDA_ERROR_INVALID_VALUE, "the event was recorded in a capture that has ended");
    end.capture = point->capture;
    end.nodes.insert(end.nodes.end(), point->nodes.begin(), point->nodes.end());
  });
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return enter([&](State &state) {
    CUstream_st &stream = state.stream(handle);
    if (&stream != handle)
      fail(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
    if (stream.end.capture)
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    stream.end.capture = std::make_shared<Capture>(Capture{.origin = handle});
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  return enter([&](State &state) {
    required(graph) = nullptr;
    StreamPoint end = state.stream(handle).end;
    if (!end.capture)
      fail(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    if (end.capture->origin != handle)
      spoil(*end.capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another stream began this capture");
    end.capture->origin = nullptr;
    for (const auto &[stream, owned] : state.streams.all)
      if (stream->end.capture == end.capture)
        stream->end = {stream->end.task};
    if (end.capture->isInvalid)
      fail(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error spoilt this capture");
    if (!isJoined(end.capture->graph, end.nodes))
      fail(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream that joined the capture was not awaited");
    *graph = state.graphs.add(std::move(end.capture->graph));
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  return enter([&](State &state) {
    const Capture *capture = state.stream(handle).end.capture.get();
    required(status) = !capture             ? CU_STREAM_CAPTURE_STATUS_NONE
                       : capture->isInvalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                            : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  });
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return enter([&](State &state) {
    required(event) = state.events.add({state.currentDevice(), !(flags & CU_EVENT_DISABLE_TIMING)});
  });
}

CUresult cuEventDestroy(CUevent event) {
  return enter([&](State &state) { state.events.remove(event); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return enter([&](State &state) {
    CUstream_st &stream = state.stream(handle);
    if (state.events[event].device != stream.device)
      fail(CUDA_ERROR_INVALID_HANDLE, "the event and the stream belong to different devices");
    if (!stream.end.capture)
      state.submit(stream, {});
    event->point = stream.end;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return enter([&](State &state) {
    if (state.events[event].point)
      waitFor(state, *event->point, event->device);
  });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  return enter([&](State &state) {
    for (CUevent event : {start, end}) {
      if (!state.events[event].hasTiming || !event->point || event->point->capture)
        fail(CUDA_ERROR_INVALID_HANDLE, "the event has no timing, or has not been recorded");
      if (!event->point->task->isDone)
        fail(CUDA_ERROR_NOT_READY, "the host has not waited for the event");
    }
    required(milliseconds) = 0;
  });
}
