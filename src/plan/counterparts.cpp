#include "plan/counterparts.hpp"

#include <fmt/format.h>

#include <map>

namespace rw::plan {

Counterparts::Counterparts(const std::vector<const Ports*>& hosts) {
  std::set<std::string> names;
  std::set<std::string> bus_ids;
  for (const Ports* ports : hosts) {
    for (const topology::net::RdmaPort& port : *ports) {
      names.insert(port.device);
      bus_ids.insert(port.bus_id);
    }
  }
  goes_by_bus_id_ = !bus_ids.contains("") && bus_ids.size() <= names.size();

  std::map<std::string, std::vector<int>> lids_of;
  for (const Ports* ports : hosts) {
    for (const topology::net::RdmaPort& port : *ports) {
      if (port.is_infiniband() && port.active() && port.lid != 0) lids_of[role_of(port)].push_back(port.lid);
    }
  }
  for (const auto& [role, lids] : lids_of) {
    if (2 * std::set(lids.begin(), lids.end()).size() <= lids.size()) internal_roles_.insert(role);
  }
}

std::string Counterparts::role_of(const topology::net::RdmaPort& port) const {
  return fmt::format("{}/{}", goes_by_bus_id_ ? port.bus_id : port.device, port.port);
}

bool Counterparts::is_internal(const topology::net::RdmaPort& port) const {
  return port.manages_nvswitch == true || (port.is_infiniband() && internal_roles_.contains(role_of(port)));
}

}  // namespace rw::plan
