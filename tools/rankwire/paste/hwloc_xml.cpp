// What `lstopo --of xml` writes. hwloc itself cannot load a later version than its own, or a document that was cut.
#include <algorithm>
#include <cstdlib>
#include <set>

#include "rankwire/files/text.hpp"
#include "rankwire/paste/xml.hpp"

namespace rw::tool::paste {
namespace {

constexpr std::size_t kMaxNumaNodes = 1024;
constexpr std::size_t kMaxLinkEnds = 1024;

std::string info_of(pugi::xml_node object, const char* name) {
  return bounded(text_of(object.find_child_by_attribute("info", "name", name), "value"));
}

/// From a type such as "0302 [10de:15f9] [10de:116b] a1". Empty if it is no GPU, as a server's own display is not.
std::string gpu_vendor_of(std::string_view pci_type) {
  if (pci_type.size() < 10 || (!pci_type.starts_with("03") && !pci_type.starts_with("12"))) return "";
  const auto id_at = [&](std::size_t at) {
    return std::strtoul(std::string(pci_type.substr(std::min(at, pci_type.size()), 4)).c_str(), nullptr, 16);
  };
  if (topology::system::is_old_ati_chip(id_at(6), id_at(11))) return "";
  return pci_type.substr(6, 4) == "10de" ? "NVIDIA" : pci_type.substr(6, 4) == "1002" ? "AMD" : "";
}

/// Long lists are spread over several elements. Stops once there are more than `most`.
std::vector<std::string_view> words_in(pugi::xml_node matrix, const char* element, std::size_t most) {
  std::vector<std::string_view> words;
  for (const pugi::xml_node part : matrix.children(element)) {
    std::string_view text = part.child_value();
    for (files::Line line; words.size() <= most && files::take_line(text, line);) {
      words.insert(words.end(), line.words.begin(), line.words.end());
    }
  }
  return words;
}

class HwlocReader {
 public:
  explicit HwlocReader(const XmlDocument& document) : document_(document), reading_{document.source} {}

  Result<Reading> read() && {
    const pugi::xml_node root = document_.root;
    version_ = root.attribute("version").as_int();
    if (version_ > 3) {
      return bad_input(document_.source, "this is version {} of hwloc's XML, and the latest known is 3",
                       bounded(text_of(root, "version")));
    }
    reading_.source.format = "hwloc-xml";
    Machine& machine = reading_.machine;
    machine.host = info_of(root.child("object"), "HostName");
    agree(machine.host, info_of(root, "HostName"));  // where version 3 has it
    RW_TRY(read_children(root, {}));
    std::set<std::string_view> unread = {"NVLinkBandwidth", "XGMIBandwidth"};
    for (const pugi::xml_node matrix : root.children()) {
      if (unread.erase(text_of(matrix, "name")) > 0) RW_TRY(read_links(matrix));
    }
    machine.lists_every_gpu = has_pci_ && !document_.is_cut;
    if (!has_pci_) reading_.notes.emplace_back("hwloc's file has no PCI devices, so it says nothing of GPUs or NICs");
    tree_.is_cut = document_.is_cut;
    add_tree(reading_, std::move(tree_));
    return std::move(reading_);
  }

 private:
  /// The nearest objects above that have these. An I/O object has no CPUs of its own.
  struct Ancestors {
    std::string_view cpuset = {};
    std::string_view nodeset = {};
    pugi::xml_node device = {};
  };

  topology::system::PciPlace place(pugi::xml_node object, const Ancestors& above) const {
    const std::vector<int> nodes = bits_of_mask(above.nodeset);
    // A file that was written without bridges does not tell how the devices are joined.
    return {bounded(text_of(object, "gp_index")), chain_.size() > 1 ? chain_ : std::vector<std::string>(),
            nodes.size() == 1 ? std::optional(nodes[0]) : std::nullopt, ranges_of_mask(above.cpuset)};
  }

  Status read_children(pugi::xml_node parent, const Ancestors& above) {
    for (const pugi::xml_node object : parent.children("object")) RW_TRY(read_object(object, above));
    return {};
  }

  Status read_object(pugi::xml_node object, Ancestors above) {
    const std::string_view type = text_of(object, "type");
    if (!object.attribute("cpuset").empty()) above = {text_of(object, "cpuset"), text_of(object, "nodeset")};
    if (type == "NUMANode" && reading_.machine.numa_nodes.size() < kMaxNumaNodes) {
      reading_.machine.numa_nodes.push_back({object.attribute("os_index").as_int(), ranges_of_mask(above.cpuset),
                                             object.attribute("local_memory").as_ullong()});
    }
    if (type == "OSDev") return read_os_device(object, above);
    if (type != "Bridge" && type != "PCIDev") return read_children(object, above);

    has_pci_ = true;
    above.device = object;
    chain_.push_back(std::to_string(++elements_));
    const std::size_t gpus_before = tree_.gpus.size();
    RW_TRY(read_children(object, above));
    const std::string_view pci_type = text_of(object, "pci_type");
    if (type == "PCIDev" && tree_.gpus.size() == gpus_before && !gpu_vendor_of(pci_type).empty()) {
      RW_TRY(add_gpu(object, above, gpu_vendor_of(pci_type), std::nullopt));
    }
    if (text_of(object, "subtype") == "NVSwitch" || pci_type.starts_with("0680 [10de")) {
      switches_.insert(text_of(object, "gp_index"));
    }
    chain_.pop_back();
    return {};
  }

  /// A GPU is listed again for each library that sees it. Only NVML's and ROCm SMI's numbers are those of the tools.
  Status read_os_device(pugi::xml_node object, const Ancestors& above) {
    const std::string_view name = text_of(object, "name");
    if (const std::optional<int> number = number_after(name, "nvml")) return add_gpu(object, above, "NVIDIA", number);
    if (const std::optional<int> number = number_after(name, "rsmi")) return add_gpu(object, above, "AMD", number);
    // Version 3 has a bit for each type, where version 2 has a number.
    const unsigned type = object.attribute("osdev_type").as_uint();
    const bool is_rdma = version_ == 3 ? (type & 32U) != 0 : type == 3;
    if (!is_rdma || name.empty()) return {};
    MachineNic nic;
    nic.name = bounded(name);
    nic.bus_id = bounded(text_of(above.device, "pci_busid"));
    if (text_of(above.device, "pci_type").starts_with("0207")) nic.kind = "InfiniBand";
    if (const std::string state = info_of(object, "Port1State"); !state.empty()) nic.up = state == "4";
    nic.interface =
        bounded(text_of(above.device.find_child_by_attribute("osdev_type", version_ == 3 ? "16" : "2"), "name"));
    tree_.nics.push_back({nic, place(object, above)});
    return check_size(document_.source, 0, tree_.nics.size());
  }

  Status add_gpu(pugi::xml_node object, const Ancestors& above, const std::string& vendor, std::optional<int> number) {
    TreeGpu& gpu = tree_.gpus.emplace_back(TreeGpu{MachineGpu(), place(object, above), number});
    gpu.facts.vendor = vendor;
    gpu.facts.bus_id = bounded(text_of(above.device, "pci_busid"));
    if (const std::string uuid = info_of(object, "NVIDIAUUID"); files::is_device_name(uuid)) gpu.facts.uuid = uuid;
    for (const std::string& name : {info_of(object, "GPUModel"), info_of(object.child("object"), "GPUModel"),
                                    info_of(above.device, "PCIDevice")}) {
      agree(gpu.facts.name, name);
    }
    return check_size(document_.source, tree_.gpus.size(), 0);
  }

  /// Megabytes a second from each object to each other. Among them may be switches and CPUs.
  Status read_links(pugi::xml_node matrix) {
    std::vector<std::string_view> ends = words_in(matrix, "indexes", kMaxLinkEnds);
    const std::vector<std::string_view> values = words_in(matrix, "u64values", kMaxLinkEnds * kMaxLinkEnds);
    if (ends.size() > kMaxLinkEnds || values.size() != ends.size() * ends.size()) {
      if (document_.is_cut) return {};
      return bad_input(document_.place_of(matrix), "{} has {} values for {} objects", text_of(matrix, "name"),
                       values.size(), ends.size());
    }
    for (std::string_view& end : ends) end.remove_prefix(end.find(':') + 1);  // "OSDev:332", or "332"
    for (TreeGpu& gpu : tree_.gpus) {
      const std::size_t row = std::ranges::find(ends, gpu.place.name) - ends.begin();
      if (row == ends.size()) continue;
      gpu.lists_every_link = true;
      for (std::size_t column = 0; column < ends.size(); ++column) {
        const std::string_view value = values[row * ends.size() + column];
        const std::optional<std::uint64_t> rate = parse_number<std::uint64_t>(value);
        if (!rate) return bad_input(document_.place_of(matrix), "'{}' is no bandwidth", bounded(value));
        if (rate == 0U || column == row) continue;
        gpu.is_on_switch = gpu.is_on_switch || switches_.contains(ends[column]);
        gpu.links[bounded(ends[column])].gbs = static_cast<double>(*rate) / 1e3;
      }
    }
    return {};
  }

  const XmlDocument& document_;
  Reading reading_;
  DeviceTree tree_;
  std::vector<std::string> chain_;
  int version_ = 0;
  int elements_ = 0;
  std::set<std::string_view> switches_;
  bool has_pci_ = false;
};

}  // namespace

Result<Reading> read_hwloc_xml(const XmlDocument& document) { return HwlocReader(document).read(); }

}  // namespace rw::tool::paste
