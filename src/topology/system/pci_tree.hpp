// Where devices sit in the PCI tree, and what lies between two of them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {

/// The highest thing that PCIe traffic between two devices must cross, nearest first.
enum class PciePath : std::uint8_t { kOneSwitch, kSwitches, kHostBridge, kNumaNode, kSystem };

/// As `nvidia-smi topo` and NCCL spell it.
inline const char* name_of(PciePath path) {
  return std::array{"PIX", "PXB", "PHB", "NODE", "SYS"}.at(static_cast<int>(path));
}

struct PciPlace {
  std::string name;  ///< A GPU's bus id, or the name of an RDMA device or an interface.
  /// From the host bridge down to the device, such as pci0000:00, 0000:00:01.0, 0000:01:00.0.
  std::vector<std::string> chain = {};
  std::optional<int> numa_node = {};
  std::string cpus = {};  ///< The nearest, such as "0-15,32-47".
  /// The bridges above it whose access control (ACS) sends peer traffic up to the CPU. Only root can read that.
  std::optional<std::vector<std::string>> redirecting_bridges = {};
  std::string iommu = {};         ///< The unit in front of it, such as "dmar2". Empty if there is none.
  std::string iommu_domain = {};  ///< "identity" if addresses pass through; "DMA" or "DMA-FQ" if they are translated.

  const std::string& bus_id() const { return chain.back(); }
  void fields(auto& archive) { archive(name, chain, numa_node, cpus, redirecting_bridges, iommu, iommu_domain); }
};

/// The place of `name` in a sysfs directory of links, such as /sys/class/net. Empty if no PCI device is behind it.
std::optional<PciPlace> read_pci_place(const SystemRoot& root, const std::string& directory, const std::string& name);

/// Empty if they hang from different host bridges, and the NUMA node of either is unknown.
std::optional<PciePath> path_between(const PciPlace& a, const PciPlace& b);

}  // namespace rw::topology::system
