// How one machine's GPUs and NICs are wired, whatever the source of that knowledge.
//
// An empty optional or string is unknown, and is never read as yes or as no. All of this is advertised by a driver or
// a tool; none of it is measured.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "topology/gpus/gpu_health.hpp"
#include "topology/net/network.hpp"
#include "topology/system/cpu.hpp"
#include "topology/system/pci_gpus.hpp"
#include "topology/system/pci_tree.hpp"

namespace rw::topology {

struct Placement {
  std::optional<int> numa_node;
  std::string cpus;  ///< The nearest, such as "0-15,32-47".
};

enum class GpuState : std::uint8_t {
  kPresent,
  kWithheld,  ///< The driver does not let this process open it.
  kLost,
};

inline const char* name_of(GpuState state) {
  return std::array{"present", "withheld", "lost"}.at(static_cast<int>(state));
}

struct MachineGpu {
  GpuState state = GpuState::kPresent;
  std::string problem;  ///< The driver's words, unless it is present.
  std::string vendor;
  std::string name;
  std::string uuid;
  std::string bus_id;
  Placement placement;
  std::optional<std::uint64_t> memory_bytes;
  std::optional<bool> shares_host_memory;
  std::optional<bool> mig;
  std::vector<gpus::MigInstance> mig_instances;
  std::optional<double> pcie_gbs;  ///< Rates are nominal, and for one direction.
  std::optional<double> lane_gbs;
  std::optional<int> nvlink_lanes;  ///< Those that are up, wherever they lead.
  std::optional<int> switch_lanes;  ///< NVLink lanes that are up and lead to an NVSwitch.
  std::vector<int> lanes_down;      ///< The numbers of those that are not. Some models have more than they use.
  std::optional<int> wired_lanes;   ///< How many should be up, where GPUs of other hosts show that.
  std::string fabric_problem;       ///< What keeps it from using its NVSwitch fabric in full.
  std::string architecture;         ///< AMD's, such as "gfx942".
  std::optional<int> rocm_index;    ///< Its number in ROCR_VISIBLE_DEVICES.
  std::optional<int> xgmi_links;    ///< Also those to GPUs that this process may not open.
  std::uint64_t kfd_id = 0;         ///< Names it in amdgpu's list of processes.
  std::optional<gpus::GpuHealth> health;

  void fields(auto& field) {
    field("state", state)("problem", problem)("vendor", vendor)("name", name)("uuid", uuid);
    field("bus_id", bus_id)("numa_node", placement.numa_node)("cpus", placement.cpus);
    field("memory_bytes", memory_bytes)("shares_host_memory", shares_host_memory);
    field("mig", mig)("mig_instances", mig_instances);
    field("pcie_gbs", pcie_gbs)("lane_gbs", lane_gbs)("nvswitch_lanes", switch_lanes);
    field("architecture", architecture)("rocm_index", rocm_index)("xgmi_links", xgmi_links);
    field("nvlink_lanes", nvlink_lanes)("nvlink_lanes_down", lanes_down)("nvlink_lanes_wired", wired_lanes);
    field("fabric_problem", fabric_problem);
    field.wire_only(kfd_id, health);
  }
};

/// An RDMA port, or a network interface that has a PCI device and no RDMA port.
struct MachineNic {
  std::string name;
  std::string interface;
  std::string bus_id;
  std::string kind;  ///< "InfiniBand", "RoCE" or "Ethernet".
  std::optional<bool> up;
  std::optional<double> rate_gbps;  ///< Nominal.
  Placement placement;

  void fields(auto& field) {
    field("name", name)("interface", interface)("bus_id", bus_id)("kind", kind)("up", up);
    field("nominal_gbps", rate_gbps)("numa_node", placement.numa_node)("cpus", placement.cpus);
  }
};

/// What joins two devices. Each yes holds in both directions.
struct DevicePath {
  std::optional<system::PciePath> pcie;
  std::optional<bool> nvlink;
  std::optional<int> nvlink_lanes;
  std::optional<bool> peer_access;
  std::optional<bool> xgmi = {};
  std::optional<double> xgmi_gbs = {};

  void fields(auto& field) {
    field("pcie", pcie)("peer_access", peer_access);
    field("nvlink", nvlink)("nvlink_lanes", nvlink_lanes)("xgmi", xgmi)("xgmi_gbs", xgmi_gbs);
  }
};

using PathFact = std::optional<bool> DevicePath::*;
using GpuPair = std::pair<int, int>;

/// Devices are numbered GPUs first, then NICs.
struct Machine {
  std::string host;
  bool uses_rocm = false;  ///< The GPUs and the driver are AMD's, as KFD lists them. Otherwise the driver is NVIDIA's.
  gpus::DriverState driver = gpus::DriverState::kNotAsked;
  std::string driver_version;
  std::string driver_problem;
  std::vector<system::NumaNode> numa_nodes;
  std::vector<MachineGpu> gpus;
  bool lists_every_gpu = false;
  std::vector<MachineNic> nics;
  std::optional<bool> lists_every_nic;       ///< False if a paste was cut where more might follow.
  std::vector<DevicePath> paths;             ///< The lower triangle, by rows. What lies beyond its end is unknown.
  std::vector<system::PciPlace> pci_places;  ///< Of the GPUs and NICs, as sysfs shows them. A file has none.
  /// The GPUs on the bus, also those that have no driver or are another container's. A file has no such list.
  std::optional<std::vector<system::PciGpu>> cards;
  net::NetworkFacts network;  ///< The ports' addresses and states, which the planner reads. A paste has none.

  const char* runtime() const { return uses_rocm ? "HIP" : "CUDA"; }
  int nic_device(int nic) const { return static_cast<int>(gpus.size()) + nic; }
  DevicePath path(int a, int b) const;
  void set_path(int a, int b, const DevicePath& path);

  /// By a GPU's bus id, or the name of an RDMA device or an interface. Null if it is not known.
  const system::PciPlace* pci_place(const std::string& name) const;

  std::vector<int> every_gpu() const;

  /// The pairs of GPUs that `link` is known to join, the lower first.
  std::vector<GpuPair> joined_pairs(PathFact link) const;
  std::vector<GpuPair> nvlink_pairs() const { return joined_pairs(&DevicePath::nvlink); }
  std::vector<GpuPair> xgmi_pairs() const { return joined_pairs(&DevicePath::xgmi); }

  /// Whether NVLink joins every pair of these GPUs, or of the whole machine. False for fewer than two.
  std::optional<bool> full_nvlink(std::span<const int> members) const;
  std::optional<bool> full_nvlink() const;

  /// The groups of two or more GPUs that can reach each other over `link`, if need be through other GPUs.
  std::vector<std::vector<int>> islands(PathFact link) const;
  std::vector<std::vector<int>> nvlink_islands() const { return islands(&DevicePath::nvlink); }

  /// By the kind of link that the machine's GPUs can have.
  std::vector<std::vector<int>> islands() const { return islands(uses_rocm ? &DevicePath::xgmi : &DevicePath::nvlink); }

  /// A largest subset of `members` that is fully NVLinked. Empty if no two are linked.
  std::vector<int> largest_full_nvlink(std::span<const int> members) const;

  /// The NICs with the shortest PCIe path to a GPU, of those that are not down. RDMA ports come before the others.
  /// Empty if a nearer one may be in what is missing.
  std::vector<int> nearest_nics(int gpu) const;

  void fields(auto& field) {
    field("host", host)("uses_rocm", uses_rocm)("numa_nodes", numa_nodes);
    field("driver", driver)("driver_version", driver_version)("driver_problem", driver_problem);
    field("gpus", gpus)("lists_every_gpu", lists_every_gpu)("nics", nics)("lists_every_nic", lists_every_nic);
    field.wire_only(paths, pci_places, cards, network);  // A snapshot has its own place for the paths and the network.
  }
};

/// Each unordered pair of `members`, in their order.
std::vector<GpuPair> pairs_of(std::span<const int> members);

/// The NVLink lanes of a model that is mounted on a board, which wires them all. Empty for a card, whose bridges are
/// optional, and for a name that is not known.
std::optional<int> board_lanes(std::string_view model);

// What the wiring offers two GPUs. A job uses it only once the pair test has proven it.

enum class PairTransport : std::uint8_t { kUnknown, kNvlink, kXgmi, kPciePeer, kHostStaged };

const char* name_of(PairTransport transport);

struct NominalPair {
  PairTransport transport = PairTransport::kUnknown;
  std::optional<double> bandwidth_gbs = {};  ///< The signalling rate in one direction, which no copy reaches.
  std::optional<double> latency_us = {};     ///< Typical of the kind of transport.
};

NominalPair nominal_pair(const Machine& machine, int a, int b);

/// In one direction, after line coding. Empty for a generation or a width that does not exist.
std::optional<double> pcie_rate_gbs(unsigned generation, unsigned width);

}  // namespace rw::topology
