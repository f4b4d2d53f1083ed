// NCCL and RCCL dump what they found, and clouds write hints in the same form that give only each device's PCI class.
#include <algorithm>
#include <array>
#include <cctype>
#include <set>

#include "rankwire/paste/xml.hpp"
#include "topology/machine.hpp"

namespace rw::tool::paste {
namespace {

constexpr std::string_view kSwitchClass = "0x068000";

std::string bus_id_in(pugi::xml_node node, const char* attribute) {
  std::string id = bounded(text_of(node, attribute));
  std::ranges::transform(id, id.begin(), [](unsigned char c) { return std::tolower(c); });
  return id;
}

std::optional<double> pcie_gbs_of(pugi::xml_node pci) {
  constexpr std::array kTransfers = {2, 5, 8, 16, 32, 64};  // by generation, as in "16.0 GT/s PCIe"
  const auto speed = std::ranges::find(kTransfers, pci.attribute("link_speed").as_int());
  if (speed == kTransfers.end()) return std::nullopt;
  return topology::pcie_rate_gbs(speed - kTransfers.begin() + 1, pci.attribute("link_width").as_uint());
}

class NcclReader {
 public:
  explicit NcclReader(const XmlDocument& document) : document_(document), reading_{document.source} {}

  Result<Reading> read() && {
    reading_.source.format = kNcclFormat;
    const std::string_view host = text_of(document_.root.child("cpu"), "host_hash");
    bool has_other_hosts = false;
    for (const pugi::xml_node cpu : document_.root.children("cpu")) {
      if (text_of(cpu, "host_hash") != host) {
        has_other_hosts = true;
        continue;
      }
      cpu_ = cpu;
      chain_ = {bounded(text_of(cpu, "numaid"))};
      RW_TRY(read_children(cpu));
    }
    if (has_other_hosts) reading_.notes.emplace_back("NCCL's file covers several hosts, and only the first is shown");
    if (document_.is_cut && !tree_.gpus.empty()) {
      tree_.gpus.back().lists_every_link = false;
      tree_.gpus.back().facts.switch_lanes.reset();
    }
    if (!document_.is_cut && tree_.gpus.empty() && tree_.nics.empty()) {
      reading_.gaps.emplace_back("no element of it is marked as a GPU or a NIC");
    }
    if (has_self_link_) {
      reading_.notes.emplace_back(
          "a GPU's NVLink leads to itself, as in some virtual machines, so its peer is unknown");
    }
    if (reading_.lists_only_a_job) reading_.notes.emplace_back("NCCL lists only the GPUs and NICs that its job used");
    reading_.machine.lists_every_gpu = !document_.is_cut && !tree_.gpus.empty();
    tree_.is_cut = document_.is_cut;
    add_tree(reading_, std::move(tree_));
    return std::move(reading_);
  }

 private:
  topology::system::PciPlace place(const std::string& name) const {
    const std::optional<int> node = parse_number<int>(text_of(cpu_, "numaid"));
    return {name, chain_, node >= 0 ? node : std::nullopt, ranges_of_mask(text_of(cpu_, "affinity"))};
  }

  Status read_children(pugi::xml_node parent) {
    for (const pugi::xml_node child : parent.children()) {
      const std::string_view name = child.name();
      if (name == "pci") RW_TRY(read_pci(child));
      if (name != "nic") continue;
      for (const pugi::xml_node net : child.children("net")) RW_TRY(add_nic(parent, net));
    }
    return {};
  }

  Status read_pci(pugi::xml_node pci) {
    // NCCL has one element for a switch, where the bus has its upstream port and a downstream port for each device.
    const std::size_t depth = chain_.size();
    chain_.insert(chain_.end(), depth == 1 ? 1 : 2, std::to_string(++elements_));
    const std::string_view kind = text_of(pci, "class");
    if (!pci.child("gpu").empty() || kind.starts_with("0x03") || kind.starts_with("0x12")) {
      RW_TRY(add_gpu(pci, pci.child("gpu")));
    } else if (kind.starts_with("0x02") && pci.child("nic").child("net").empty()) {
      RW_TRY(add_nic(pci, {}));
    }
    RW_TRY(read_children(pci));
    chain_.resize(depth);
    return {};
  }

  Status add_gpu(pugi::xml_node pci, pugi::xml_node element) {
    const std::string bus_id = bus_id_in(pci, "busid");
    if (!bus_ids_.insert(bus_id).second) return bad_input(document_.place_of(pci), "two GPUs are at '{}'", bus_id);
    TreeGpu& gpu = tree_.gpus.emplace_back(TreeGpu{MachineGpu(), place(bus_id)});
    const std::string_view vendor = text_of(pci, "vendor");
    const bool is_amd = vendor == "0x1002" || !element.attribute("gcn").empty() || !element.child("xgmi").empty();
    gpu.facts.vendor = is_amd ? "AMD" : vendor == "0x10de" || !element.empty() ? "NVIDIA" : "";
    gpu.facts.bus_id = bus_id;
    gpu.facts.pcie_gbs = pcie_gbs_of(pci);
    gpu.number = parse_number<int>(text_of(element, "dev"));
    gpu.lists_every_link = !element.empty() && element.find_child(is_elision).empty();
    reading_.lists_only_a_job = reading_.lists_only_a_job || !element.empty();
    for (const pugi::xml_node link : element.children(is_amd ? "xgmi" : "nvlink")) {
      const std::optional<std::uint8_t> lanes = parse_number<std::uint8_t>(text_of(link, "count"));
      const std::string target = bus_id_in(link, "target");
      if (lanes == 0) continue;
      if (!is_amd && (text_of(link, "tclass") == kSwitchClass || target == "fffffff:ffff:ff")) {
        gpu.is_on_switch = true;
        if (lanes) gpu.facts.switch_lanes = std::min(gpu.facts.switch_lanes.value_or(0) + *lanes, 1000);
      } else if (target == bus_id) {
        has_self_link_ = true;
        gpu.lists_every_link = false;
      } else {
        gpu.links[target] = {lanes};
      }
    }
    return check_size(document_.source, tree_.gpus.size(), 0);
  }

  /// An interface with no device behind it is listed again under every CPU. "a+b" is two NICs that NCCL has fused.
  Status add_nic(pugi::xml_node parent, pugi::xml_node net) {
    MachineNic nic;
    nic.bus_id = bus_id_in(parent, "busid");
    nic.name = net.empty() ? nic.bus_id : bounded(text_of(net, "name"));
    const int port = net.attribute("port").as_int();
    // NCCL also counts the functions of a card as ports, but each of those has a name of its own.
    const bool shares_name = nic.name.starts_with("mlx4") || nic.name == text_of(net.previous_sibling("net"), "name");
    if (port > 1 && shares_name) nic.name += fmt::format(":{}", port);
    if (nic.name.empty() || nic.name.find('+') != std::string::npos || !names_.insert(nic.name).second) return {};
    if (text_of(parent, "class").starts_with("0x0207")) {
      nic.kind = "InfiniBand";
    } else if (!net.empty() && port == 0) {
      nic.kind = "Ethernet";
    }
    // NCCL makes up a speed for an interface that has none.
    if (const int mbps = net.attribute("speed").as_int(); mbps > 0 && parent != cpu_) nic.rate_gbps = mbps / 1e3;
    tree_.nics.push_back({nic, parent != cpu_ ? place(nic.name) : topology::system::PciPlace()});
    return check_size(document_.source, 0, tree_.nics.size());
  }

  const XmlDocument& document_;
  Reading reading_;
  DeviceTree tree_;
  pugi::xml_node cpu_;
  std::vector<std::string> chain_;
  int elements_ = 0;
  std::set<std::string> bus_ids_;
  std::set<std::string> names_;
  bool has_self_link_ = false;
};

}  // namespace

Result<Reading> read_nccl_xml(const XmlDocument& document) { return NcclReader(document).read(); }

}  // namespace rw::tool::paste
