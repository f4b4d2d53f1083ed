// What diagnosis needs to know of RDMA ports, beyond what the planner does.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/net/network.hpp"

namespace rw::topology::net {

/// An entry of a port's GID table, at the place that it has just now.
struct GidSlot {
  int index = 0;
  std::string address = {};             ///< As an IP address.
  std::optional<bool> is_roce_v2 = {};  ///< A container may be refused the type.

  bool is_link_local() const { return address.starts_with("fe80:"); }
  void fields(auto& field) { field("index", index)("address", address)("roce_v2", is_roce_v2); }
};

struct RdmaDetails {
  std::string device;
  int port = 0;
  std::string physical_state = {};  ///< "LinkUp", "Polling", "Disabled", ...
  std::string adapter = {};         ///< The board's model, which decides what firmware it can have.
  std::vector<GidSlot> gids = {};
  std::optional<std::uint64_t> link_errors = {};  ///< Since the counters were last cleared.

  void fields(auto& archive) { archive(device, port, physical_state, adapter, gids, link_errors); }
};

RdmaDetails read_rdma_details(const system::SystemRoot& root, const RdmaPort& port);

/// "mlx5_0:1"
inline std::string name_of(const RdmaPort& port) { return port.device + ":" + std::to_string(port.port); }

// An RDMA port's GID table, and the entry of it that a job should use.

struct GidTable {
  std::string nic;
  std::vector<GidSlot> slots = {};  ///< By index.
  bool is_whole = false;

  void fields(auto& field) { field("nic", nic)("slots", slots)("whole", is_whole); }
};

struct GidChoice {
  std::optional<GidSlot> slot;  ///< Empty if there is none, or if it cannot be told.
  std::string reason;
};

/// A GID as the kernel writes it, as an IP address. Empty for an unused slot, or for what is no GID.
std::string gid_address(const std::string& gid);

/// RoCE v2 before v1, and then IPv4 before IPv6 before link-local.
GidChoice choose_gid(const GidTable& table, bool is_infiniband);

}  // namespace rw::topology::net
