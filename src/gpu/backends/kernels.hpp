#pragma once

#include "gpu/kernels/arguments.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::gpu {

/// The embedded kernels, loaded on one GPU.
class Kernels {
 public:
  /// Loads all of them now. Loading one later could wait for a running kernel that is itself waiting for it.
  static Result<Kernels> load(const CudaDevice& device);

  const CudaDevice& device() const { return *device_; }

  Status launch(const AllReduceArgs& call, CUstream stream) const;
  Status launch(const ExchangeCall& call, CUstream stream) const;
  Status launch(const TransferCall& call, CUstream stream) const;
  Status launch(const TickCall& call, CUstream stream) const;
  Status launch(const FoldCall& call, CUstream stream) const;

 private:
  explicit Kernels(const CudaDevice& device) : device_(&device) {}

  const CudaDevice* device_;
  CudaModule module_;
  CUfunction one_shot_ = nullptr;
  CUfunction two_shot_ = nullptr;
  CUfunction exchange_ = nullptr;
  CUfunction transfer_ = nullptr;
  CUfunction tick_ = nullptr;
  CUfunction fold_ = nullptr;
};

}  // namespace rw::gpu
