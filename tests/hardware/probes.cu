// Kernels that only the check needs.
#include "gpu/kernels/bodies.hpp"
#include "gpu/kernels/cuda_ops.cuh"

using namespace rw::gpu::kernels;

/// Row r of the grid plays rank r. Launched cooperatively, it is the one way to put several ranks on one GPU for which
/// CUDA guarantees that all of them run.
extern "C" __global__ void __launch_bounds__(kBlockThreads, 1) play_ranks(const AllReduceArgs* __restrict__ calls) {
  CudaOps machine;
  const AllReduceArgs& call = calls[blockIdx.y];
  if (call.algorithm == DeviceAlgorithm::kOneShot) {
    one_shot_all_reduce(machine, call);
  } else {
    two_shot_all_reduce(machine, call);
  }
}

/// The smallest step that the deadlines' clock is seen to take, or 0 if it stands still.
extern "C" __global__ void find_clock_tick(std::uint64_t* tick_ns) {
  const CudaOps machine;
  std::uint64_t smallest = 0;
  std::uint64_t last = machine.now_ns();
  for (int i = 0; i < 1'000'000; ++i) {
    const std::uint64_t now = machine.now_ns();
    if (now != last && (smallest == 0 || now - last < smallest)) smallest = now - last;
    last = now;
  }
  *tick_ns = smallest;
}
