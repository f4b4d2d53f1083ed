#include "topology/visible_gpus.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "util/status.hpp"
#include "util/text.hpp"

namespace rw::topology {
namespace {

constexpr std::size_t kPrefixLength = 4;  // of "GPU-" and "MIG-"

/// What one entry of the list names.
struct Device {
  int gpu = 0;
  int mig_instance = -1;

  bool operator==(const Device&) const = default;
};

bool is_uuid(std::string_view entry) { return entry.starts_with("GPU-") || entry.starts_with("MIG-"); }

/// Unlike split(), this keeps an empty entry, which ends the list.
std::vector<std::string> entries_of(std::string_view list) {
  std::vector<std::string> entries;
  while (!list.empty()) {
    const std::size_t end = std::min(list.find(','), list.size());
    entries.emplace_back(trim(list.substr(0, end)));
    list.remove_prefix(std::min(end + 1, list.size()));
  }
  return entries;
}

/// The GPUs that CUDA numbers. It skips those that the process may not open.
std::vector<int> in_bus_order(const Machine& machine) {
  std::vector<int> gpus = machine.every_gpu();
  std::erase_if(gpus, [&](int gpu) {
    return machine.gpus[gpu].state != GpuState::kPresent || machine.gpus[gpu].vendor == "AMD";
  });
  std::ranges::stable_sort(gpus, {}, [&](int gpu) {
    const std::string& bus_id = machine.gpus[gpu].bus_id;
    return std::pair(bus_id.size(), bus_id);  // A domain may have more than four digits.
  });
  return gpus;
}

/// Empty if CUDA numbers the GPUs in bus order, as it also does where none is faster than another.
std::string doubt_about_order(const Machine& machine, const CudaVariables& variables) {
  const std::vector<int> gpus = in_bus_order(machine);
  const auto differs = [&](int gpu) { return machine.gpus[gpu].name != machine.gpus[gpus.front()].name; };
  if (variables.device_order == "PCI_BUS_ID" || std::ranges::none_of(gpus, differs)) return "";
  return "the GPUs differ, and CUDA numbers them by its own guess at their speed unless CUDA_DEVICE_ORDER=PCI_BUS_ID";
}

/// MIG-GPU-<uuid>/<GPU instance>/<compute instance>, or a prefix of the instance's own UUID.
bool names_instance(std::string_view entry, const MachineGpu& gpu, const gpus::MigInstance& instance) {
  const std::size_t slash = entry.find('/');
  if (slash == std::string_view::npos) return instance.uuid.starts_with(entry);
  return entry.starts_with("MIG-") && gpu.uuid.starts_with(entry.substr(kPrefixLength, slash - kPrefixLength)) &&
         instance.gpu_instance && instance.compute_instance &&
         entry.substr(slash) == fmt::format("/{}/{}", *instance.gpu_instance, *instance.compute_instance);
}

std::vector<Device> devices_named(const Machine& machine, std::string_view entry) {
  std::vector<Device> named;
  for (const int index : machine.every_gpu()) {
    const MachineGpu& gpu = machine.gpus[index];
    if (gpu.uuid.starts_with(entry)) named.push_back({index});
    for (int instance = 0; instance < std::ssize(gpu.mig_instances); ++instance) {
      if (names_instance(entry, gpu, gpu.mig_instances[instance])) named.push_back({index, instance});
    }
  }
  return named;
}

Result<Device> find_by_uuid(const Machine& machine, const std::string& entry) {
  if (!is_uuid(entry)) return invalid_argument("is no UUID, unlike the first entry");
  const std::vector<Device> named = devices_named(machine, entry);
  if (named.size() == 1) return named.front();
  return invalid_argument("{}", named.empty() ? "is no GPU of this host" : "matches more than one GPU");
}

/// CUDA reads the number that an entry starts with, so that "1gpu2" is 1.
Result<Device> find_by_index(const std::vector<int>& numbered, const std::string& entry) {
  char* end = nullptr;
  const long index = std::strtol(entry.c_str(), &end, 10);
  if (end == entry.c_str()) {
    return invalid_argument("{}", is_uuid(entry) ? "is no index, unlike the first entry" : "is no index or UUID");
  }
  if (index < 0 || index >= std::ssize(numbered)) {
    return invalid_argument("is out of range, as this host offers {}", numbered.size());
  }
  return Device{numbered[index]};
}

VisibleGpus read_list(const Machine& machine, const std::vector<std::string>& entries) {
  const std::vector<int> numbered = in_bus_order(machine);
  std::vector<Device> devices;
  VisibleGpus visible = {std::vector<int>()};
  for (const std::string& entry : entries) {
    if (entry == "-1") break;  // The customary way to end the list on purpose.
    const Result<Device> device =
        is_uuid(entries.front()) ? find_by_uuid(machine, entry) : find_by_index(numbered, entry);
    if (!device.ok()) {
      visible.mistake = fmt::format("'{}' in CUDA_VISIBLE_DEVICES {}, so CUDA ignores it and all that follows", entry,
                                    device.status().message());
      break;
    }
    if (std::ranges::count(devices, *device) > 0) {
      visible.gpus->clear();
      visible.mistake = fmt::format("'{}' in CUDA_VISIBLE_DEVICES repeats a GPU, so CUDA shows none", entry);
      break;
    }
    devices.push_back(*device);
    visible.gpus->push_back(device->gpu);
  }
  return visible;
}

/// Keeps those of `visible` that one of ROCm's variables names, by their place in it or by UUID.
void select_for_rocm(const Machine& machine, const char* variable, const std::optional<std::string>& list,
                     VisibleGpus& visible) {
  if (!list) return;
  const std::vector<int> offered = std::exchange(*visible.gpus, {});
  for (const std::string& entry : entries_of(*list)) {
    if (entry == "-1") break;
    const Result<Device> device = is_uuid(entry) ? find_by_uuid(machine, entry) : find_by_index(offered, entry);
    if (!device.ok()) {
      visible.mistake = fmt::format("'{}' in {} {}, so ROCm ignores it and all that follows", entry, variable,
                                    device.status().message());
      break;
    }
    if (std::ranges::count(offered, device->gpu) > std::ranges::count(*visible.gpus, device->gpu)) {
      visible.gpus->push_back(device->gpu);
    }
  }
}

/// ROCR_VISIBLE_DEVICES filters first, and HIP chooses from what remains.
VisibleGpus visible_to_hip(const Machine& machine, const CudaVariables& variables) {
  VisibleGpus visible = {machine.every_gpu()};
  std::erase_if(*visible.gpus, [&](int gpu) { return !machine.gpus[gpu].rocm_index; });
  std::ranges::sort(*visible.gpus, {}, [&](int gpu) { return machine.gpus[gpu].rocm_index; });
  select_for_rocm(machine, "ROCR_VISIBLE_DEVICES", variables.rocr_visible_devices, visible);
  if (variables.hip_visible_devices) {
    select_for_rocm(machine, "HIP_VISIBLE_DEVICES", variables.hip_visible_devices, visible);
  } else {
    select_for_rocm(machine, "CUDA_VISIBLE_DEVICES", variables.visible_devices, visible);
  }
  return visible;
}

VisibleGpus cannot_tell(std::string doubt, std::string mistake = "") {
  return {std::nullopt, false, std::move(doubt), std::move(mistake)};
}

}  // namespace

CudaVariables live_cuda_variables() {
  const auto value = [](const char* name) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
  };
  return {value("CUDA_VISIBLE_DEVICES"), value("CUDA_DEVICE_ORDER"), value("ROCR_VISIBLE_DEVICES"),
          value("HIP_VISIBLE_DEVICES")};
}

VisibleGpus visible_gpus(const Machine& machine, const CudaVariables& variables) {
  if (machine.uses_rocm) return visible_to_hip(machine, variables);
  if (machine.driver != gpus::DriverState::kAnswered) return cannot_tell("NVML has not listed the GPUs");
  if (const std::string order = variables.device_order.value_or("");
      !order.empty() && order != "PCI_BUS_ID" && order != "FASTEST_FIRST") {
    return cannot_tell("CUDA_DEVICE_ORDER is invalid",
                       fmt::format("CUDA_DEVICE_ORDER is '{}', and must be PCI_BUS_ID or FASTEST_FIRST", order));
  }
  const std::vector<std::string> entries = entries_of(variables.visible_devices.value_or(""));
  VisibleGpus visible = variables.visible_devices ? read_list(machine, entries) : VisibleGpus{in_bus_order(machine)};
  const bool by_uuid = !entries.empty() && is_uuid(entries.front());

  // A lost GPU has no UUID to match, and CUDA may or may not count it.
  const bool any_lost = std::ranges::count(machine.gpus, GpuState::kLost, &MachineGpu::state) > 0;
  const bool settled = visible.mistake.empty() && (by_uuid || (variables.visible_devices && visible.gpus->empty()));
  if (any_lost && !settled) return cannot_tell("a GPU is lost");
  if (by_uuid || visible.gpus->empty()) return visible;
  if (std::ranges::count(machine.gpus, std::optional(true), &MachineGpu::mig) > 0) {
    return cannot_tell("MIG is on, and which devices CUDA then numbers depends on the driver", visible.mistake);
  }

  visible.doubt = doubt_about_order(machine, variables);
  visible.order_known = visible.doubt.empty();
  if (!visible.order_known && visible.gpus->size() < in_bus_order(machine).size()) visible.gpus.reset();
  return visible;
}

std::optional<int> find_gpu(const Machine& machine, const std::string& uuid) {
  const std::string digits = is_uuid(uuid) ? uuid.substr(kPrefixLength) : uuid;
  std::vector<Device> named = devices_named(machine, "GPU-" + digits);
  if (named.empty()) named = devices_named(machine, "MIG-" + digits);
  return named.size() == 1 ? std::optional(named.front().gpu) : std::nullopt;
}

std::optional<bool> full_nvlink(const Machine& machine, std::span<const std::string> uuids) {
  std::vector<int> members;
  int unlisted = machine.nic_device(static_cast<int>(machine.nics.size()));
  for (const std::string& uuid : uuids) members.push_back(find_gpu(machine, uuid).value_or(unlisted++));
  return machine.full_nvlink(members);
}

std::string visible_devices_value(const Machine& machine, std::span<const int> gpus) {
  std::vector<std::string> entries;
  for (const int gpu : gpus) {
    const std::string& uuid = machine.gpus[gpu].uuid;
    if (uuid.empty()) return fmt::format("{}", fmt::join(gpus, ","));
    const std::string first_group = uuid.substr(0, kPrefixLength + 8);
    entries.push_back(devices_named(machine, first_group).size() == 1 ? first_group : uuid);
  }
  return fmt::format("{}", fmt::join(entries, ","));
}

}  // namespace rw::topology
