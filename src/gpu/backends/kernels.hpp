#pragma once

#include "gpu/kernels/arguments.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::gpu::backends {

/// The embedded kernels, loaded on one GPU.
class Kernels {
 public:
  /// Loads all of them now. Loading one later could wait for a running kernel that is itself waiting for it.
  static Result<Kernels> load(const vendor::cuda::CudaDevice& device);

  const vendor::cuda::CudaDevice& device() const { return *device_; }

  Status launch(const kernels::AllReduceArgs& call, CUstream stream) const;
  Status launch(const kernels::ExchangeCall& call, CUstream stream) const;
  Status launch(const kernels::TransferCall& call, CUstream stream) const;
  Status launch(const kernels::GuardCall& call, CUstream stream) const;
  Status launch(const kernels::FoldCall& call, CUstream stream) const;
  Status launch(const kernels::ScaleCall& call, CUstream stream) const;

 private:
  explicit Kernels(const vendor::cuda::CudaDevice& device) : device_(&device) {}

  const vendor::cuda::CudaDevice* device_;
  vendor::cuda::CudaModule module_;
  CUfunction one_shot_ = nullptr;
  CUfunction two_shot_ = nullptr;
  CUfunction exchange_ = nullptr;
  CUfunction transfer_ = nullptr;
  CUfunction guard_ = nullptr;
  CUfunction fold_ = nullptr;
  CUfunction scale_ = nullptr;
};

}  // namespace rw::gpu::backends
