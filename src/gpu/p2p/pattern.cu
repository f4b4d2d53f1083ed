#include "gpu/p2p/pattern.hpp"

extern "C" __global__ void rw_store_pattern(const rw::gpu::p2p::PatternCall call) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  call.target[index] = rw::gpu::p2p::pattern_word(call.seed, index);
}
