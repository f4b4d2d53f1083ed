#include "topology/gpus/kfd.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rw::topology::gpus {
namespace {

constexpr std::uint64_t kAmdVendor = 0x1002;
constexpr std::uint64_t kXgmiLink = 11;

/// A file of lines such as "node_to 3".
class Properties {
 public:
  Properties(const system::SystemRoot& root, const std::string& directory)
      : text_(root.text(directory + "/properties")) {}

  /// KFD writes 0 for what it does not know, too.
  std::uint64_t operator[](const std::string& key) const {
    return system::leading_number(system::value_after(text_, key + " ")).value_or(0);
  }

 private:
  std::string text_;
};

std::vector<Properties> read_each(const system::SystemRoot& root, const std::string& directory) {
  std::vector<Properties> entries;
  for (const std::string& name : root.list(directory))
    entries.emplace_back(root, fmt::format("{}/{}", directory, name));
  return entries;
}

/// A partition's number may stand in place of the PCI function.
std::string bus_id_of(const system::SystemRoot& root, const Properties& node) {
  const std::uint64_t location = node["location_id"];
  const std::string slot =
      fmt::format("{:04x}:{:02x}:{:02x}", node["domain"], location >> 8 & 0xFF, location >> 3 & 31);
  const std::string function = fmt::format("{}.{}", slot, location & 7);
  return root.link_name("/sys/bus/pci/devices/" + function + "/driver") == "amdgpu" ? function : slot + ".0";
}

KfdGpu read_gpu(const system::SystemRoot& root, const std::string& path, const Properties& node) {
  KfdGpu gpu;
  gpu.id = root.number(path + "/gpu_id").value_or(0);
  gpu.bus_id = bus_id_of(root, node);
  if (const std::uint64_t version = node["gfx_target_version"]; version != 0) {  // 90010 is gfx90a
    gpu.architecture = fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
  }
  if (node["unique_id"] != 0) gpu.uuid = fmt::format("GPU-{:016x}", node["unique_id"]);
  for (const Properties& bank : read_each(root, path + "/mem_banks")) {
    if (bank["size_in_bytes"] != 0) gpu.memory_bytes = gpu.memory_bytes.value_or(0) + bank["size_in_bytes"];
  }
  for (const char* kind : {"/io_links", "/p2p_links"}) {  // The second has the peers that PCIe reaches.
    for (const Properties& link : read_each(root, path + kind)) {
      const auto to_node = static_cast<int>(link["node_to"]);
      if (std::ranges::count(gpu.links, to_node, &KfdLink::to_node) > 0) continue;
      gpu.links.push_back({to_node, link["type"] == kXgmiLink});
      if (link["max_bandwidth"] != 0) gpu.links.back().gbs = static_cast<double>(link["max_bandwidth"]) / 1e3;
    }
  }
  return gpu;
}

}  // namespace

std::vector<KfdGpu> read_kfd_gpus(const system::SystemRoot& root) {
  const std::string nodes = "/sys/class/kfd/kfd/topology/nodes/";
  std::vector<KfdGpu> gpus;
  for (const std::string& name : root.list(nodes)) {
    const Properties node(root, nodes + name);
    if (node["vendor_id"] != kAmdVendor || root.number(nodes + name + "/gpu_id").value_or(0) == 0) continue;
    gpus.push_back(read_gpu(root, nodes + name, node));
    gpus.back().node = static_cast<int>(system::leading_number(name).value_or(0));
  }
  std::ranges::sort(gpus, {}, &KfdGpu::node);
  return gpus;
}

}  // namespace rw::topology::gpus
