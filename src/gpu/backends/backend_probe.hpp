#pragma once

#include "gpu/backends/backend.hpp"

namespace rw::gpu::backends {

/// Proves a backend by running its real calls on changing data, and checking every result on the host. Only this can
/// show that a signal does not overtake its bytes on a link. All ranks run it together.
class BackendProbe {
 public:
  /// Nothing is allocated later, when a peer's kernel may be waiting.
  static Result<std::shared_ptr<BackendProbe>> create(std::shared_ptr<const Context> context, int rank, int ranks);

  /// `seed` is the same on all ranks. With `any_order` it also tries the backend's own arithmetic.
  Status run(Backend& backend, std::uint64_t seed, bool any_order, Deadline deadline) const;

 private:
  struct Trial;

  BackendProbe(std::shared_ptr<const Context> context, int rank, int ranks)
      : context_(std::move(context)), rank_(rank), ranks_(ranks) {}
  Status attempt(Backend& backend, const Trial& trial, Deadline deadline) const;
  std::uint32_t expected(const Trial& trial, std::size_t index) const;

  std::shared_ptr<const Context> context_;
  int rank_;
  int ranks_;
  vendor::cuda::CudaStream stream_;  ///< Its own, since a backend that fails may leave it stuck.
  vendor::cuda::DeviceMemory in_;
  vendor::cuda::DeviceMemory out_;
  vendor::cuda::PinnedMemory host_;
};

}  // namespace rw::gpu::backends
