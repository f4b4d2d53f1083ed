#include "gpu/backends/kernels.hpp"

#include <algorithm>
#include <climits>

#include "util/memory.hpp"
#include "vendor/cuda/driver.hpp"

RW_EMBED(rw_kernels_image, RW_FAT_BINARY);

namespace rw::gpu::backends {
namespace {

/// For the kernels that wait for nothing.
std::size_t blocks_for(std::size_t bytes) {
  return std::min<std::size_t>(
      divide_up(kernels::vectors_in(bytes), kernels::kFoldThreads * kernels::kFoldVectorsPerThread), INT_MAX);
}

}  // namespace

Result<Kernels> Kernels::load(const vendor::cuda::CudaDevice& device) {
  Kernels kernels(device);
  RW_ASSIGN(kernels.module_, device.load_module(rw_kernels_image));
  RW_ASSIGN(kernels.one_shot_, device.load_kernel(kernels.module_, "rw_one_shot"));
  RW_ASSIGN(kernels.two_shot_, device.load_kernel(kernels.module_, "rw_two_shot"));
  RW_ASSIGN(kernels.exchange_, device.load_kernel(kernels.module_, "rw_exchange"));
  RW_ASSIGN(kernels.transfer_, device.load_kernel(kernels.module_, "rw_transfer"));
  RW_ASSIGN(kernels.guard_, device.load_kernel(kernels.module_, "rw_guard"));
  RW_ASSIGN(kernels.fold_, device.load_kernel(kernels.module_, "rw_fold"));
  RW_ASSIGN(kernels.scale_, device.load_kernel(kernels.module_, "rw_scale"));
  return kernels;
}

Status Kernels::launch(const kernels::AllReduceArgs& call, CUstream stream) const {
  CUfunction kernel = call.algorithm == kernels::DeviceAlgorithm::kOneShot ? one_shot_ : two_shot_;
  return device_->launch(kernel, call.blocks, kernels::kBlockThreads, &call, stream);
}

Status Kernels::launch(const kernels::ExchangeCall& call, CUstream stream) const {
  return device_->launch(exchange_, call.blocks, kernels::kBlockThreads, &call, stream);
}

Status Kernels::launch(const kernels::TransferCall& call, CUstream stream) const {
  return device_->launch(transfer_, call.direction_count * call.device_comm.geometry.pair_channels,
                         call.device_comm.geometry.transfer_threads, &call, stream);
}

Status Kernels::launch(const kernels::GuardCall& call, CUstream stream) const {
  return device_->launch(guard_, 1, 1, &call, stream);
}

Status Kernels::launch(const kernels::FoldCall& call, CUstream stream) const {
  return device_->launch(fold_, blocks_for(call.bytes), kernels::kFoldThreads, &call, stream);
}

Status Kernels::launch(const kernels::ScaleCall& call, CUstream stream) const {
  return device_->launch(scale_, blocks_for(call.bytes), kernels::kFoldThreads, &call, stream);
}

}  // namespace rw::gpu::backends
