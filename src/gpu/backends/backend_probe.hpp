#pragma once

#include "gpu/backends/backend.hpp"

namespace rw::gpu::backends {

/// Proves a backend by running its real calls on changing data, and checking every result on the host. Only this can
/// show that a signal does not overtake its bytes on a link. All ranks run it together.
class BackendProbe {
 public:
  /// Nothing is allocated later, when a peer's kernel may be waiting.
  static Result<std::shared_ptr<BackendProbe>> create(std::shared_ptr<const Context> context, int rank, int ranks);

  /// What the backend will be used for.
  enum class Use : std::uint8_t {
    kKernels,
    kNccl,
    kNcclAlone,  ///< It will seldom carry operands to every rank, and connecting all pairs of a large job takes
                 ///< minutes.
  };

  /// `seed` is the same on all ranks.
  Status run(Backend& backend, Use use, std::uint64_t seed, Deadline deadline) const;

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
