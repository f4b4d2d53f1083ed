#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "gpu/backends/nccl_backend.hpp"
#include "vendor/cuda/nccl.hpp"
#include "vendor/home_thread.hpp"

namespace rw::gpu::backends {

/// A non-blocking NCCL communicator, with the rules for using one: nothing may follow a call until it is no longer in
/// progress, and no thread may be inside NCCL while another aborts.
class NcclSession {
 public:
  NcclSession(std::shared_ptr<const Context> context, const vendor::cuda::Nccl& nccl)
      : context_(std::move(context)), nccl_(nccl) {}
  ~NcclSession() { close(); }

  const vendor::cuda::Nccl& nccl() const { return nccl_; }

  Status join(const NcclRankInfo& self, Deadline deadline);

  /// Makes `calls(comm)` as one group, and returns once NCCL has put their work on its stream.
  Status group(Deadline deadline, const std::function<ncclResult_t(ncclComm_t)>& calls);

  /// An error that NCCL has found in the background. It does not wait for a thread that is inside group().
  Status check();

  /// Releases a thread that waits in group().
  void give_up() { has_given_up_ = true; }

  /// Aborts the communicator, which ends its kernels. It blocks, for ever if a graph still holds one of them.
  void close();

 private:
  /// Runs `calls()` in the GPU's context, on a thread that NCCL may keep using. Requires the mutex.
  Status enter(const std::function<Status()>& calls);
  Status settle(const char* function, ncclResult_t result, Deadline deadline);

  std::shared_ptr<const Context> context_;
  vendor::cuda::Nccl nccl_;
  std::atomic<bool> has_given_up_ = false;
  std::mutex mutex_;  ///< Held while a thread is inside NCCL.
  ncclComm_t comm_ = nullptr;
  std::optional<vendor::HomeThread> home_;
};

}  // namespace rw::gpu::backends
