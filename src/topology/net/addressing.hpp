// How a job's processes find this host, and the bootstrap address. Reading this sends nothing, not even to a name
// server.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topology/net/network.hpp"

namespace rw::topology::net {

struct Addressing {
  std::vector<std::string> own_name_ips = {};  ///< What /etc/hosts gives for the host's name.
  std::string source_ip = {};                  ///< Where a connection to MASTER_ADDR would leave from.
  /// Whether an interface answers ARP only for its own addresses. By default Linux answers for all of the host's.
  std::optional<bool> strict_arp = {};

  void fields(auto& archive) { archive(own_name_ips, source_ip, strict_arp); }
};

/// The route is known only on the live host, and only if `master` is an address or is in /etc/hosts.
Addressing read_addressing(const system::SystemRoot& root, const std::string& host_name, const NetworkFacts& network,
                           const std::string& master);

/// Such as "10.0.0.0/24". Empty for IPv6, and for an address that is alone in its subnet.
std::string ipv4_subnet(const InterfaceAddress& address);

}  // namespace rw::topology::net
