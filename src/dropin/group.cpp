#include "dropin/group.hpp"

namespace rw::dropin {
namespace {

struct GroupedCall {
  std::shared_ptr<Session> session;
  Request request;
  std::optional<gpu::kernels::DeviceCall> ours;

  bool is_our_transfer() const { return ours && ours->is_point_to_point(); }
};

struct Queued {
  std::vector<GroupedCall> calls;
  ncclResult_t refusal = vendor::ncclSuccess;
  std::vector<std::pair<std::function<void()>, std::function<ncclResult_t()>>> after_nccl;
};

// Neither has a destructor, since a thread's exit handlers may still make calls.
thread_local int group_depth = 0;
thread_local Queued* queued = nullptr;

Queued& queue() { return queued != nullptr ? *queued : *(queued = new Queued); }
std::unique_ptr<Queued> take_queue() { return std::unique_ptr<Queued>(std::exchange(queued, nullptr)); }

/// Those of the first one's communicator.
Status launch_transfers(std::span<GroupedCall> calls) {
  const std::shared_ptr<Session> session = calls.front().session;
  std::vector<gpu::kernels::DeviceCall> transfers;
  std::vector<void*> streams;
  for (GroupedCall& call : calls) {
    if (call.session != session || !call.is_our_transfer()) continue;
    transfers.push_back(std::move(*std::exchange(call.ours, std::nullopt)));
    if (std::ranges::count(streams, call.request.stream) == 0) streams.push_back(call.request.stream);
  }
  return session->enqueue_transfers(std::move(transfers), streams);
}

/// In the order of the calls, since ranks may group them differently. Nothing here waits for a peer.
ncclResult_t launch(std::span<GroupedCall> calls) {
  ncclResult_t result = vendor::ncclSuccess;
  for (GroupedCall& call : calls) {
    if (!call.ours) {
      call.session->record_passed_on(call.request);
    } else if (!call.is_our_transfer()) {
      result = worse(result, refuse_unless_ok(call.session->enqueue_collective(*call.ours, call.request.stream,
                                                                               call.request.launched)));
    }
  }
  for (std::size_t first = 0; first < calls.size(); ++first) {
    if (calls[first].is_our_transfer())
      result = worse(result, refuse_unless_ok(launch_transfers(calls.subspan(first))));
  }
  return result;
}

ncclResult_t refuse_unopened(rw_nccl_name name) {
  return refuse(make_error(RW_ERROR_MISMATCH, "{}: this thread is in no group", name_of(name)));
}

}  // namespace

ncclResult_t group_start() {
  ++group_depth;
  return has_nccl() ? call_nccl(RW_ncclGroupStart) : vendor::ncclSuccess;
}

ncclResult_t group_end() {
  if (group_depth == 0) return has_nccl() ? call_nccl(RW_ncclGroupEnd) : refuse_unopened(RW_ncclGroupEnd);
  const std::unique_ptr<Queued> ended = --group_depth == 0 ? take_queue() : nullptr;
  // Ours go first. NCCL may wait here to connect, or to load a kernel, until ours have ended.
  ncclResult_t result = ended ? ended->refusal : vendor::ncclSuccess;
  if (ended && !has_failed(result)) result = guarded([&] { return launch(ended->calls); });
  if (has_nccl()) result = worse(result, call_nccl(RW_ncclGroupEnd));
  if (!ended) return result;
  for (const GroupedCall& call : ended->calls)
    if (has_failed(result)) call.session->sentinel().tell_failure();
  ended->calls.clear();
  for (const auto& [begin, wait] : ended->after_nccl) begin();
  for (const auto& [begin, wait] : ended->after_nccl) result = worse(result, wait());
  return result;
}

ncclResult_t group_simulate_end(void* estimate) {
  group_depth = std::max(group_depth - 1, 0);
  if (group_depth == 0) take_queue();
  return call_nccl(RW_ncclGroupSimulateEnd, estimate);
}

ncclResult_t submit(std::shared_ptr<Session> session, const Request& request,
                    std::optional<gpu::kernels::DeviceCall> ours) {
  GroupedCall call{std::move(session), request, std::move(ours)};
  if (group_depth == 0) return launch({&call, 1});
  queue().calls.push_back(std::move(call));
  return vendor::ncclSuccess;
}

ncclResult_t note_in_group(ncclResult_t result) {
  if (group_depth != 0 && has_failed(result)) queue().refusal = worse(queue().refusal, result);
  return result;
}

ncclResult_t after_nccl(std::function<void()> begin, std::function<ncclResult_t()> wait) {
  if (group_depth != 0) {
    queue().after_nccl.emplace_back(std::move(begin), std::move(wait));
    return vendor::ncclSuccess;
  }
  begin();
  return wait();
}

}  // namespace rw::dropin
