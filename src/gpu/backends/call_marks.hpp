// Which of its calls NCCL is running. NCCL does not tell, and a call that is passed on must launch nothing of ours. So
// the stream itself writes a mark into host memory before and after each, in a graph too.
#pragma once

#include <deque>
#include <mutex>

#include "gpu/backends/backend.hpp"

namespace rw::gpu::backends {

class CallMarks {
 public:
  /// `device` must outlive this.
  Status open(const vendor::cuda::CudaDevice& device);

  /// Puts `enqueue()`, which waits as `wait` describes, between two marks on the stream.
  Status around(monitor::GpuWait wait, CUstream stream, const auto& enqueue) {
    const bool is_captured = wait.is_replay;
    const std::uint32_t id = note(std::move(wait));
    RW_TRY(write(is_captured, id * 2 + 1, stream));
    is_capturing_ = is_captured;
    const Status enqueued = enqueue();
    is_capturing_ = false;
    RW_TRY(enqueued);
    return write(is_captured, id * 2, stream);
  }

  /// Adds the calls that have begun and not ended. Any thread may call it.
  void read(Progress& progress);

  /// Forgets the calls so far, none of which may be running.
  void restart();

 private:
  /// Direct calls keep their order. Launches of graphs may run beside them.
  struct Watched {
    std::uint32_t mark = 0;
    std::uint64_t changes = 0;
  };

  std::uint32_t note(monitor::GpuWait wait);
  Status write(bool is_captured, std::uint32_t mark, CUstream stream) const;

  const vendor::cuda::CudaDevice* device_ = nullptr;
  vendor::cuda::PinnedMemory words_;
  std::byte* words_for_gpu_ = nullptr;
  std::atomic<bool> is_capturing_ = false;  ///< Nothing runs then, but the caller may be waiting in NCCL to connect.

  std::mutex mutex_;  ///< Guards all that follows.
  std::array<Watched, 2> watched_;
  std::deque<std::pair<std::uint32_t, monitor::GpuWait>>
      direct_;  ///< From the latest that was seen on, with their ids.
  std::uint32_t last_direct_id_ = 0;
  std::vector<monitor::GpuWait> captured_;  ///< By id, less one.
  std::uint64_t reached_ = 0;
  std::vector<monitor::GpuTransfer> begun_;
};

}  // namespace rw::gpu::backends
