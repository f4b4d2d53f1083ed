// NVML's entry points, defined against the real header. As in the real library, a failed call writes nothing. Most
// sensors are absent, and the temperature is that of an old driver.
#include "fakes/nvml/fake_nvml.hpp"

#include <nvml.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace {

// NOLINTNEXTLINE(bugprone-throwing-static-initialization): on the heap, since a stuck thread outlives static objects
auto& host = *new fake_nvml::Host;
bool initialised = false;

/// A handle holds the GPU's index, and above it the MIG instance: 1 or 2, or 0 for the whole GPU.
nvmlDevice_t handle_of(unsigned gpu, unsigned instance = 0) {
  return reinterpret_cast<nvmlDevice_t>(std::uintptr_t{instance} << 8 | (gpu + 1));
}
unsigned index_of(nvmlDevice_t device) { return (reinterpret_cast<std::uintptr_t>(device) & 0xFF) - 1; }
unsigned instance_of(nvmlDevice_t device) { return reinterpret_cast<std::uintptr_t>(device) >> 8; }

nvmlReturn_t as_result(unsigned code) { return static_cast<nvmlReturn_t>(code); }
nvmlReturn_t supported_if(bool supported) { return supported ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED; }

bool is_sick(nvmlDevice_t device) { return host.sick.contains(index_of(device)); }

[[noreturn]] void never_return() {
  for (;;) ::pause();
}

template <class T>
nvmlReturn_t give(T value, T* to, nvmlReturn_t result = NVML_SUCCESS) {
  if (!initialised) return NVML_ERROR_UNINITIALIZED;
  if (result == NVML_SUCCESS) *to = value;
  return result;
}

/// For a question that has to reach the device.
template <class T>
nvmlReturn_t give_from(nvmlDevice_t device, T value, T* to, nvmlReturn_t result = NVML_SUCCESS) {
  if (index_of(device) >= host.gpus) return NVML_ERROR_INVALID_ARGUMENT;
  if (host.never_answer.contains(index_of(device))) never_return();
  return give(value, to, host.lost_but_remembered.contains(index_of(device)) ? NVML_ERROR_GPU_IS_LOST : result);
}

nvmlReturn_t give_text(const std::string& text, char* to, unsigned capacity) {
  if (!initialised) return NVML_ERROR_UNINITIALIZED;
  if (text.size() >= capacity) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::copy_n(text.c_str(), text.size() + 1, to);
  return NVML_SUCCESS;
}

nvmlPciInfo_t address_of(int end) {
  nvmlPciInfo_t info{};
  info.domain = 0xF;
  info.bus = end == fake_nvml::kSwitch ? 0x05 : 0x1A + end;
  if (end == fake_nvml::kHiddenSwitch) info.domain = info.bus = info.device = ~0U;
  return info;
}

int far_end(nvmlDevice_t device, unsigned lane) {
  return lane < host.lanes ? host.far_end(index_of(device), lane) : fake_nvml::kDown;
}

nvmlReturn_t lane_result(unsigned lane) {
  return host.lanes > 0 && lane >= host.lanes ? NVML_ERROR_INVALID_ARGUMENT : supported_if(host.lanes > 0);
}

nvmlReturn_t read_field(nvmlDevice_t device, nvmlFieldValue_t& field) {
  const bool hopper = host.compute_capability >= 90;
  const nvmlReturn_t per_lane = hopper ? lane_result(field.scopeId) : NVML_ERROR_NOT_SUPPORTED;
  const bool up = far_end(device, field.scopeId) != fake_nvml::kDown;
  const unsigned awake = field.scopeId % 2 == 0 ? NVML_NVLINK_STATE_ACTIVE : NVML_NVLINK_STATE_SLEEP;
  unsigned* const value = &field.value.uiVal;
  switch (field.fieldId) {
    case NVML_FI_DEV_NVLINK_LINK_COUNT: return give(host.lanes, value, supported_if(hopper));
    case NVML_FI_DEV_NVLINK_GET_STATE: return give(up ? awake : NVML_NVLINK_STATE_INACTIVE, value, per_lane);
    case NVML_FI_DEV_NVLINK_GET_SPEED: return give(up ? 26562U : 0U, value, per_lane);
    case NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: return give(25781U, value, supported_if(!hopper && host.lanes > 0));
    default: return NVML_ERROR_NOT_SUPPORTED;
  }
}

}  // namespace

void fake_nvml::install(Host installed) {
  host = std::move(installed);
  initialised = false;
}

nvmlReturn_t nvmlInit() {
  if (const char* name = std::getenv("FAKE_NVML")) host = fake_nvml::machine(name);
  if (host.exit_never_returns) std::atexit(never_return);
  if (host.init_never_returns) never_return();
  initialised = host.init_result == NVML_SUCCESS;
  return as_result(host.init_result);
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    default: return "Unknown Error";
  }
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) { return give_text("580.1", version, length); }

nvmlReturn_t nvmlDeviceGetCount(unsigned* count) { return give(host.gpus, count); }

nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t* device) {
  if (index >= host.gpus) return NVML_ERROR_INVALID_ARGUMENT;
  if (host.withheld.contains(index)) return NVML_ERROR_NO_PERMISSION;
  return give(handle_of(index), device, host.lost.contains(index) ? NVML_ERROR_GPU_IS_LOST : NVML_SUCCESS);
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  for (unsigned index = 0; index < host.gpus; ++index) {
    if (uuid == host.uuid(index)) return nvmlDeviceGetHandleByIndex(index, device);
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  const std::string whole = host.uuid(index_of(device));
  const unsigned instance = instance_of(device);
  return give_text(instance == 0 ? whole : "MIG-" + std::to_string(instance) + whole.substr(5), uuid, length);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return give_text(host.name(index_of(device)) + (instance_of(device) == 0 ? "" : " MIG 3g.40gb"), name, length);
}

nvmlReturn_t nvmlDeviceGetPciInfo(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return give(address_of(static_cast<int>(index_of(device))), pci);
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  give_from(device, host.compute_capability / 10, major);
  return give_from(device, host.compute_capability % 10, minor);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return give_from(device, nvmlMemory_t{64ULL << 30, 63ULL << 30, 1ULL << 30}, memory, as_result(host.memory_result));
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  const unsigned long long used = (is_sick(device) ? 8ULL << 30 : 0) + host.cached_bytes;
  return give_from(device, nvmlMemory_v2_t{nvmlMemory_v2, 64ULL << 30, 1ULL << 30, (63ULL << 30) - used, used}, memory,
                   as_result(host.memory_result));
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* processes) {
  constexpr unsigned kAboveAnyPid = 1U << 23;
  if (is_sick(device) && *count == 0) return NVML_ERROR_INSUFFICIENT_SIZE;
  if (is_sick(device)) processes[0] = {kAboveAnyPid, 8ULL << 30, ~0U, ~0U};
  return give_from(device, is_sick(device) ? 1U : 0U, count);
}

/// Every GPU has had errors at some time in its life.
nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t /*kind*/, nvmlEccCounterType_t span,
                                         unsigned long long* count) {
  return give_from(device, is_sick(device) || span == NVML_AGGREGATE_ECC ? 3ULL : 0ULL, count);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* corrected, unsigned* uncorrected,
                                       unsigned* pending, unsigned* failed) {
  for (unsigned* rows : {corrected, uncorrected}) give_from(device, 1U, rows);
  give_from(device, 0U, pending);
  return give_from(device, is_sick(device) ? 1U : 0U, failed);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device, unsigned long long* reasons) {
  const unsigned long long heat = nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown;
  return give_from(device, nvmlClocksEventReasonSwPowerCap | (is_sick(device) ? heat : 0), reasons);
}

nvmlReturn_t nvmlDeviceGetMemoryAffinity(nvmlDevice_t device, unsigned words, unsigned long* nodes,
                                         nvmlAffinityScope_t /*scope*/) {
  return words == 0 ? NVML_ERROR_INVALID_ARGUMENT : give_from(device, 1UL << index_of(device) / 4, nodes);
}

nvmlReturn_t nvmlDeviceGetCurrPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  return give_from(device, host.pcie_width, width);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkWidth(nvmlDevice_t device, unsigned* width) {
  return give_from(device, 16U, width);
}

nvmlReturn_t nvmlDeviceGetMaxPcieLinkGeneration(nvmlDevice_t device, unsigned* generation) {
  return give_from(device, host.compute_capability < 80 ? 3U : 4U, generation);
}

nvmlReturn_t nvmlDeviceGetTopologyCommonAncestor(nvmlDevice_t a, nvmlDevice_t b, nvmlGpuTopologyLevel_t* level) {
  const unsigned apart = index_of(a) ^ index_of(b);
  return give_from(a, apart < 2 ? NVML_TOPOLOGY_SINGLE : apart < 4 ? NVML_TOPOLOGY_NODE : NVML_TOPOLOGY_SYSTEM, level);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  if (!host.partitioned.contains(index_of(device))) return NVML_ERROR_NOT_SUPPORTED;
  give<unsigned>(NVML_DEVICE_MIG_ENABLE, pending);
  return give<unsigned>(NVML_DEVICE_MIG_ENABLE, current);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  return give(host.partitioned.contains(index_of(device)) ? 7U : 0U, count);
}

/// Only places 1 and 2 are taken, as after an instance has been destroyed.
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned place, nvmlDevice_t* instance) {
  return give(handle_of(index_of(device), place), instance,
              place == 1 || place == 2 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND);
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  return give(instance_of(device), id, supported_if(instance_of(device) != 0));
}

nvmlReturn_t nvmlDeviceGetComputeInstanceId(nvmlDevice_t device, unsigned* id) {
  return give(0U, id, supported_if(instance_of(device) != 0));
}

/// It succeeds whatever becomes of the fields, and a field that fails holds rubbish.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* fields) {
  for (int i = 0; i < count; ++i) {
    fields[i].valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    fields[i].value.uiVal = 1;
    fields[i].nvmlReturn = read_field(device, fields[i]);
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned lane, nvmlEnableState_t* active) {
  const bool up = far_end(device, lane) != fake_nvml::kDown;
  return give_from(device, up ? NVML_FEATURE_ENABLED : NVML_FEATURE_DISABLED, active, lane_result(lane));
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned lane, nvmlIntNvLinkDeviceType_t* type) {
  const int end = far_end(device, lane);
  return give_from(device, end >= 0 ? NVML_NVLINK_DEVICE_TYPE_GPU : NVML_NVLINK_DEVICE_TYPE_SWITCH, type,
                   supported_if(end >= 0 || end == fake_nvml::kSwitch));
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo(nvmlDevice_t device, unsigned lane, nvmlPciInfo_t* pci) {
  const int end = far_end(device, lane);
  return give_from(device, address_of(end), pci, supported_if(end != fake_nvml::kDown));
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t /*sensor*/, unsigned* degrees) {
  return give_from(device, is_sick(device) ? 92U : 35U, degrees);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t* fabric) {
  nvmlGpuFabricInfo_t answer{};
  answer.state = host.fabric_state;
  answer.status = as_result(host.fabric_result);
  return give_from(device, answer, fabric);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t* fabric) {
  if (fabric->version != nvmlGpuFabricInfo_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  nvmlGpuFabricInfoV_t answer = *fabric;
  answer.state = host.fabric_state;
  answer.status = as_result(host.fabric_result);
  answer.healthMask = host.fabric_health;
  return give_from(device, answer, fabric, host.has_fabric_health ? NVML_SUCCESS : NVML_ERROR_FUNCTION_NOT_FOUND);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t from, nvmlDevice_t to, nvmlGpuP2PCapsIndex_t kind,
                                    nvmlGpuP2PStatus_t* status) {
  const unsigned a = index_of(from);
  const unsigned b = index_of(to);
  const bool works = a == b || host.nvlink(a, b) || (kind != NVML_P2P_CAPS_INDEX_NVLINK && host.pcie_peer_access(a, b));
  return give_from(from, works ? NVML_P2P_STATUS_OK : NVML_P2P_STATUS_NOT_SUPPORTED, status,
                   as_result(host.p2p_result));
}
