// NCCL, watched from outside, so that its hangs become our errors. It takes a call whole, or else carries the operands
// of an exact reduction.
#pragma once

#include "gpu/backends/call_marks.hpp"
#include "gpu/backends/exact_reducer.hpp"

namespace rw::gpu::backends {

/// What the ranks must share before they can join.
struct NcclJobId {
  int version = 0;
  std::string id;  ///< Only rank 0 makes one.

  void fields(auto& archive) { archive(version, id); }
};

struct NcclRankInfo {
  int rank;
  int ranks;
  Duration timeout;  ///< For one call.
  RankNumbers numbers = {};
  /// NCCL would put our calls off until that group's end, so they are made from another thread.
  bool caller_may_be_in_group = false;
};

/// It may block inside NCCL, so call it with a timeout. RW_ERROR_UNAVAILABLE if there is no NCCL.
Result<NcclJobId> invite_to_nccl(const Context& context, int rank, bool is_optional);

class NcclBackend final : public Backend {
 public:
  /// Allocates all that it needs, so that no rank waits in join() for one that could not.
  static Result<std::shared_ptr<NcclBackend>> create(std::shared_ptr<const Context> context, const NcclRankInfo& self,
                                                     Deadline deadline);

  /// This and finish() may block too.
  Status join(const std::string& job_id, Deadline deadline);

  /// Instead of abort(), once all work has ended well.
  void finish() { session_->finish(); }

  Status run(const kernels::DeviceCall& call, CUstream stream) override;
  Status transfer(std::span<const kernels::DeviceCall* const> calls, CUstream stream) override;
  Status check() override;
  void read_progress(Progress& progress) override { marks_.read(progress); }
  void set_hold(bool holds) override { kernels::set_hold(reducer_.record(), holds); }
  bool stop() override;
  void abort() override;
  Status restart_count() override;

 private:
  NcclBackend(std::shared_ptr<const Context> context, const vendor::Nccl& nccl, NcclRankInfo self);

  Status watched(monitor::GpuWait wait, CUstream stream, const auto& enqueue);
  Status put_after(CUstream first, CUstream second) const;
  Status group(CUstream stream, const std::function<void(vendor::NcclGroup&)>& calls);
  Status pass_on(const kernels::DeviceCall& call, CUstream stream);

  std::shared_ptr<const Context> context_;
  const vendor::cuda::CudaDevice& device_;
  NcclRankInfo self_;
  const bool is_blocking_;
  CallMarks marks_;
  ExactReducer reducer_;
  vendor::cuda::DeviceMemory barrier_;  ///< A byte for each rank.
  vendor::cuda::CudaStream detour_;     ///< Only for a non-blocking communicator, as is the next.
  vendor::cuda::CudaEvent handover_;
  std::shared_ptr<vendor::NcclSession> session_;  ///< Last, so that NCCL's kernels end before the memory is freed.
};

}  // namespace rw::gpu::backends
