// The entry points that kernels.cpp looks up by name. __grid_constant__ lets the bodies index the argument's tables
// where they lie, instead of copying them to each thread's stack.
#include "gpu/kernels/cuda_ops.cuh"
#include "gpu/kernels/movement_bodies.hpp"

using namespace rw::gpu::kernels;

extern "C" __global__ void __launch_bounds__(kBlockThreads, 1) rw_one_shot(const __grid_constant__ AllReduceArgs call) {
  CudaOps ops;
  one_shot_all_reduce(ops, call);
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, 1) rw_two_shot(const __grid_constant__ AllReduceArgs call) {
  CudaOps ops;
  two_shot_all_reduce(ops, call);
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, 1) rw_exchange(const __grid_constant__ ExchangeCall call) {
  CudaOps ops;
  exchange_parts(ops, call);
}

extern "C" __global__ void __launch_bounds__(kBlockThreads, 2) rw_transfer(const __grid_constant__ TransferCall call) {
  CudaOps ops;
  send_and_receive(ops, call);
}

extern "C" __global__ void rw_guard(const GuardCall call) {
  CudaOps ops;
  guard(ops, call);
}

extern "C" __global__ void __launch_bounds__(kFoldThreads, 8) rw_fold(const __grid_constant__ FoldCall call) {
  CudaOps ops;
  fold_operands(ops, call);
}

extern "C" __global__ void __launch_bounds__(kFoldThreads, 8) rw_scale(const __grid_constant__ ScaleCall call) {
  CudaOps ops;
  scale_operand(ops, call);
}
