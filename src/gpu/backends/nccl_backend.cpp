#include "gpu/backends/nccl_backend.hpp"

#include <cstring>

#include "calls/nccl_calls.hpp"
#include "util/settings.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::gpu::backends {
namespace {

constexpr Duration kMaxAbort = std::chrono::seconds(2);

/// A non-blocking communicator starts a thread for every call, so it serves only where a blocking one could hang.
/// NCCL_COMM_BLOCKING overrides what we ask for.
bool is_blocking(const vendor::Nccl& nccl) {
  const std::string forced = process_environment("NCCL_COMM_BLOCKING").value_or("");
  return forced == "1" || (forced != "0" && nccl.can_interrupt());
}

}  // namespace

Result<NcclJobId> invite_to_nccl(const Context& context, int rank, bool is_optional) {
  RW_ASSIGN(const vendor::Nccl nccl, vendor::Nccl::load());
  if (is_blocking(nccl) && !nccl.can_interrupt()) {
    return make_error(RW_ERROR_UNAVAILABLE,
                      "NCCL_COMM_BLOCKING is set, so the calls of an NCCL before 2.22 would have no deadline");
  }
  if (is_optional && nccl.version / 100 == 222 && process_environment("NCCL_RUNTIME_CONNECT") != "0") {
    return make_error(RW_ERROR_UNAVAILABLE,
                      "2.22 crashes if a connection on first use fails; set NCCL_RUNTIME_CONNECT=0");
  }
  const vendor::cuda::CudaScope scope = context.device->enter();
  NcclJobId nccl_id = {nccl.version, {}};
  if (rank != 0) return nccl_id;
  vendor::ncclUniqueId id{};
  RW_TRY(RW_NCCL(nccl, ncclGetUniqueId, &id));
  nccl_id.id.assign(id.internal, sizeof id.internal);
  return nccl_id;
}

NcclBackend::NcclBackend(std::shared_ptr<const Context> context, const vendor::Nccl& nccl, NcclRankInfo self)
    : context_(std::move(context)),
      device_(*context_->device),
      self_(std::move(self)),
      is_blocking_(is_blocking(nccl) && !self_.caller_may_be_in_group),
      reducer_(*context_, self_.rank, self_.ranks, std::bind_front(&NcclBackend::group, this)),
      session_(std::make_shared<vendor::NcclSession>(nccl, [context = context_](const auto& calls) -> Status {
        const vendor::cuda::CudaScope scope = context->device->enter();
        RW_TRY(scope.status());
        return calls();
      })) {}

Result<std::shared_ptr<NcclBackend>> NcclBackend::create(std::shared_ptr<const Context> context,
                                                         const NcclRankInfo& self, Deadline deadline) {
  RW_ASSIGN(const vendor::Nccl nccl, vendor::Nccl::load());
  std::shared_ptr<NcclBackend> backend(new NcclBackend(std::move(context), nccl, self));
  const vendor::cuda::CudaDevice& device = backend->device_;
  RW_TRY(backend->marks_.open(device));
  RW_TRY(backend->reducer_.open(deadline));
  RW_ASSIGN(backend->barrier_, device.allocate(self.ranks));
  if (backend->is_blocking_) return backend;
  RW_ASSIGN(backend->detour_, device.create_stream());
  RW_ASSIGN(backend->handover_, device.create_event(CU_EVENT_DISABLE_TIMING));
  return backend;
}

Status NcclBackend::join(const std::string& job_id, Deadline deadline) {
  vendor::ncclUniqueId id{};
  if (job_id.size() != sizeof id) return make_error(RW_ERROR_MISMATCH, "rank 0 sent no NCCL id");
  std::memcpy(&id, job_id.data(), sizeof id);
  if (self_.caller_may_be_in_group) session_->keep_off_callers_threads();
  const auto prepare_thread = [&] { vendor::cuda::ignore_captures(device_.driver()); };
  return is_blocking_ ? session_->join_blocking(id, self_.rank, self_.ranks, deadline, prepare_thread)
                      : session_->join_nonblocking(id, self_.rank, self_.ranks, deadline, prepare_thread);
}

Status NcclBackend::watched(monitor::GpuWait wait, CUstream stream, const auto& enqueue) {
  return marks_.around(std::move(wait), stream, [&] {
    if (stream != CU_STREAM_PER_THREAD || is_blocking_) return enqueue(stream);
    // NCCL launches from a thread of its own, on which this handle would name another stream.
    RW_TRY(put_after(stream, detour_.get()));
    RW_TRY(enqueue(detour_.get()));
    return put_after(detour_.get(), stream);
  });
}

Status NcclBackend::run(const kernels::DeviceCall& call, CUstream stream) {
  return watched({{call.number, call.signature}, {}, true, call.is_captured}, stream, [&](CUstream used) {
    return call.algorithm == kernels::DeviceAlgorithm::kByNccl ? pass_on(call, used) : reducer_.run(call, used);
  });
}

Status NcclBackend::transfer(std::span<const kernels::DeviceCall* const> calls, CUstream stream) {
  const kernels::DeviceCall& first = *calls.front();
  monitor::GpuWait wait{{first.number, first.signature}, {}, true, first.is_captured};
  for (const kernels::DeviceCall* call : calls) {
    wait.peers.push_back(call->peer);
    monitor::note_transfer(wait.transfers, {call->peer, call->is_send(), call->number});
  }
  std::ranges::sort(wait.peers);
  wait.peers.erase(std::unique(wait.peers.begin(), wait.peers.end()), wait.peers.end());
  return watched(std::move(wait), stream, [&](CUstream used) {
    return group(used, [&](vendor::NcclGroup& nccl) {
      for (const kernels::DeviceCall* call : calls) calls::add_to(nccl, *call, self_.rank, self_.ranks);
    });
  });
}

Status NcclBackend::pass_on(const kernels::DeviceCall& call, CUstream stream) {
  if (call.kind() == algorithms::Collective::kBarrier) {
    std::byte* const bytes = vendor::cuda::pointer_to(barrier_);
    return group(stream, [&](vendor::NcclGroup& nccl) { nccl.all_gather({bytes + self_.rank, bytes, 1}); });
  }
  calls::Description apart = call;
  StreamCopy copy(device_, stream);
  if (calls::swaps_in_place(call)) {
    std::size_t end = 0;
    call.in_blocks.for_each_range(call.in, self_.ranks, [&](std::span<const std::byte> range) {
      end = std::max<std::size_t>(end, range.data() + range.size() - call.in);
    });
    RW_ASSIGN(apart.in, copy.of(call.in, end));
  }
  return group(stream, [&](vendor::NcclGroup& nccl) { calls::add_to(nccl, apart, self_.rank, self_.ranks); });
}

Status NcclBackend::check() {
  RW_TRY(kernels::read_failure(reducer_.record(), {.rank = self_.rank, .numbers = self_.numbers}));
  const Status state = session_->check();
  return state.ok() ? Status() : make_error(state.code(), "rank {}: {}", self_.numbers(self_.rank), state.message());
}

bool NcclBackend::stop() {
  kernels::request_stop(reducer_.record());
  session_->give_up();
  // A call that has begun waits in NCCL until the abort.
  Progress progress;
  marks_.read(progress);
  return !progress.waits.empty() || kernels::is_holding(reducer_.record());
}

void NcclBackend::abort() {
  stop();
  static_cast<void>(vendor::cuda::call_driver(kMaxAbort, "NCCL aborted", [session = session_](auto&) {
    session->close();
    return Status();
  }));
}

Status NcclBackend::restart_count() {
  marks_.restart();
  return {};
}

Status NcclBackend::put_after(CUstream first, CUstream second) const {
  RW_TRY(RW_CUDA(device_, cuEventRecord, handover_.get(), first));
  return RW_CUDA(device_, cuStreamWaitEvent, second, handover_.get(), 0);
}

Status NcclBackend::group(CUstream stream, const std::function<void(vendor::NcclGroup&)>& calls) {
  // The watcher's deadline comes first, since it can say who is at fault.
  Status status = session_->group(stream, Deadline::after(2 * self_.timeout), calls);
  // NCCL has by now told its earlier kernels to end, whose guards must not wait for the watcher to hear of it.
  if (!status.ok()) kernels::request_stop(reducer_.record());
  return status;
}

}  // namespace rw::gpu::backends
