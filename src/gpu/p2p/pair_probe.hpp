// The test of an ordered pair of GPUs. A driver may claim peer access that loses data: behind an IOMMU a copy can
// report success and deliver nothing, and since copy engines and kernels take different paths, either may work alone.
// So one GPU writes a pattern both ways, and the other, which may be in another process, reads its own memory back.
#pragma once

#include "topology/machine.hpp"
#include "util/status.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::gpu::p2p {

struct LinkSpeed {
  double bandwidth_gbs = 0;
  double latency_us = 0;
};

/// One GPU's tools for the test. After a timeout its stream is stuck, so its destruction needs a timeout too.
class PairProbe {
 public:
  /// The memory that one test writes: a half by copy, and a half by kernel.
  static constexpr std::size_t kLandingBytes = std::size_t{128} << 10;

  /// `device` must outlive the probe.
  static Result<PairProbe> create(const vendor::cuda::CudaDevice& device);

  /// `landing` is the other GPU's memory, as this one addresses it.
  Status write(std::byte* landing, std::uint64_t seed, Deadline deadline) const;

  /// Reads `landing` through this GPU. RW_ERROR_LINK says which way of writing lost how much.
  Status verify(const std::byte* landing, std::uint64_t seed, Deadline deadline) const;

  /// Times copies of `bytes`, and of one word, from this GPU to `target`.
  Result<LinkSpeed> measure(std::byte* target, std::size_t bytes, Deadline deadline) const;

 private:
  explicit PairProbe(const vendor::cuda::CudaDevice& device) : device_(&device) {}
  Status finish(const char* what, Deadline deadline) const;

  const vendor::cuda::CudaDevice* device_;
  vendor::cuda::CudaModule module_;
  CUfunction store_pattern_ = nullptr;
  vendor::cuda::CudaStream stream_;
  vendor::cuda::DeviceMemory local_;
  vendor::cuda::PinnedMemory host_;
};

/// A seed that no earlier test is likely to have left in memory.
std::uint64_t fresh_seed();

/// This host's GPUs and the paths between them. It calls NVML, so it may block.
Result<topology::Machine> read_gpu_wiring();

}  // namespace rw::gpu::p2p
