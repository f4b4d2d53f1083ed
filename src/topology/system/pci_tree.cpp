#include "topology/system/pci_tree.hpp"

#include <linux/pci_regs.h>

#include <algorithm>
#include <filesystem>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {
namespace {

bool is_host_bridge(const std::string& name) { return name.starts_with("pci") && name.find(':') != std::string::npos; }

bool is_bus_id(const std::string& name) {
  return std::ranges::count(name, ':') == 2 && name.find_first_not_of("0123456789abcdef:.") == std::string::npos;
}

/// Walks the bridge's extended capabilities, which sysfs shows only to root.
std::optional<bool> redirects_peers(const SystemRoot& root, const std::string& bridge) {
  constexpr int kMaxCapabilities = (PCI_CFG_SPACE_EXP_SIZE - PCI_CFG_SPACE_SIZE) / 8;  // in case the list loops
  const std::string config = "/sys/bus/pci/devices/" + bridge + "/config";
  off_t offset = PCI_CFG_SPACE_SIZE;
  for (int seen = 0; offset >= PCI_CFG_SPACE_SIZE && seen < kMaxCapabilities; ++seen) {
    const auto header = number_at<std::uint32_t>(root, config, offset);
    if (!header) return std::nullopt;
    if (PCI_EXT_CAP_ID(*header) == PCI_EXT_CAP_ID_ACS) {
      const auto control = number_at<std::uint16_t>(root, config, offset + PCI_ACS_CTRL);
      return control ? std::optional((*control & (PCI_ACS_RR | PCI_ACS_CR)) != 0) : std::nullopt;
    }
    offset = PCI_EXT_CAP_NEXT(*header);
  }
  return false;
}

std::optional<std::vector<std::string>> read_redirecting_bridges(const SystemRoot& root, const PciPlace& place) {
  std::vector<std::string> bridges;
  for (std::size_t i = 1; i + 1 < place.chain.size(); ++i) {
    const std::optional<bool> redirects = redirects_peers(root, place.chain[i]);
    if (!redirects) return std::nullopt;
    if (*redirects) bridges.push_back(place.chain[i]);
  }
  return bridges;
}

}  // namespace

std::optional<PciPlace> read_pci_place(const SystemRoot& root, const std::string& directory, const std::string& name) {
  std::error_code ignored;
  const std::filesystem::path target = std::filesystem::canonical(root.locate(directory + "/" + name), ignored);
  PciPlace place = {name};
  for (const std::string part : target) {
    if (is_host_bridge(part)) place.chain = {part};  // One can hang below another, as Intel's VMD does.
    if (is_bus_id(part) && !place.chain.empty()) place.chain.push_back(part);
  }
  if (place.chain.size() < 2) return std::nullopt;
  const std::string device = "/sys/bus/pci/devices/" + place.bus_id();
  place.numa_node = root.number(device + "/numa_node");
  place.cpus = root.text(device + "/local_cpulist");
  place.redirecting_bridges = read_redirecting_bridges(root, place);
  place.iommu = root.link_name(device + "/iommu");
  place.iommu_domain = root.text(device + "/iommu_group/type");
  return place;
}

std::optional<PciePath> path_between(const PciPlace& a, const PciPlace& b) {
  const std::size_t shared = std::ranges::mismatch(a.chain, b.chain).in1 - a.chain.begin();
  if (shared == 0) {
    if (!a.numa_node || !b.numa_node) return std::nullopt;
    return a.numa_node == b.numa_node ? PciePath::kNumaNode : PciePath::kSystem;
  }
  if (shared == 1) return PciePath::kHostBridge;
  // A switch is two links of a chain: its upstream port, which the two share, and a downstream port for each.
  return std::max(a.chain.size(), b.chain.size()) - shared <= 2 ? PciePath::kOneSwitch : PciePath::kSwitches;
}

}  // namespace rw::topology::system
