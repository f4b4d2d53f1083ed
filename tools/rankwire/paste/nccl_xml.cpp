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

bool leads_to_switch(pugi::xml_node link) {
  return text_of(link, "tclass") == kSwitchClass || bus_id_in(link, "target") == "fffffff:ffff:ff";
}

class NcclReader {
 public:
  NcclReader(const XmlDocument& document, bool has_switch)
      : document_(document), reading_{document.source}, has_switch_(has_switch) {}

  /// `cpus` are those of one host.
  Result<Reading> read(const std::vector<pugi::xml_node>& cpus) && {
    reading_.source.format = kNcclFormat;
    for (const pugi::xml_node cpu : cpus) {
      cpu_ = cpu;
      chain_ = {bounded(text_of(cpu, "numaid"))};
      RW_TRY(read_children(cpu));
    }
    for (TreeGpu& gpu : tree_.gpus) {
      if (has_switch_ && gpu.lists_every_link && !gpu.is_on_switch && gpu.links.empty()) gpu.facts.switch_lanes = 0;
    }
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
      if (!is_amd && leads_to_switch(link)) {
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
  bool has_switch_;  ///< On any host of the document.
  DeviceTree tree_;
  pugi::xml_node cpu_;
  std::vector<std::string> chain_;
  int elements_ = 0;
  std::set<std::string> bus_ids_;
  std::set<std::string> names_;
  bool has_self_link_ = false;
};

}  // namespace

Result<Reading> read_nccl_xml(const XmlDocument& document) {
  std::map<std::string_view, std::size_t> places;
  std::vector<std::vector<pugi::xml_node>> hosts(1);
  for (const pugi::xml_node cpu : document.root.children("cpu")) {
    const std::size_t place = places.emplace(text_of(cpu, "host_hash"), places.size()).first->second;
    if (place == kMaxHosts) return bad_input(document.place_of(cpu), "there are more than {} hosts", kMaxHosts);
    hosts.resize(places.size());
    hosts[place].push_back(cpu);
  }
  const bool has_switch = !document.root.find_node(leads_to_switch).empty();
  if (hosts.size() == 1) return NcclReader(document, has_switch).read(hosts[0]);

  std::vector<Reading> readings;
  std::optional<int> most_lanes;
  std::size_t paths = 0;
  for (const std::vector<pugi::xml_node>& cpus : hosts) {
    RW_ASSIGN(Reading reading, NcclReader(document, has_switch).read(cpus));
    paths += reading.machine.paths.size();
    if (paths > kMaxPairs) return bad_input(document.source, "there are too many devices; give those of one machine");
    // The first may be matched to other input, which has the host's real name.
    if (!readings.empty()) reading.machine.host = "host_hash " + bounded(text_of(cpus[0], "host_hash"));
    for (const MachineGpu& gpu : reading.machine.gpus) most_lanes = std::max(most_lanes, gpu.switch_lanes);
    readings.push_back(std::move(reading));
  }
  for (Reading& reading : readings) {
    for (MachineGpu& gpu : reading.machine.gpus) gpu.wired_lanes = most_lanes;
  }
  Reading first = std::move(readings.front());
  std::move(readings.begin() + 1, readings.end(), std::back_inserter(first.other_hosts));
  return first;
}

}  // namespace rw::tool::paste
