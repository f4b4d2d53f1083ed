// The counters that a healthy port never raises, read before and after the tests.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "rankwire/model/finding.hpp"
#include "topology/net/network.hpp"

namespace rw::tool::checks {

/// By port and counter. One that cannot be read is absent.
using PortCounters = std::map<std::pair<std::string, std::string>, std::uint64_t>;

PortCounters read_port_counters(const topology::system::SystemRoot& root, const topology::net::NetworkFacts& network);

/// `port-errors`, if any counter rose.
std::optional<Finding> find_port_errors(const std::string& host, const PortCounters& before, const PortCounters& after);

}  // namespace rw::tool::checks
