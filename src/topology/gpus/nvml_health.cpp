#include "topology/gpus/gpu_facts.hpp"

#include "topology/gpus/nvml_questions.hpp"

namespace rw::topology::gpus {
namespace {

/// The first version of the question counts the driver's own reserve as used.
void read_memory(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, GpuHealth& health) {
  const auto take = [&](const auto& memory) {
    if (!memory) return false;
    health.used_bytes = memory->used;
    health.free_bytes = memory->free;
    return true;
  };
  if (take(ask_with(vendor::nvmlMemory_v2_t{vendor::nvmlMemory_v2, 0, 0, 0, 0}, nvml.nvmlDeviceGetMemoryInfo_v2,
                    device)))
    return;
  take(ask<vendor::nvmlMemory_t>(nvml.nvmlDeviceGetMemoryInfo, device));
}

/// Linux keeps its page cache in a coherent GPU's memory, and gives that up on demand. NVML counts it as used.
void discount_page_cache(GpuHealth& health) {
  if (!health.used_bytes || !health.free_bytes) return;
  if (!health.processes) {
    health.used_bytes = health.free_bytes = std::nullopt;
    return;
  }
  std::uint64_t held = 0;
  for (const GpuProcess& process : *health.processes) held += process.bytes.value_or(*health.used_bytes);
  held = std::min(held, *health.used_bytes);
  *health.free_bytes += *health.used_bytes - held;
  health.used_bytes = held;
}

std::optional<std::vector<GpuProcess>> read_processes(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  constexpr unsigned long long kNotAvailable = ~0ULL;
  std::vector<vendor::nvmlProcessInfo_t> found(1024);
  auto count = static_cast<unsigned>(found.size());
  if (vendor::Nvml::query(nvml.nvmlDeviceGetComputeRunningProcesses, device, &count, found.data()) !=
      vendor::NVML_SUCCESS)
    return {};
  found.resize(count);
  std::vector<GpuProcess> processes;
  for (const vendor::nvmlProcessInfo_t& each : found) {
    processes.push_back({static_cast<int>(each.pid)});
    if (each.usedGpuMemory != kNotAvailable) processes.back().bytes = each.usedGpuMemory;
  }
  return processes;
}

/// Rows are remapped from Ampere on. Older GPUs retire pages.
void read_repairs(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, GpuHealth& health) {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned pending = 0;
  if (const auto failed = ask<unsigned>(nvml.nvmlDeviceGetRemappedRows, device, &corrected, &uncorrected, &pending)) {
    health.repairs = corrected + uncorrected;
    health.repair_pending = pending != 0;
    health.repair_failed = *failed != 0;
  } else if (const auto state = ask<vendor::nvmlEnableState_t>(nvml.nvmlDeviceGetRetiredPagesPendingStatus, device)) {
    health.repair_pending = *state == vendor::NVML_FEATURE_ENABLED;
  }
}

std::string read_recovery(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  const unsigned action = ask_field(nvml, device, vendor::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION).value_or(0);
  switch (action) {
    case vendor::NVML_GPU_RECOVERY_ACTION_NONE: return "";
    case vendor::NVML_GPU_RECOVERY_ACTION_GPU_RESET:
    case vendor::NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET: return "a reset";
    case vendor::NVML_GPU_RECOVERY_ACTION_NODE_REBOOT: return "a reboot";
    case vendor::NVML_GPU_RECOVERY_ACTION_DRAIN_P2P: return "an end to its peer traffic";
    default: return fmt::format("recovery action {}", action);
  }
}

std::optional<std::vector<std::string>> read_slowdowns(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  auto reasons = ask<unsigned long long>(nvml.nvmlDeviceGetCurrentClocksEventReasons, device);
  if (!reasons) reasons = ask<unsigned long long>(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, device);
  if (!reasons) return std::nullopt;
  std::vector<std::string> slowdowns;
  const auto note = [&](unsigned bits, const char* cause) {
    if ((*reasons & bits) != 0) slowdowns.emplace_back(cause);
  };
  note(vendor::nvmlClocksEventReasonSwThermalSlowdown | vendor::nvmlClocksThrottleReasonHwThermalSlowdown, "heat");
  note(vendor::nvmlClocksThrottleReasonHwPowerBrakeSlowdown, "the power brake");
  if (slowdowns.empty())
    note(vendor::nvmlClocksThrottleReasonHwSlowdown, "a hardware slowdown");  // The others set it too.
  return slowdowns;
}

void read_sensors(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, GpuHealth& health) {
  const vendor::nvmlTemperature_t sensor = {vendor::nvmlTemperature_v1, vendor::NVML_TEMPERATURE_GPU, 0};
  if (const auto read = ask_with(sensor, nvml.nvmlDeviceGetTemperatureV, device); read && read->temperature >= 0) {
    health.temperature_c = read->temperature;
  } else {
    health.temperature_c = ask<unsigned>(nvml.nvmlDeviceGetTemperature, device, vendor::NVML_TEMPERATURE_GPU);
  }
  if (const auto milliwatts = ask<unsigned>(nvml.nvmlDeviceGetPowerUsage, device)) health.power_w = *milliwatts / 1000;
  if (const auto use = ask<vendor::nvmlUtilization_t>(nvml.nvmlDeviceGetUtilizationRates, device)) {
    health.busy_percent = use->gpu;
  }
  health.clock_mhz = ask<unsigned>(nvml.nvmlDeviceGetClockInfo, device, vendor::NVML_CLOCK_SM);
}

}  // namespace

GpuHealth read_nvml_health(const vendor::Nvml& nvml, const NvmlGpu& gpu) {
  GpuHealth health = {gpu.bus_id};
  const auto device = ask<vendor::nvmlDevice_t>(nvml.nvmlDeviceGetHandleByIndex, static_cast<unsigned>(gpu.index));
  if (!device) return health;

  char firmware[vendor::NVML_DEVICE_VBIOS_VERSION_BUFFER_SIZE] = {};
  if (vendor::Nvml::query(nvml.nvmlDeviceGetVbiosVersion, *device, firmware, unsigned{sizeof firmware}) ==
      vendor::NVML_SUCCESS) {
    health.firmware = firmware;
  }
  const auto errors = [&](unsigned kind) {
    return ask<unsigned long long>(nvml.nvmlDeviceGetTotalEccErrors, *device, kind, vendor::NVML_VOLATILE_ECC);
  };
  health.uncorrected_errors = errors(vendor::NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
  health.corrected_errors = errors(vendor::NVML_MEMORY_ERROR_TYPE_CORRECTED);
  health.processes = read_processes(nvml, *device);
  health.recovery = read_recovery(nvml, *device);
  health.slowdowns = read_slowdowns(nvml, *device);
  read_repairs(nvml, *device, health);
  read_sensors(nvml, *device, health);
  if (gpu.shares_host_memory == true) return health;  // Its memory and its link say nothing of the GPU.
  read_memory(nvml, *device, health);
  if (gpu.is_coherent) discount_page_cache(health);
  health.link = {ask<unsigned>(nvml.nvmlDeviceGetCurrPcieLinkWidth, *device), gpu.pcie_width,
                 ask<unsigned>(nvml.nvmlDeviceGetCurrPcieLinkGeneration, *device), gpu.pcie_generation};
  return health;
}

}  // namespace rw::topology::gpus
