// Which of a machine's GPUs a CUDA or HIP program gets, and in what order. NVML and KFD ignore the variables
// that decide this.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/machine.hpp"

namespace rw::topology {

/// Empty means unset. An empty string is a value, and hides every GPU.
struct CudaVariables {
  std::optional<std::string> visible_devices;
  std::optional<std::string> device_order = {};
  std::optional<std::string> rocr_visible_devices = {};
  std::optional<std::string> hip_visible_devices = {};

  void fields(auto& archive) { archive(visible_devices, device_order, rocr_visible_devices, hip_visible_devices); }
};

CudaVariables live_cuda_variables();

struct VisibleGpus {
  /// The machine's GPU behind each CUDA device, in CUDA's order. A GPU appears once for each of its MIG instances that
  /// is named. Empty, as opposed to an empty list, if it cannot be told.
  std::optional<std::vector<int>> gpus;
  bool order_known = true;
  std::string doubt = {};    ///< Why the GPUs or their order cannot be told.
  std::string mistake = {};  ///< What is wrong with the variables, and what CUDA makes of it.

  void fields(auto& field) { field("gpus", gpus)("order_known", order_known)("doubt", doubt)("mistake", mistake); }
};

/// Follows the rules of CUDA, or of HIP, without starting it.
VisibleGpus visible_gpus(const Machine& machine, const CudaVariables& variables);

/// The GPU behind a UUID from CUDA, which may be that of a MIG instance, under either prefix.
std::optional<int> find_gpu(const Machine& machine, const std::string& uuid);

/// Machine::full_nvlink() of the GPUs behind these UUIDs. Nothing is known of the links of one that it does not list.
std::optional<bool> full_nvlink(const Machine& machine, std::span<const std::string> uuids);

/// A value for CUDA_VISIBLE_DEVICES that selects `gpus` in any device order: short UUIDs, or else indices.
std::string visible_devices_value(const Machine& machine, std::span<const int> gpus);

}  // namespace rw::topology
