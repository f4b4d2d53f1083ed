#include "topology/system/pci_gpus.hpp"

#include <algorithm>

#include "topology/system/pci_tree.hpp"

namespace rw::topology::system {
namespace {

constexpr std::uint64_t kNvidia = 0x10DE;
constexpr std::uint64_t kAmd = 0x1002;
constexpr std::uint64_t kDisplayClass = 0x03;
constexpr std::uint64_t kAcceleratorClass = 0x12;  // AMD Instinct MI300

PciGpu read_gpu(const SystemRoot& root, const std::string& bus_id, const char* vendor) {
  const std::string path = "/sys/bus/pci/devices/" + bus_id;
  const std::string nvidia = root.text("/proc/driver/nvidia/gpus/" + bus_id + "/information");
  PciGpu gpu = {bus_id, vendor};
  gpu.model = value_after(nvidia, "Model:");
  if (gpu.model.empty()) gpu.model = root.text(path + "/product_name");
  if (gpu.model.empty()) gpu.model = "device " + root.text(path + "/device");
  gpu.uuid = value_after(nvidia, "GPU UUID:");
  gpu.driver = root.link_name(path + "/driver");
  if (!gpu.driver.empty()) gpu.driver_version = root.text("/sys/module/" + gpu.driver + "/version");
  gpu.link_speed = root.text(path + "/current_link_speed");
  gpu.numa_node = root.number(path + "/numa_node");
  const std::optional<unsigned> width = read_link_width(root, path + "/current_link_width");
  gpu.link_width = width;
  gpu.max_link_width = fit_to_slot(root, bus_id, width, read_link_width(root, path + "/max_link_width"));
  return gpu;
}

bool can_compute(const PciGpu& gpu) { return gpu.driver == "nvidia" || gpu.driver == "amdgpu"; }

/// A chip that lacks a compute driver because it is too old for one, or because it is the display beside other GPUs.
bool is_for_console(const SystemRoot& root, const PciGpu& chip, const std::vector<PciGpu>& all) {
  constexpr std::uint64_t kVgaClass = 0x0300;
  constexpr std::uint64_t kFirstMaxwell = 0x1340;  // Today's drivers take nothing older.
  const auto number = [&](const PciGpu& gpu, const char* file) {
    return root.number("/sys/bus/pci/devices/" + gpu.bus_id + file);
  };
  if (can_compute(chip)) return false;
  const std::uint64_t vendor = number(chip, "/vendor").value_or(0);
  const std::optional<std::uint64_t> device = number(chip, "/device");
  if (chip.driver == "radeon" || is_old_ati_chip(vendor, device.value_or(0))) return true;
  if (number(chip, "/class").value_or(0) >> 8 != kVgaClass) return false;
  if (vendor == kNvidia && device && *device < kFirstMaxwell) return true;
  const auto is_working_twin = [&](const PciGpu& gpu) { return can_compute(gpu) && number(gpu, "/device") == device; };
  return number(chip, "/boot_vga") == 1U && std::ranges::any_of(all, can_compute) &&
         std::ranges::none_of(all, is_working_twin);
}

}  // namespace

std::optional<unsigned> read_link_width(const SystemRoot& root, const std::string& path) {
  const std::uint64_t lanes = root.number(path).value_or(0);
  return lanes >= 1 && lanes <= 32 ? std::optional<unsigned>(lanes) : std::nullopt;
}

std::optional<unsigned> fit_to_slot(const SystemRoot& root, const std::string& bus_id, std::optional<unsigned> width,
                                    std::optional<unsigned> max_width) {
  const std::optional<PciPlace> place = read_pci_place(root, "/sys/bus/pci/devices", bus_id);
  if (!place) return max_width;
  const std::string& port = place->chain[place->chain.size() - 2];
  const std::optional<unsigned> slot = read_link_width(root, "/sys/bus/pci/devices/" + port + "/max_link_width");
  // A hypervisor's port makes up its width, which may be less than the link has.
  return slot && slot >= width ? std::min(slot, max_width) : max_width;
}

std::optional<std::vector<PciGpu>> read_pci_gpus(const SystemRoot& root) {
  if (!root.exists("/sys/bus/pci/devices")) return std::nullopt;
  std::vector<PciGpu> gpus;
  for (const std::string& bus_id : root.list("/sys/bus/pci/devices")) {
    const std::string path = "/sys/bus/pci/devices/" + bus_id;
    // The vendor test leaves out a server's management VGA chip; the class test, NVSwitches and HDMI audio.
    const std::uint64_t vendor = root.number(path + "/vendor").value_or(0);
    if (vendor != kNvidia && vendor != kAmd) continue;
    const std::uint64_t base_class = root.number(path + "/class").value_or(0) >> 16;
    if (base_class != kDisplayClass && base_class != kAcceleratorClass) continue;
    gpus.push_back(read_gpu(root, bus_id, vendor == kNvidia ? "NVIDIA" : "AMD"));
  }
  const std::vector<PciGpu> all = gpus;
  std::erase_if(gpus, [&](const PciGpu& chip) { return is_for_console(root, chip, all); });
  return gpus;
}

}  // namespace rw::topology::system
