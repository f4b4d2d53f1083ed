// For a driver that cannot load our kernels: the fold and the guard of an exact reduction, done by the CPU in the
// stream's order. It is slow, and gives the same bits.
#pragma once

#include <functional>
#include <list>

#include "gpu/kernels/arguments.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::gpu::backends {

class HostFolder {
 public:
  /// No fold's operands may span more than `bytes`. `device` must outlive this.
  Status open(const vendor::cuda::CudaDevice& device, std::size_t bytes);

  /// Folds must keep one order, since they share memory.
  Status fold(const kernels::FoldCall& call, CUstream stream, bool is_captured);

  /// As the guard kernel. `record` is at the host's address.
  Status guard(kernels::ProgressRecord& record, bool starts, CUstream stream, bool is_captured);

 private:
  Status enqueue(std::function<void()> work, CUstream stream, bool is_captured);

  const vendor::cuda::CudaDevice* device_ = nullptr;
  vendor::cuda::PinnedMemory operands_;
  std::atomic<bool> is_taken_ = false;
  std::list<std::function<void()>> captured_;  ///< A graph may run them at any time.
};

}  // namespace rw::gpu::backends
