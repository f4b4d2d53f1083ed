// A stream is a thread with a queue, and a graph is a list of its work, with what each step waits for.
#include <algorithm>
#include <condition_variable>
#include <deque>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include "fakes/nvidia/fake_cuda/driver.hpp"

using Work = std::function<void()>;
using Clock = std::chrono::steady_clock;

/// Places in a graph's list. Wherever one is, so are all that it waits for.
using Steps = std::set<std::size_t>;

struct Step {
  Work work;
  Steps after;
  std::function<Work()> at_launch = {};  ///< An external event's node binds to the event's state at each launch.
};

struct CUgraph_st {
  std::vector<Step> steps;
  cuuint64_t id = 0;
  CUstream origin = nullptr;  ///< Null once the capture has ended.
};

struct CUgraphExec_st {
  std::vector<Step> steps;
};

struct CUstream_st {
  CUcontext context = nullptr;
  std::deque<Work> queue = {};
  bool is_blocking = true;  ///< It and the legacy stream wait for each other.
  bool is_legacy = false;
  std::uint64_t pushed = 0;
  std::uint64_t done = 0;
  bool is_busy = false;
  bool is_destroyed = false;
  std::condition_variable has_work = {};
  std::shared_ptr<CUgraph_st> capture = {};
  Steps captured = {};
};

struct CUevent_st {
  unsigned flags = 0;
  std::shared_ptr<std::optional<Clock::time_point>> reached = {};  ///< Null until it is first recorded.
  std::shared_ptr<CUgraph_st> capture = {};
  Steps captured = {};
};

namespace fake_cuda {
namespace {

/// Never destroyed, as the streams' threads outlive main().
struct Streams {
  std::mutex mutex;
  std::condition_variable progressed;
  std::map<CUstream, std::shared_ptr<CUstream_st>> all;
  std::map<std::pair<CUcontext, std::thread::id>, CUstream> defaults;  ///< The legacy stream has no thread.
  int captures = 0;
  cuuint64_t last_capture_id = 0;
};
auto& streams = *new Streams;

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void serve(const std::shared_ptr<CUstream_st>& stream) {
  for (std::unique_lock lock(streams.mutex);;) {
    stream->has_work.wait(lock, [&] { return !stream->queue.empty() || stream->is_destroyed; });
    if (stream->queue.empty()) return void(streams.all.erase(stream.get()));
    Work work = std::move(stream->queue.front());
    stream->queue.pop_front();
    lock.unlock();
    if (stream->context->sticky_error == CUDA_SUCCESS) work();
    work = nullptr;
    lock.lock();
    ++stream->done;
    stream->is_busy = !stream->queue.empty();
    streams.progressed.notify_all();
  }
}

CUstream start_stream() {
  const auto stream = std::make_shared<CUstream_st>();
  stream->context = current_context();
  streams.all[stream.get()] = stream;
  std::thread(serve, stream).detach();
  return stream.get();
}

/// Calls `action(stream)` under the lock, if the handle names a stream of the current context.
CUresult with_stream(CUstream handle, auto action) {
  FAKE_TRY(check_context());
  const std::lock_guard lock(streams.mutex);
  if (handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD) {
    const std::thread::id owner = handle == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id();
    CUstream& standing = streams.defaults[{current_context(), owner}];
    if (standing == nullptr) standing = start_stream();
    standing->is_legacy = handle != CU_STREAM_PER_THREAD;
    handle = standing;
  }
  if (!streams.all.contains(handle) || handle->is_destroyed || handle->context != current_context()) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  return action(*handle);
}

bool are_tied(const CUstream_st& one, const CUstream_st& other) {
  return one.context == other.context && one.is_blocking && other.is_blocking && one.is_legacy != other.is_legacy;
}

CUresult check_no_implicit_capture(const CUstream_st& stream) {
  const auto is_captured = [&](const auto& entry) { return are_tied(stream, *entry.first) && entry.first->capture; };
  return std::ranges::any_of(streams.all, is_captured) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

Work after_tied_streams(const CUstream_st& stream, Work work) {
  for (const auto& [handle, other] : streams.all) {
    if (!are_tied(stream, *other) || other->done == other->pushed) continue;
    work = [earlier = other, count = other->pushed, then = std::move(work)] {
      std::unique_lock lock(streams.mutex);
      streams.progressed.wait(lock, [&] { return earlier->done >= count; });
      lock.unlock();
      then();
    };
  }
  return work;
}

CUresult push(CUstream_st& stream, Work work) {
  FAKE_TRY(check_no_implicit_capture(stream));
  if (stream.capture) {
    stream.capture->steps.push_back({std::move(work), stream.captured});
    stream.captured.insert(stream.capture->steps.size() - 1);
  } else {
    stream.queue.push_back(after_tied_streams(stream, std::move(work)));
    ++stream.pushed;
    stream.is_busy = true;
    stream.has_work.notify_one();
  }
  return CUDA_SUCCESS;
}

Work record(CUevent event) {
  event->reached = std::make_shared<std::optional<Clock::time_point>>();
  return [reached = event->reached] {
    const std::lock_guard lock(streams.mutex);
    *reached = Clock::now();
    streams.progressed.notify_all();
  };
}

Work wait_for(CUevent event) {
  return [reached = event->reached] {
    std::unique_lock lock(streams.mutex);
    streams.progressed.wait(lock, [&] { return !reached || reached->has_value(); });
  };
}

CUresult push_external(CUstream_st& stream, std::function<Work()> at_launch) {
  if (!stream.capture) return CUDA_ERROR_ILLEGAL_STATE;
  FAKE_TRY(push(stream, {}));
  stream.capture->steps.back().at_launch = std::move(at_launch);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult enqueue(CUstream stream, Work work) {
  return with_stream(stream, [&](CUstream_st& target) { return push(target, std::move(work)); });
}

CUresult check_not_capturing() {
  FAKE_TRY(check_context());
  const std::lock_guard lock(streams.mutex);
  const bool is_forbidden = streams.captures > 0 && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return is_forbidden ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

void wait_for_gpu() {
  std::unique_lock lock(streams.mutex);
  streams.progressed.wait(lock, [] {
    return std::none_of(streams.all.begin(), streams.all.end(),
                        [](auto& entry) { return entry.first->context == current_context() && entry.first->is_busy; });
  });
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  FAKE_TRY(check_context());
  const std::lock_guard lock(streams.mutex);
  *stream = start_stream();
  (*stream)->is_blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  ++live;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle) {
  return with_stream(handle, [](CUstream_st& stream) {
    stream.is_destroyed = true;
    stream.has_work.notify_one();
    --live;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamQuery(CUstream handle) {
  FAKE_TRY(check_not_capturing());
  return with_stream(handle, [](CUstream_st& stream) {
    if (stream.capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    return stream.is_busy ? CUDA_ERROR_NOT_READY : stream.context->sticky_error.load();
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* argument) {
  ++counts().host_functions;
  return enqueue(stream, [=] { function(argument); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  FAKE_TRY(check_context());
  *event = new CUevent_st{flags};
  ++live;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  --live;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return with_stream(handle, [&](CUstream_st& stream) {
    event->capture = stream.capture;
    event->captured = stream.captured;
    if (stream.capture) return CUDA_SUCCESS;
    return push(stream, record(event));
  });
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream handle, unsigned flags) {
  if (flags != CU_EVENT_RECORD_EXTERNAL) return cuEventRecord(event, handle);
  return with_stream(handle,
                     [&](CUstream_st& stream) { return push_external(stream, [event] { return record(event); }); });
}

CUresult cuEventQuery(CUevent event) {
  FAKE_TRY(check_not_capturing());
  const std::lock_guard lock(streams.mutex);
  if (event->capture) return CUDA_ERROR_CAPTURED_EVENT;
  return !event->reached || *event->reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  const std::lock_guard lock(streams.mutex);
  if (!start->reached || !end->reached || ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) != 0) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (!*start->reached || !*end->reached) return CUDA_ERROR_NOT_READY;
  *milliseconds = std::chrono::duration<float, std::milli>(**end->reached - **start->reached).count();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return with_stream(handle, [&](CUstream_st& stream) {
    if (flags == CU_EVENT_WAIT_EXTERNAL) return push_external(stream, [event] { return wait_for(event); });
    // A stream joins a capture by waiting for one of its events.
    if (!stream.capture && event->capture && event->capture->origin != nullptr) stream.capture = event->capture;
    if (event->capture != stream.capture) return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    stream.captured.insert(event->captured.begin(), event->captured.end());
    if (stream.capture || !event->reached) return CUDA_SUCCESS;
    return push(stream, wait_for(event));
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode /*mode*/) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  return with_stream(handle, [](CUstream_st& stream) {
    if (stream.capture) return CUDA_ERROR_ILLEGAL_STATE;
    stream.capture = std::make_shared<CUgraph_st>(CUgraph_st{{}, ++streams.last_capture_id, &stream});
    ++streams.captures;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return with_stream(handle, [&](CUstream_st& stream) {
    if (!stream.capture) return CUDA_ERROR_ILLEGAL_STATE;
    if (stream.capture->origin != &stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
    const std::shared_ptr<CUgraph_st> ended = stream.capture;
    const bool is_joined = stream.captured.size() == ended->steps.size();
    ended->origin = nullptr;
    for (const auto& [member, owner] : streams.all) {
      if (member->capture != ended) continue;
      member->capture = nullptr;
      member->captured.clear();
    }
    --streams.captures;
    if (!is_joined) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    *graph = new CUgraph_st(std::move(*ended));
    return CUDA_SUCCESS;
  });
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph* /*graph*/, const CUgraphNode** /*nodes*/,
                                              std::size_t* /*count*/) {
  return with_stream(handle, [&](CUstream_st& stream) {
    FAKE_TRY(check_no_implicit_capture(stream));
    *status = stream.capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream.capture) *id = stream.capture->id;
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphInstantiate(CUgraphExec* runnable, CUgraph graph, unsigned long long /*flags*/) {
  FAKE_TRY(check_context());
  *runnable = new CUgraphExec_st{graph->steps};
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec runnable, CUstream stream) {
  std::vector<Step> bound = runnable->steps;
  for (Step& step : bound) {
    const std::lock_guard lock(streams.mutex);
    if (step.at_launch) step.work = step.at_launch();
  }
  return enqueue(stream, [steps = std::move(bound), context = current_context()] {
    std::vector<std::shared_future<void>> runs;
    for (const Step& step : steps) {
      std::vector<std::shared_future<void>> earlier;
      for (const std::size_t place : step.after) earlier.push_back(runs[place]);
      runs.push_back(std::async(std::launch::async, [&step, earlier, context] {
        for (const auto& run : earlier) run.wait();
        if (context->sticky_error == CUDA_SUCCESS) step.work();
      }));
    }
    for (const auto& run : runs) run.wait();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec runnable) {
  delete runnable;
  return CUDA_SUCCESS;
}
