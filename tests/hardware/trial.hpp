// One all-reduce whose answer is known, and one rank's buffers for it.
#pragma once

#include "gpu/kernels/protocol.hpp"
#include "hardware/gpu.hpp"

namespace rw::gpu {

enum class Placement { kAligned, kUnaligned, kInPlace };

struct Trial {
  /// Equal arguments give equal operands, in any process.
  Trial(rw_dtype type, rw_op op, std::size_t count, int ranks, std::uint64_t seed);

  rw_dtype type;
  rw_op op;
  std::size_t count;
  std::vector<Bytes> operands;
  Bytes expected;
};

/// Calls `visit` with every type and operation, until it fails.
Status for_each_reduction(const std::function<Status(rw_dtype, rw_op)>& visit);

/// Names the first byte that differs.
Status compare(std::span<const std::byte> actual, std::span<const std::byte> expected, std::string_view what);

class TrialBuffers {
 public:
  static Result<TrialBuffers> create(const Gpu& gpu, int rank, std::size_t capacity_bytes);

  /// Uploads this rank's operand, poisons the output and its surroundings, and gives the request to make.
  Result<kernels::DeviceCall> stage(const Trial& trial, kernels::DeviceAlgorithm algorithm, Placement placement) const;

  /// Checks the output, and that nothing was written beside it.
  Status verify(const Trial& trial, const kernels::DeviceCall& request) const;

 private:
  TrialBuffers(const Gpu& gpu, int rank) : gpu_(&gpu), rank_(rank) {}

  const Gpu* gpu_;
  int rank_;
  vendor::cuda::DeviceMemory in_;
  vendor::cuda::DeviceMemory out_;
};

}  // namespace rw::gpu
