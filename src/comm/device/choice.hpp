// What follows from a GPU plan for the kernels and for each call: pure functions, so that all ranks choose alike.
#pragma once

#include "gpu/kernels/protocol.hpp"
#include "plan/gpu_limits.hpp"

namespace rw::comm::device {

/// `timeout` is the communicator's.
gpu::kernels::RankOptions options_for(int rank, const plan::GpuPlan& plan, Duration timeout);

struct AlgorithmRules {
  int ranks = 1;
  plan::GpuLimits limits = {};
  rw::Algorithm schedule = rw::Algorithm::kAuto;
  bool any_order = false;  ///< RANKWIRE_REDUCTION=fastest.
  bool has_kernels = true;
  bool uses_host_memory = false;  ///< Some pair is staged or proxied.
};

struct Dispatch {
  gpu::kernels::DeviceAlgorithm algorithm;
  bool by_nccl;
};

/// It goes only by kind, type, operation and size.
Dispatch dispatch(const gpu::kernels::DeviceCall& call, const AlgorithmRules& rules);

}  // namespace rw::comm::device
