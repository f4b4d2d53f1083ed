// The rules about what lies between a job's GPUs and its RDMA ports on PCIe.

#include <algorithm>
#include <set>

#include "rankwire/checks/checks.hpp"

namespace rw::tool::checks {
namespace {

using topology::system::PciePath, topology::system::PciPlace;

constexpr const char* kNoPeers = "no GPU is known to reach a GPU or an RDMA port over PCIe";
constexpr const char* kVirtual = "a virtual machine is not shown its host's settings";

using PlacePair = std::pair<const PciPlace*, const PciPlace*>;

class PcieRules {
 public:
  PcieRules(const Node& node, std::vector<int> gpus) : node_(node), gpus_(std::move(gpus)) {
    std::erase_if(gpus_, [&](int gpu) { return machine_.gpus[gpu].shares_host_memory == true; });
    for (const auto& [a, b] : topology::pairs_of(gpus_)) {
      const topology::DevicePath path = machine_.path(a, b);
      if (path.nvlink == true || path.xgmi == true || path.peer_access == false) continue;
      add_peers(machine_.gpus[a].bus_id, machine_.gpus[b].bus_id);
    }
    for (const RdmaPort& port : node.ports_for_nccl()) {
      for (const int gpu : gpus_) add_peers(machine_.gpus[gpu].bus_id, port.device);
    }
  }

  /// It matters only where a switch could have kept the traffic away from the CPU.
  CheckResult check_access_control() const {
    if (node_.host.in_virtual_machine) return CheckResult::skipped(kVirtual);
    std::set<std::string> bridges;
    bool any_switch = false;
    bool all_read = true;
    for (const auto& [a, b] : peers_) {
      if (!share_a_switch(*a, *b)) continue;
      any_switch = true;
      for (const auto& [place, other] : {PlacePair(a, b), PlacePair(b, a)}) {
        all_read = all_read && place->redirecting_bridges;
        for (const std::string& bridge : place->redirecting_bridges.value_or(std::vector<std::string>())) {
          if (!has(other->chain, bridge)) bridges.insert(bridge);
        }
      }
    }
    if (!any_switch) return CheckResult::skipped("no peer traffic is known to turn round in a PCIe switch");
    if (!bridges.empty()) {
      return CheckResult::found(
          Code::kAcsEnabled,
          fmt::format("ACS on {} sends peer traffic through the CPU, which slows it and can lose it", listed(bridges)),
          fmt::format("Turn ACS off in the firmware, or until the next boot with setpci -s {} ECAP_ACS+0x6.w=0 for "
                      "each bridge. rankwire topo --probe tests the pairs.",
                      *bridges.begin()));
    }
    return all_read ? CheckResult::passed("no switch between peers redirects their traffic")
                    : CheckResult::unknown("only root can read the bridges' ACS settings");
  }

  CheckResult check_iommu() const {
    if (node_.host.in_virtual_machine) return CheckResult::skipped(kVirtual);
    if (peers_.empty()) return CheckResult::skipped(kNoPeers);
    std::set<std::string> translated;
    std::string mode;
    for (const auto& [a, b] : peers_) {
      for (const PciPlace* place : {a, b}) {
        if (place->iommu.starts_with("smmu")) return CheckResult::skipped("the advice to bypass an IOMMU is for x86");
        if (!place->iommu.empty() && place->iommu_domain.empty()) {
          return CheckResult::unknown("an IOMMU is on, and this kernel does not show its mode");
        }
        if (!place->iommu_domain.starts_with("DMA")) continue;
        translated.insert(place->name);
        mode = place->iommu_domain;
      }
    }
    if (translated.empty()) return CheckResult::passed("no IOMMU translates peer traffic");
    return CheckResult::found(
        Code::kIommuTranslates,
        fmt::format("the IOMMU is in mode {} for {}, in which peer traffic over PCIe can hang or be "
                    "lost",
                    mode, listed(translated)),
        "Boot with iommu=pt, or with the IOMMU off. rankwire topo --probe tests the pairs.");
  }

  CheckResult check_virtual_tree() const {
    if (!node_.host.in_virtual_machine) return CheckResult::skipped("no hypervisor was found");
    if (gpus_.size() < 2 || node_.ports_for_nccl().empty())
      return CheckResult::skipped("it takes two GPUs and an RDMA port");
    if (!node_.variable("NCCL_TOPO_FILE").empty()) return CheckResult::passed("NCCL_TOPO_FILE describes the tree");
    if (peers_.empty()) return CheckResult::unknown("the PCI tree cannot be read");
    if (std::ranges::any_of(peers_, [](PlacePair pair) { return share_a_switch(*pair.first, *pair.second); })) {
      return CheckResult::passed("the virtual machine is shown PCIe switches");
    }
    return CheckResult::found(
        Code::kHiddenPcieTree,
        "this virtual machine is shown no PCIe switch, so NCCL cannot tell which RDMA port is near a "
        "GPU, and may not use GPUDirect",
        "Set NCCL_TOPO_FILE to the provider's file for this type of machine.");
  }

  CheckResult check_affinity() const {
    if (gpus_.empty() || node_.ports_for_nccl().empty()) return CheckResult::skipped("it takes a GPU and an RDMA port");
    std::vector<std::string> detours;
    std::vector<int> remote;
    for (const int gpu : gpus_) {
      const auto used = nearest(gpu, node_.ports_for_nccl());
      const auto best = nearest(gpu, node_.host.machine.network.rdma_ports);
      if (!used || !best)
        return CheckResult::unknown(fmt::format("the path from GPU {} to its ports is not shown", gpu));
      if (used->first == PciePath::kSystem) remote.push_back(gpu);
      const bool leaves_switch = best->first <= PciePath::kSwitches && used->first > PciePath::kSwitches;
      if (leaves_switch || (used->first == PciePath::kSystem && best->first != PciePath::kSystem)) {
        detours.push_back(fmt::format("GPU {} must use {} ({}) and not {} ({})", gpu, used->second,
                                      name_of(used->first), best->second, name_of(best->first)));
      }
    }
    if (!detours.empty()) {
      return CheckResult::found(Code::kFarNic, listed(detours, "; "),
                                "Bring the nearer port up, or add it to NCCL_IB_HCA.");
    }
    if (remote.empty()) return CheckResult::passed("each GPU has an RDMA port on its own NUMA node");
    return {Outcome::kPassed, fmt::format("every RDMA port is on another NUMA node than {}", name_gpus(remote)),
            Code::kFarNic, "Prefer the other GPUs for a job that spans hosts, or add an adapter on that node."};
  }

 private:
  static bool share_a_switch(const PciPlace& a, const PciPlace& b) {
    return path_between(a, b).value_or(PciePath::kSystem) <= PciePath::kSwitches;
  }

  void add_peers(const std::string& a, const std::string& b) {
    if (a != b && machine_.pci_place(a) != nullptr && machine_.pci_place(b) != nullptr)
      peers_.emplace_back(machine_.pci_place(a), machine_.pci_place(b));
  }

  std::optional<std::pair<PciePath, std::string>> nearest(int gpu, const std::vector<RdmaPort>& ports) const {
    std::optional<std::pair<PciePath, std::string>> found;
    const PciPlace* const from = machine_.pci_place(machine_.gpus[gpu].bus_id);
    for (const RdmaPort& port : ports) {
      const PciPlace* const to = machine_.pci_place(port.device);
      const auto path = from != nullptr && to != nullptr ? path_between(*from, *to) : std::nullopt;
      if (path && (!found || *path < found->first)) found = {*path, port.device};
    }
    return found;
  }

  const Node& node_;
  const Machine& machine_ = node_.host.machine;
  std::vector<int> gpus_;
  std::vector<PlacePair> peers_;  ///< The devices that exchange data over PCIe.
};

}  // namespace

CheckResults check_pcie(const Node& node, const std::vector<int>& gpus) {
  const PcieRules rules(node, gpus);
  return {{"acs", rules.check_access_control()},
          {"iommu", rules.check_iommu()},
          {"virtual-pcie-tree", rules.check_virtual_tree()},
          {"nic-affinity", rules.check_affinity()}};
}

}  // namespace rw::tool::checks
