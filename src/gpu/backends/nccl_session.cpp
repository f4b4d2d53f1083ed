#include "gpu/backends/nccl_session.hpp"

#include <cstring>
#include <thread>

#include "vendor/cuda/driver_call.hpp"

namespace rw::gpu::backends {
namespace {

/// Older versions keep the record of a non-blocking group in the caller's thread-local storage. Their own thread works
/// in it, and from 2.19 the next call or the abort writes to it, whichever thread makes that.
constexpr int kFirstWithRecordsOnTheHeap = NCCL_VERSION(2, 27, 0);

}  // namespace

Status NcclSession::enter(const std::function<Status()>& calls) {
  const auto in_context = [&]() -> Status {
    const vendor::cuda::CudaScope scope = context_->device->enter();
    RW_TRY(scope.status());
    return calls();
  };
  if (!home_) return in_context();
  return home_->run([&] {
    vendor::cuda::ignore_captures(context_->device->driver());
    return in_context();
  });
}

Status NcclSession::join(const NcclRankInfo& self, Deadline deadline) {
  ncclUniqueId id{};
  if (self.id.size() != sizeof id) return make_error(RW_ERROR_MISMATCH, "rank 0 sent no NCCL id");
  std::memcpy(&id, self.id.data(), sizeof id);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;

  const std::lock_guard lock(mutex_);
  int version = 0;
  RW_TRY(RW_NCCL(nccl_, ncclGetVersion, &version));
  if (version < kFirstWithRecordsOnTheHeap) home_.emplace("rw-nccl");
  return enter([&] {
    return settle("ncclCommInitRankConfig", nccl_.ncclCommInitRankConfig(&comm_, self.ranks, id, self.rank, &config),
                  deadline);
  });
}

Status NcclSession::group(Deadline deadline, const std::function<ncclResult_t(ncclComm_t)>& calls) {
  const std::lock_guard lock(mutex_);
  if (has_given_up_) return make_error(RW_ERROR_ABORTED, "NCCL was aborted");
  return enter([&]() -> Status {
    RW_TRY(nccl_.check("ncclGroupStart", nccl_.ncclGroupStart()));
    const ncclResult_t queued = calls(comm_);
    const ncclResult_t ended = nccl_.ncclGroupEnd();  // Even after a failure, or the thread stays in the group.
    if (queued != ncclInProgress) RW_TRY(nccl_.check("a call to NCCL", queued));
    return settle("ncclGroupEnd", ended, deadline);
  });
}

Status NcclSession::settle(const char* function, ncclResult_t result, Deadline deadline) {
  const Deadline stop_spinning = Deadline::after(std::chrono::milliseconds(1));
  while (result == ncclInProgress) {
    if (has_given_up_) return make_error(RW_ERROR_ABORTED, "NCCL was aborted");
    if (deadline.passed()) return make_error(RW_ERROR_TIMEOUT, "{} did not finish in time", function);
    if (stop_spinning.passed()) std::this_thread::sleep_for(std::chrono::microseconds(100));
    RW_TRY(RW_NCCL(nccl_, ncclCommGetAsyncError, comm_, &result));
  }
  return nccl_.check(function, result);
}

Status NcclSession::check() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || comm_ == nullptr) return {};
  ncclResult_t state = ncclSuccess;
  RW_TRY(RW_NCCL(nccl_, ncclCommGetAsyncError, comm_, &state));
  if (state == ncclSuccess || state == ncclInProgress) return {};
  return make_error(RW_ERROR_LINK, "NCCL failed: {}", nccl_.ncclGetErrorString(state));
}

void NcclSession::close() {
  give_up();
  const std::lock_guard lock(mutex_);
  if (comm_ == nullptr) return;
  const vendor::cuda::CudaScope scope = context_->device->enter();
  nccl_.ncclCommAbort(std::exchange(comm_, nullptr));  // ncclCommDestroy would wait for the other ranks.
  home_.reset();
}

}  // namespace rw::gpu::backends
