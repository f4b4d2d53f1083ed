// Reductions with the host's bits, on NCCL's links: NCCL carries the raw operands, and we fold them.
//
// A large message goes in chunks through the two halves of a scratch buffer. A second stream folds one chunk while NCCL
// brings the next, and sends the result of the one before.
#pragma once

#include "gpu/backends/backend.hpp"
#include "gpu/backends/host_folder.hpp"
#include "vendor/nccl.hpp"

namespace rw::gpu::backends {

class ExactReducer {
 public:
  /// Puts one group of NCCL's calls on a stream.
  using Group = std::function<Status(CUstream, const std::function<void(vendor::NcclGroup&)>&)>;

  /// `context` must outlive it.
  ExactReducer(const Context& context, int rank, int ranks, Group group)
      : context_(context), device_(*context.device), rank_(rank), ranks_(ranks), group_(std::move(group)) {}

  /// Allocates all that it will need.
  Status open(Deadline deadline);

  Status run(const kernels::DeviceCall& call, CUstream stream);

  /// Where an overlap of two launches is reported, and through which a failed call holds its stream.
  kernels::ProgressRecord& record() const { return *static_cast<kernels::ProgressRecord*>(record_.get()); }

 private:
  /// One chunk: each rank p gets `bytes` of `in`, from `in_offset + p * in_stride` on, unless only `root` does. What
  /// arrives is folded into `out`, from `out_offset` on. With `is_shared`, the ranks then gather these results.
  struct Chunk {
    std::size_t in_offset;
    std::size_t in_stride;
    std::size_t out_offset;
    std::size_t bytes;
    bool is_shared;
  };

  std::size_t stride() const;
  std::vector<Chunk> cut(const kernels::DeviceCall& call) const;
  Status guard(bool starts, const kernels::DeviceCall& call, CUstream stream);
  Status bring(const kernels::DeviceCall& call, const Chunk& chunk, std::byte* landing, CUstream stream) const;
  Status fold(const kernels::DeviceCall& call, const Chunk& chunk, std::byte* landing, CUstream stream);
  Status share(const kernels::DeviceCall& call, const Chunk& chunk, CUstream stream) const;

  const Context& context_;
  const vendor::cuda::CudaDevice& device_;
  const int rank_;
  const int ranks_;
  const Group group_;
  vendor::cuda::DeviceMemory scratch_;
  vendor::cuda::DeviceMemory lock_;
  vendor::cuda::PinnedMemory record_;
  kernels::ProgressRecord* record_for_kernels_ = nullptr;
  std::array<vendor::cuda::CudaStream, 2>
      folding_;  ///< The second is for captures, which a stream joins until they end.
  vendor::cuda::CudaEvent arrived_;
  std::array<vendor::cuda::CudaEvent, 2> folded_;  ///< By half.
  HostFolder on_host_;                             ///< Open only if there are no kernels.
};

}  // namespace rw::gpu::backends
