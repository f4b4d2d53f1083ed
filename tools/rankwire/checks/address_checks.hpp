// The rules about the addresses at which NCCL, Gloo and MPI would try to meet. Rankwire itself finds one that works.
#pragma once

#include <map>

#include "rankwire/model/nodes.hpp"
#include "rankwire/model/rules.hpp"

namespace rw::tool::checks {

class AddressRules {
 public:
  explicit AddressRules(const std::vector<Node>& nodes);

  CheckResults check(const Node& node) const;

 private:
  using Interfaces = std::vector<topology::net::NetworkInterface>;

  CheckResult check_nccl_interface(const Node& node) const;
  CheckResult check_gloo_interface(const Node& node) const;
  CheckResult check_host_name(const Node& node) const;
  CheckResult check_duplicates(const Node& node) const;
  CheckResult check_subnets(const Node& node) const;

  CheckResult judge_selection(const Node& node, const std::string& setting, const Interfaces& selected) const;

  /// An address of the interface that another host has too. Empty if there is none.
  std::string duplicate_address(const topology::net::NetworkInterface& interface) const;

  /// The interface to recommend: the one that leads to the bootstrap address, or else the first that others could
  /// reach.
  std::string best_interface(const Node& node) const;

  bool has_many_hosts_;
  std::map<std::string, int> hosts_with_address_;
};

}  // namespace rw::tool::checks
