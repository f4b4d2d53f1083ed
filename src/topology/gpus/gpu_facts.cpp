// What discovery asks NVML about GPUs and their links, and the timeout around that.
#include "topology/gpus/gpu_facts.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include <memory>
#include <mutex>
#include "topology/gpus/nvml_questions.hpp"
#include "util/thread.hpp"
#include "util/tribool.hpp"
#include "vendor/nvml.hpp"

namespace rw::topology::gpus {
namespace {

/// For a driver that does not say how many lanes a GPU has: the limit in nvml.h 13.3.
constexpr unsigned kMaxLanes = 36;

std::string bus_id_of(const vendor::nvmlPciInfo_t& pci) {
  return fmt::format("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
}

/// Opens a GPU and reads what it must be able to tell. Gives the result of the call that `failed` names.
vendor::nvmlReturn_t identify(const vendor::Nvml& nvml, NvmlGpu& gpu, vendor::nvmlDevice_t& device,
                              const char*& failed) {
  char uuid[vendor::NVML_DEVICE_UUID_V2_BUFFER_SIZE] = {};
  char name[vendor::NVML_DEVICE_NAME_V2_BUFFER_SIZE] = {};
  vendor::nvmlPciInfo_t pci{};
  vendor::nvmlReturn_t result = vendor::NVML_SUCCESS;
  const auto works = [&](const char* function, vendor::nvmlReturn_t its_result) {
    failed = function;
    result = its_result;
    return result == vendor::NVML_SUCCESS;
  };
  if (works("nvmlDeviceGetHandleByIndex", nvml.nvmlDeviceGetHandleByIndex(gpu.index, &device)) &&
      works("nvmlDeviceGetUUID", nvml.nvmlDeviceGetUUID(device, uuid, sizeof uuid)) &&
      works("nvmlDeviceGetName", nvml.nvmlDeviceGetName(device, name, sizeof name)) &&
      works("nvmlDeviceGetPciInfo", nvml.nvmlDeviceGetPciInfo(device, &pci))) {
    gpu.uuid = uuid;
    gpu.name = name;
    gpu.bus_id = bus_id_of(pci);
    // The driver remembers the identity of a GPU that has fallen off the bus. This question goes to the device.
    unsigned width = 0;
    const vendor::nvmlReturn_t reached = vendor::Nvml::query(nvml.nvmlDeviceGetCurrPcieLinkWidth, device, &width);
    if (reached == vendor::NVML_ERROR_GPU_IS_LOST) works("nvmlDeviceGetCurrPcieLinkWidth", reached);
  }
  return result;
}

/// NVML has no question for this, but each system on a chip has a compute capability of its own.
std::optional<bool> read_shares_host_memory(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  constexpr std::array kXavierOrinThorAndGb10 = {72, 87, 110, 121};
  int major = 0;
  int minor = 0;
  if (vendor::Nvml::query(nvml.nvmlDeviceGetCudaComputeCapability, device, &major, &minor) != vendor::NVML_SUCCESS)
    return std::nullopt;
  return std::ranges::count(kXavierOrinThorAndGb10, 10 * major + minor) > 0;
}

std::optional<int> read_numa_node(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  unsigned long nodes = 0;
  const vendor::nvmlReturn_t result =
      vendor::Nvml::query(nvml.nvmlDeviceGetMemoryAffinity, device, 1U, &nodes, vendor::NVML_AFFINITY_SCOPE_NODE);
  return result == vendor::NVML_SUCCESS && std::has_single_bit(nodes) ? std::optional(std::countr_zero(nodes))
                                                                      : std::nullopt;
}

/// Such a GPU is a NUMA node of its own, beside that of its CPUs. Older drivers do not say which.
bool read_is_coherent(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, const NvmlGpu& gpu) {
  const std::optional<int> own_node = ask<unsigned>(nvml.nvmlDeviceGetNumaNodeId, device);
  const auto is_named = [&](const char* model) { return gpu.name.find(model) != std::string::npos; };
  return (own_node && gpu.numa_node && own_node != gpu.numa_node) ||
         std::ranges::any_of(std::array{"GH200", "GB200", "GB300"}, is_named);
}

std::vector<MigInstance> read_mig_instances(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  std::vector<MigInstance> instances;
  const unsigned places = ask<unsigned>(nvml.nvmlDeviceGetMaxMigDeviceCount, device).value_or(0);
  for (unsigned place = 0; place < places; ++place) {
    const auto instance = ask<vendor::nvmlDevice_t>(nvml.nvmlDeviceGetMigDeviceHandleByIndex, device, place);
    char uuid[vendor::NVML_DEVICE_UUID_V2_BUFFER_SIZE] = {};
    char name[vendor::NVML_DEVICE_NAME_V2_BUFFER_SIZE] = {};
    if (!instance || nvml.nvmlDeviceGetUUID(*instance, uuid, sizeof uuid) != vendor::NVML_SUCCESS) continue;
    instances.push_back({uuid, nvml.nvmlDeviceGetName(*instance, name, sizeof name) == vendor::NVML_SUCCESS ? name : "",
                         ask<unsigned>(nvml.nvmlDeviceGetGpuInstanceId, *instance),
                         ask<unsigned>(nvml.nvmlDeviceGetComputeInstanceId, *instance)});
  }
  return instances;
}

/// From Hopper on, the field is the way to ask. It has a third state, asleep, from which a lane wakes when it is used.
std::optional<bool> lane_is_up(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, unsigned lane) {
  if (const auto state = ask_field(nvml, device, vendor::NVML_FI_DEV_NVLINK_GET_STATE, lane)) {
    return *state != vendor::NVML_NVLINK_STATE_INACTIVE;
  }
  const auto state = ask<vendor::nvmlEnableState_t>(nvml.nvmlDeviceGetNvLinkState, device, lane);
  return state ? std::optional(*state == vendor::NVML_FEATURE_ENABLED) : std::nullopt;
}

void read_lanes(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, NvmlGpu& gpu) {
  const unsigned count = ask_field(nvml, device, vendor::NVML_FI_DEV_NVLINK_LINK_COUNT).value_or(kMaxLanes);
  for (unsigned lane = 0; lane < count; ++lane) {
    const std::optional<bool> is_up = lane_is_up(nvml, device, lane);
    if (is_up == false) gpu.lanes_down.push_back(static_cast<int>(lane));
    if (is_up != true) continue;
    const auto type = ask<vendor::nvmlIntNvLinkDeviceType_t>(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, device, lane);
    const auto far_end = ask<vendor::nvmlPciInfo_t>(nvml.nvmlDeviceGetNvLinkRemotePciInfo, device, lane);
    const bool hidden_switch = far_end && far_end->bus > 0xFF;  // A virtual machine is shown an address of all ones.
    gpu.lanes.push_back({type == vendor::NVML_NVLINK_DEVICE_TYPE_SWITCH || hidden_switch,
                         far_end && !hidden_switch ? bus_id_of(*far_end) : ""});
    if (gpu.lane_gbs) continue;
    auto megabytes = ask_field(nvml, device, vendor::NVML_FI_DEV_NVLINK_GET_SPEED, lane);
    if (megabytes.value_or(0) == 0) megabytes = ask_field(nvml, device, vendor::NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON);
    if (megabytes.value_or(0) > 0) gpu.lane_gbs = *megabytes / 1e3;
  }
}

/// The first version of the question, from before driver 550, has no mask of health.
std::optional<vendor::nvmlGpuFabricInfoV_t> ask_fabric(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  vendor::nvmlGpuFabricInfoV_t fabric{};
  fabric.version = vendor::nvmlGpuFabricInfo_v2;
  if (const auto answer = ask_with(fabric, nvml.nvmlDeviceGetGpuFabricInfoV, device)) return answer;
  const auto first = ask<vendor::nvmlGpuFabricInfo_t>(nvml.nvmlDeviceGetGpuFabricInfo, device);
  if (!first) return std::nullopt;
  fabric.state = first->state;
  fabric.status = first->status;
  return fabric;
}

/// From Hopper on, a GPU on an NVSwitch registers with the fabric manager, and CUDA does not start until it has.
std::string read_fabric_problem(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, const NvmlGpu& gpu) {
  const std::optional<vendor::nvmlGpuFabricInfoV_t> fabric = ask_fabric(nvml, device);
  if (!fabric || gpu.mig) return "";
  const bool is_on_switch = std::ranges::any_of(gpu.lanes, &NvlinkLane::to_switch);
  if (fabric->state == vendor::NVML_GPU_FABRIC_STATE_NOT_STARTED && is_on_switch) return "registration has not started";
  if (fabric->state == vendor::NVML_GPU_FABRIC_STATE_IN_PROGRESS) return "registration is still in progress";
  if (fabric->state != vendor::NVML_GPU_FABRIC_STATE_COMPLETED) return "";
  if (fabric->status == vendor::NVML_ERROR_NOT_SUPPORTED && !is_on_switch) return "";
  if (fabric->status != vendor::NVML_SUCCESS) return nvml.check("registration", fabric->status).message();
  const auto health = [&](unsigned shift, unsigned mask) { return fabric->healthMask >> shift & mask; };
  if (health(vendor::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION,
             vendor::NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION) >
      vendor::NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE) {
    return "the configuration is incorrect";
  }
  if (health(vendor::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY,
             vendor::NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_UNHEALTHY) ==
      vendor::NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_UNHEALTHY_TRUE) {
    return "a route is unhealthy";
  }
  const unsigned degraded = health(vendor::NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW,
                                   vendor::NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW);
  return degraded == vendor::NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE ? "the bandwidth is degraded" : "";
}

void describe(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, NvmlGpu& gpu) {
  gpu.shares_host_memory = read_shares_host_memory(nvml, device);
  gpu.numa_node = read_numa_node(nvml, device);
  gpu.is_coherent = read_is_coherent(nvml, device, gpu);
  if (const auto memory = ask<vendor::nvmlMemory_t>(nvml.nvmlDeviceGetMemoryInfo, device))
    gpu.memory_bytes = memory->total;
  if (gpu.shares_host_memory != true) {  // Such a GPU has PCIe figures too, but its data does not go that way.
    gpu.pcie_generation = ask<unsigned>(nvml.nvmlDeviceGetMaxPcieLinkGeneration, device);
    gpu.pcie_width = ask<unsigned>(nvml.nvmlDeviceGetMaxPcieLinkWidth, device);
  }
  // Beside NVLink-C2C, one lane of PCIe serves for control, and its speed does not matter.
  if (gpu.is_coherent && ask<unsigned>(nvml.nvmlDeviceGetCurrPcieLinkWidth, device) == 1U) {
    gpu.pcie_generation.reset();
    gpu.pcie_width = 1;
  }
  unsigned mode = 0;
  gpu.mig =
      ask<unsigned>(nvml.nvmlDeviceGetMigMode, device, &mode).has_value() && mode == vendor::NVML_DEVICE_MIG_ENABLE;
  if (gpu.mig) gpu.mig_instances = read_mig_instances(nvml, device);
  read_lanes(nvml, device, gpu);
  gpu.fabric_problem = read_fabric_problem(nvml, device, gpu);
}

/// Only the question about the pair can tell. A lane that is up says nothing about its far end: on cards bridged in
/// pairs, every card has lanes up.
std::optional<bool> read_peer_status(const vendor::Nvml& nvml, vendor::nvmlDevice_t from, vendor::nvmlDevice_t to,
                                     unsigned capability) {
  vendor::nvmlGpuP2PStatus_t status = vendor::NVML_P2P_STATUS_UNKNOWN;  // Zero would mean "OK".
  const vendor::nvmlReturn_t result = vendor::Nvml::query(nvml.nvmlDeviceGetP2PStatus, from, to, capability, &status);
  if (result == vendor::NVML_ERROR_NOT_SUPPORTED) return false;
  if (result != vendor::NVML_SUCCESS || status == vendor::NVML_P2P_STATUS_UNKNOWN) return std::nullopt;
  return status == vendor::NVML_P2P_STATUS_OK;
}

std::optional<bool> read_peer_access(const vendor::Nvml& nvml, vendor::nvmlDevice_t from, vendor::nvmlDevice_t to) {
  return logical_and(read_peer_status(nvml, from, to, vendor::NVML_P2P_CAPS_INDEX_READ),
                     read_peer_status(nvml, from, to, vendor::NVML_P2P_CAPS_INDEX_WRITE));
}

std::optional<system::PciePath> read_pcie_path(const vendor::Nvml& nvml, vendor::nvmlDevice_t from,
                                               vendor::nvmlDevice_t to) {
  const auto level = ask<unsigned>(nvml.nvmlDeviceGetTopologyCommonAncestor, from, to);
  if (!level) return std::nullopt;
  switch (*level) {
    case vendor::NVML_TOPOLOGY_INTERNAL:
    case vendor::NVML_TOPOLOGY_SINGLE: return system::PciePath::kOneSwitch;
    case vendor::NVML_TOPOLOGY_MULTIPLE: return system::PciePath::kSwitches;
    case vendor::NVML_TOPOLOGY_HOSTBRIDGE: return system::PciePath::kHostBridge;
    case vendor::NVML_TOPOLOGY_NODE: return system::PciePath::kNumaNode;
    case vendor::NVML_TOPOLOGY_SYSTEM: return system::PciePath::kSystem;
    default: return std::nullopt;
  }
}

}  // namespace

Result<GpuFacts> read_gpu_facts(const vendor::Nvml& nvml, const std::function<void(std::string)>& on_step) {
  char version[vendor::NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE] = {};
  unsigned count = 0;
  RW_TRY(RW_NVML(nvml, nvmlSystemGetDriverVersion, version, sizeof version));
  RW_TRY(RW_NVML(nvml, nvmlDeviceGetCount, &count));

  GpuFacts facts;
  facts.driver_version = version;
  std::vector<vendor::nvmlDevice_t> devices;
  for (int index = 0; index < static_cast<int>(count); ++index) {
    if (on_step) on_step(fmt::format("reading GPU {}", index));
    NvmlGpu gpu;
    gpu.index = index;
    vendor::nvmlDevice_t device = nullptr;
    const char* failed = nullptr;
    // The count includes GPUs that have fallen off the bus, and those that this process may not open.
    if (const vendor::nvmlReturn_t result = identify(nvml, gpu, device, failed); result != vendor::NVML_SUCCESS) {
      facts.unreadable.push_back(fmt::format("GPU {}: {}", index, nvml.check(failed, result).message()));
      if (result == vendor::NVML_ERROR_NO_PERMISSION || result == vendor::NVML_ERROR_OPERATING_SYSTEM)
        facts.withheld.push_back(index);
      continue;
    }
    describe(nvml, device, gpu);
    facts.gpus.push_back(std::move(gpu));
    devices.push_back(device);
  }

  for (std::size_t i = 0; i < devices.size(); ++i) {
    NvmlGpu& gpu = facts.gpus[i];
    if (on_step) on_step(fmt::format("reading the peers of GPU {}", gpu.index));
    for (std::size_t j = 0; j < devices.size(); ++j) {
      const bool possible = i != j && !gpu.mig && !facts.gpus[j].mig;
      gpu.nvlink_to.push_back(
          possible ? read_peer_status(nvml, devices[i], devices[j], vendor::NVML_P2P_CAPS_INDEX_NVLINK) : false);
      gpu.peer_access_to.push_back(possible ? read_peer_access(nvml, devices[i], devices[j]) : false);
      gpu.pcie_path_to.push_back(i != j ? read_pcie_path(nvml, devices[i], devices[j]) : std::nullopt);
    }
  }
  return facts;
}

namespace {

/// Shared, because the reading thread may outlive the caller.
struct Progress {
  std::mutex mutex;
  std::string step = "starting";
};

NvmlSurvey read_everything(Progress& progress) {
  const auto on_step = [&](std::string step) {
    const std::lock_guard lock(progress.mutex);
    progress.step = std::move(step);
  };
  const Result<vendor::Nvml> nvml = vendor::Nvml::load();
  Result<GpuFacts> facts = nvml.ok() ? read_gpu_facts(*nvml, on_step) : nvml.status();
  if (!facts.ok()) return {DriverState::kUnavailable, facts.status().message()};
  NvmlSurvey survey = {DriverState::kAnswered, "", std::move(*facts)};
  for (const NvmlGpu& gpu : survey.facts.gpus) {
    on_step(fmt::format("reading the health of GPU {}", gpu.index));
    survey.health.push_back(read_nvml_health(*nvml, gpu));
  }
  return survey;
}

}  // namespace

NvmlSurvey survey_nvml(Duration driver_timeout) {
  const auto progress = std::make_shared<Progress>();
  std::optional<NvmlSurvey> survey =
      call_with_timeout("rw-nvml", Deadline::after(driver_timeout), [progress] { return read_everything(*progress); });
  if (survey) return std::move(*survey);
  const std::lock_guard lock(progress->mutex);
  return {DriverState::kHung,
          fmt::format("NVML gave no answer within {:g} s, while {}", to_seconds(driver_timeout), progress->step)};
}

}  // namespace rw::topology::gpus
