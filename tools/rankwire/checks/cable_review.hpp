// A job's cabling, for people: its shape, what is wrong with it, and how to run NCCL on it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "plan/plan.hpp"
#include "rankwire/model/finding.hpp"
#include "topology/net/network.hpp"

namespace rw::tool::checks {

struct CablingShape {
  enum class Kind : std::uint8_t { kOneHost, kSwitched, kPair, kRing, kLine, kOther };

  Kind kind = Kind::kOneHost;
  Transport transport = Transport::kTcp;  ///< Of the network that this describes: the best that is in use.
  std::vector<int> order = {};            ///< The host records of a ring or a line, along its cables.
};

CablingShape shape_of(const plan::Plan& plan);

/// The names of the hosts in `shape.order`, as words for a shell.
std::vector<std::string> hosts_along(const plan::Plan& plan, const CablingShape& shape);

/// One `dead-link` for each pair of hosts, or host and switch, with a rail that is down or failed its probe.
std::vector<Finding> find_dead_links(const plan::Plan& plan, Level level);

/// Only a note, since a plan lacks the ARP settings that preflight reads.
std::optional<Finding> note_shared_subnets(const plan::Plan& plan);

struct Advice {
  std::string variable;
  std::string value;
  std::vector<std::string> hosts;  ///< Empty for all.
  std::string reason;

  void fields(auto& field) { field("name", variable)("value", value)("hosts", hosts)("reason", reason); }
};

/// The settings with which NCCL and Gloo suit this cabling.
std::vector<Advice> advise(const plan::Plan& plan);

/// The counters that a healthy port never raises, by port and name. One that cannot be read is absent.
using PortCounters = std::map<std::pair<std::string, std::string>, std::uint64_t>;

PortCounters read_port_counters(const topology::system::SystemRoot& root, const topology::net::NetworkFacts& network);

/// `port-errors`, if any counter rose.
std::optional<Finding> find_port_errors(const std::string& host, const PortCounters& before, const PortCounters& after);

}  // namespace rw::tool::checks
