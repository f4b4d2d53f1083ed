// Which RDMA ports of different hosts play the same part.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "topology/net/network.hpp"

namespace rw::plan {

class Counterparts {
 public:
  using Ports = std::vector<topology::net::RdmaPort>;

  Counterparts() = default;
  /// Each host once.
  explicit Counterparts(const std::vector<const Ports*>& hosts);

  /// Equal for counterparts. It is the PCI address where the hosts agree on those, because names shift when an adapter
  /// is lost, and otherwise the name.
  std::string role_of(const topology::net::RdmaPort& port) const;

  /// Whether it leads to a fabric inside its host, as an NVSwitch's management port does. A subnet manager gives no LID
  /// twice, so hosts that repeat one another's have a manager each.
  bool is_internal(const topology::net::RdmaPort& port) const;

 private:
  bool goes_by_bus_id_ = false;
  std::set<std::string> internal_roles_;
};

}  // namespace rw::plan
