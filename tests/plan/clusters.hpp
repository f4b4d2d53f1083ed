// Made-up clusters for the planner.
#pragma once

#include <gmock/gmock.h>

#include "plan/plan.hpp"
#include "util/digest.hpp"
#include "util/text.hpp"

namespace rw::test {

/// Adds an interface that is up. `address` is like "10.0.0.1/24"; with `rdma`, a RoCE device of that name sits on it.
inline topology::net::NetworkInterface& add_port(plan::HostInfo& host_info, const std::string& name,
                                                 const std::string& address, const std::string& rdma = "",
                                                 std::uint64_t gbps = 0) {
  const std::size_t slash = address.find('/');
  const std::string ip = address.substr(0, slash);
  topology::net::NetworkInterface interface { name, "up", rdma.empty() ? "" : "mlx5_core" };
  if (gbps != 0) interface.speed_mbps = 1000 * gbps;
  if (!address.empty()) interface.addresses = {{ip, *parse_number<int>(address.substr(slash + 1))}};
  interface.addresses.push_back({"fe80::" + std::to_string(digest_of(host_info.host + name) % 9999), 64});
  if (!rdma.empty()) {
    topology::net::RdmaPort port{rdma, 1, "ACTIVE", "Ethernet", "", name, gbps};
    for (const topology::net::InterfaceAddress& own : interface.addresses) port.gids.push_back({own.ip, name});
    host_info.machine.network.rdma_ports.push_back(port);
  }
  return host_info.machine.network.interfaces.emplace_back(interface);
}

/// Hosts h0, h1... that met on a management network, and all have the same docker0. Each has a run of ranks.
inline plan::PlanInputs hosts(int count, int ranks_each = 1, std::uint64_t management_gbps = 0) {
  plan::PlanInputs inputs;
  for (int host = 0; host < count; ++host) {
    const std::string name = fmt::format("h{}", host);
    plan::HostInfo& host_info = inputs.host_infos.emplace_back(
        plan::HostInfo{name, name, "", fmt::format("10.99.{}.{}", host / 200, host % 200 + 1)});
    add_port(host_info, "mgmt", host_info.bootstrap_ip + "/16", "", management_gbps);
    add_port(host_info, "docker0", "172.17.0.1/16");
    for (int i = 0; i < ranks_each; ++i) inputs.ranks.push_back({host, {0, 1}});
  }
  return inputs;
}

/// Cable c joins next0, next1... of order[c] to prev0, prev1... of the host after it. RDMA devices are "r" + those.
inline plan::PlanInputs ring(const std::vector<int>& order, int rails, bool with_rdma, int ranks_each = 1) {
  plan::PlanInputs inputs = hosts(static_cast<int>(order.size()), ranks_each);
  for (std::size_t cable = 0; cable < order.size(); ++cable) {
    for (int rail = 0; rail < rails; ++rail) {
      for (const int end : {0, 1}) {
        const std::string name = fmt::format("{}{}", end == 0 ? "next" : "prev", rail);
        add_port(inputs.host_infos[order[(cable + end) % order.size()]], name,
                 fmt::format("10.{}.{}.{}/24", cable + 1, rail, end + 1), with_rdma ? "r" + name : "");
      }
    }
  }
  return inputs;
}

inline void take_down(plan::HostInfo& host_info, const std::string& name) {
  for (topology::net::NetworkInterface& interface : host_info.machine.network.interfaces) {
    if (interface.name == name) interface.state = "down";
  }
  for (topology::net::RdmaPort& port : host_info.machine.network.rdma_ports) {
    if (port.interface == name) port = {port.device, 1, "DOWN", "Ethernet", "", name};
  }
}

/// Throws if the plan is refused.
inline plan::Plan plan_of(const plan::PlanInputs& inputs) {
  if (const auto plan = plan::Plan::make(inputs); !plan.ok()) throw std::runtime_error(plan.status().message());
  return plan::Plan(inputs);
}

inline std::string refusal_of(const plan::PlanInputs& inputs) { return plan::Plan::make(inputs).status().message(); }

/// Each path as its ports: "next0>prev0 next0>prev0".
inline std::vector<std::string> paths(const plan::Plan& plan, int a, int b) {
  std::vector<std::string> all;
  for (const plan::Path& path : plan.route(a, b).paths) {
    std::string& text = all.emplace_back();
    for (const plan::Hop& hop : path)
      text += fmt::format("{}{}>{}", text.empty() ? "" : " ", hop.near.name(), hop.far.name());
  }
  return all;
}

}  // namespace rw::test
