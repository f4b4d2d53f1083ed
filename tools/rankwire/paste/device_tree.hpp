// What NCCL's and hwloc's documents have in common: devices in a PCI tree, and GPUs that list their links.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "rankwire/snapshot/reading.hpp"
#include "topology/system/pci_tree.hpp"

namespace rw::tool::paste {

struct ListedLink {
  std::optional<int> lanes = {};
  std::optional<double> gbs = {};
};

struct TreeGpu {
  topology::MachineGpu facts;
  topology::system::PciPlace place;  ///< Its name is what links call it.
  std::optional<int> number = {};
  bool lists_every_link = false;
  std::map<std::string, ListedLink> links = {};
  bool is_on_switch = false;
};

struct TreeNic {
  topology::MachineNic facts;
  topology::system::PciPlace place;
};

struct DeviceTree {
  std::vector<TreeGpu> gpus;
  std::vector<TreeNic> nics;
  bool is_cut = false;
};

/// GPUs keep the order of their numbers if all have one, and otherwise take that of the bus, as nvidia-smi does.
void add_tree(snapshot::Reading& reading, DeviceTree tree);

/// From groups of 32 bits, the highest first, as in "0x0000ffff,,0xffff0000". Empty if that is not what it is.
std::vector<int> bits_of_mask(std::string_view mask);

/// The same, as "0-15,32-47".
std::string ranges_of_mask(std::string_view mask);

/// A name from a document, cut to a length that reports can repeat.
inline std::string bounded(std::string_view text) { return std::string(text.substr(0, 128)); }

}  // namespace rw::tool::paste
