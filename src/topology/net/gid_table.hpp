// An RDMA port's GID table, and the entry of it that a job should use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/net/rdma_details.hpp"

namespace rw::topology::net {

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
