#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {

/// A GPU as the kernel lists it. This needs no vendor library, and also finds a GPU that has no driver.
struct PciGpu {
  std::string bus_id;
  std::string vendor = {};  ///< "NVIDIA" or "AMD".
  std::string model = {};   ///< The driver's name for it, or else its PCI device id.
  std::string uuid = {};
  std::string driver = {};  ///< Empty if none is bound.
  std::string driver_version = {};
  std::string link_speed = {};  ///< It drops while the GPU is idle, so it proves nothing.
  std::optional<std::uint64_t> link_width = {};
  std::optional<std::uint64_t> max_link_width = {};  ///< The most that both the card and its slot allow.
  std::optional<std::uint64_t> numa_node = {};

  // The GPU's driver tells what follows.
  bool shares_host_memory = false;
  bool has_inner_link = false;  ///< The link above is inside the chip, as on AMD's. These are of the one to the slot.
  std::optional<std::uint64_t> slot_width = {};
  std::optional<std::uint64_t> max_slot_width = {};

  void fields(auto& field) {
    field("bus_id", bus_id)("vendor", vendor)("model", model)("uuid", uuid);
    field("driver", driver)("driver_version", driver_version)("numa_node", numa_node);
    field("link_speed", link_speed)("link_width", link_width)("max_link_width", max_link_width);
    field.wire_only(shares_host_memory, has_inner_link, slot_width, max_slot_width);
  }
};

/// Empty for a virtual function or an integrated GPU, which has no link of its own and reports 0, 63 or 255 lanes.
std::optional<unsigned> read_link_width(const SystemRoot& root, const std::string& path);

/// `max_width` of the device at `bus_id`, or the width of the port above it if that is less. `width` is the current
/// one.
std::optional<unsigned> fit_to_slot(const SystemRoot& root, const std::string& bus_id, std::optional<unsigned> width,
                                    std::optional<unsigned> max_width);

/// By its PCI ids: a Rage, an ES1000 or an early Radeon, which servers have for their console and which cannot compute.
constexpr bool is_old_ati_chip(std::uint64_t vendor, std::uint64_t device) {
  return vendor == 0x1002 && device >= 0x3000 && device < 0x6000;
}

/// Without the chips that only drive a console. Sorted by bus id. Empty, as opposed to an empty list, if the PCI
/// devices cannot be seen.
std::optional<std::vector<PciGpu>> read_pci_gpus(const SystemRoot& root);

}  // namespace rw::topology::system
