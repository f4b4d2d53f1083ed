// The XML documents in a paste: NCCL's and RCCL's <system>, and hwloc's <topology>.
#pragma once

#include <map>
#include <optional>
#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "rankwire/files/printable.hpp"
#include "rankwire/paste/merger.hpp"
#include "rankwire/snapshot/snapshot.hpp"
#include "topology/system/pci_tree.hpp"
#include "util/text.hpp"

namespace rw::tool::paste {

inline constexpr std::size_t kMaxXmlDepth = 256;

struct XmlDocument {
  Source source;
  std::string_view text;
  pugi::xml_node root;
  bool is_cut = false;  ///< It has "..." in it, or ends with elements open, which have been closed for it.

  Source place_of(pugi::xml_node node) const;
};

Status find_xml(const std::string& file, std::string_view text, Merger& merger);

Result<Reading> read_nccl_xml(const XmlDocument& document);
Result<Reading> read_hwloc_xml(const XmlDocument& document);

bool is_elision(pugi::xml_node node);

inline std::string_view text_of(pugi::xml_node node, const char* attribute) {
  return node.attribute(attribute).value();
}

// What the two formats have in common: devices in a PCI tree, and GPUs that list their links.

struct ListedLink {
  std::optional<int> lanes = {};
  std::optional<double> gbs = {};
};

struct TreeGpu {
  MachineGpu facts;
  topology::system::PciPlace place;  ///< Its name is what links call it.
  std::optional<int> number = {};
  bool lists_every_link = false;
  std::map<std::string, ListedLink> links = {};
  bool is_on_switch = false;
};

struct TreeNic {
  MachineNic facts;
  topology::system::PciPlace place;
};

struct DeviceTree {
  std::vector<TreeGpu> gpus;
  std::vector<TreeNic> nics;
  bool is_cut = false;
};

/// GPUs keep the order of their numbers if all have one, and otherwise take that of the bus, as nvidia-smi does.
void add_tree(Reading& reading, DeviceTree tree);

/// From groups of 32 bits, the highest first, as in "0x0000ffff,,0xffff0000". Empty if that is not what it is.
std::vector<int> bits_of_mask(std::string_view mask);

/// The same, as "0-15,32-47".
inline std::string ranges_of_mask(std::string_view mask) { return show_ranges(bits_of_mask(mask)); }

/// A name from a document, cut to a length that reports can repeat.
inline std::string bounded(std::string_view text) { return std::string(files::first_characters(text, 128)); }

}  // namespace rw::tool::paste
