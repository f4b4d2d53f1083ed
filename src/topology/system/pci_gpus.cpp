#include "topology/system/pci_gpus.hpp"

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
  gpu.link_width = read_link_width(root, path + "/current_link_width");
  gpu.max_link_width = read_link_width(root, path + "/max_link_width");
  return gpu;
}

}  // namespace

std::optional<unsigned> read_link_width(const SystemRoot& root, const std::string& path) {
  const std::uint64_t lanes = root.number(path).value_or(0);
  return lanes >= 1 && lanes <= 32 ? std::optional<unsigned>(lanes) : std::nullopt;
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
  return gpus;
}

}  // namespace rw::topology::system
