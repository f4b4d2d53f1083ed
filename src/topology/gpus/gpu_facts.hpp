// This host's NVIDIA GPUs and the NVLinks between them, as NVML tells of them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "topology/gpus/gpu_health.hpp"
#include "topology/system/pci_tree.hpp"
#include "util/deadline.hpp"
#include "util/status.hpp"
#include "vendor/nvml.hpp"

namespace rw::topology::gpus {

/// An NVLink lane that is up. Lanes tell how wide a path is, and never whether there is one.
struct NvlinkLane {
  bool to_switch = false;
  std::string far_bus_id;  ///< Empty if the far end cannot be seen.
};

/// An empty optional is something that the driver could not or would not tell.
struct NvmlGpu {
  std::string uuid;
  std::string name;
  std::string bus_id;                         ///< As sysfs spells it.
  std::optional<std::uint64_t> memory_bytes;  ///< Empty too where the GPU shares the host's memory, as a GB10 does.
  bool mig = false;                           ///< Partitioned, and so without peer access.

  /// Whether NVLink reaches each GPU of the host, directly or through switches.
  std::vector<std::optional<bool>> nvlink_to;
  /// Whether it may read and write each GPU's memory, by any path. This is advertised, not proven.
  std::vector<std::optional<bool>> peer_access_to = {};
  std::vector<std::optional<system::PciePath>> pcie_path_to = {};

  int index = 0;  ///< nvidia-smi's number for it, which need not be CUDA's.
  std::optional<bool> shares_host_memory = {};
  std::optional<int> numa_node = {};
  std::optional<unsigned> pcie_generation = {};  ///< The best that the card and its slot allow, as is the width.
  std::optional<unsigned> pcie_width = {};
  std::vector<NvlinkLane> lanes = {};
  std::optional<double> lane_gbs = {};  ///< Nominal, in one direction.
  std::vector<MigInstance> mig_instances = {};
  std::vector<int> lanes_down = {};
  std::string fabric_problem = {};  ///< What keeps it from using its NVSwitch fabric in full.
  /// Linux manages its memory, and it reaches the CPU by NVLink-C2C, as in a GH200 or a GB200.
  bool is_coherent = false;
};

struct GpuFacts {
  std::string driver_version;
  std::vector<NvmlGpu> gpus;            ///< In NVML's order, whatever CUDA_VISIBLE_DEVICES says.
  std::vector<std::string> unreadable;  ///< Why each GPU that is counted but not listed could not be read.
  std::vector<int> withheld = {};  ///< NVML's indices of those that this process may not open. The rest have failed.
};

/// Blocks for as long as the driver does; survey_nvml() has a deadline. `on_step` hears what is about to be read.
Result<GpuFacts> read_gpu_facts(const vendor::Nvml& nvml, const std::function<void(std::string)>& on_step = nullptr);

/// Blocks for as long as the driver does. It leaves the processes unnamed.
GpuHealth read_nvml_health(const vendor::Nvml& nvml, const NvmlGpu& gpu);

// NVML under a deadline. A wedged driver blocks its callers for ever, and that is when a diagnosis is wanted most.

struct NvmlSurvey {
  DriverState state = DriverState::kNotAsked;
  std::string problem = {};  ///< Why it is unavailable, or where it hung.
  GpuFacts facts = {};
  std::vector<GpuHealth> health = {};  ///< Of each of the GPUs in `facts`.
};

/// Loads NVML and reads everything, on a thread that is left behind if it takes longer than `driver_timeout`.
NvmlSurvey survey_nvml(Duration driver_timeout);

}  // namespace rw::topology::gpus
