#include "rankwire/checks/cable_review.hpp"

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "rankwire/model/shell_word.hpp"

namespace rw::tool::checks {
namespace {

using Kind = CablingShape::Kind;

const plan::HostInfo& host_info(const plan::Plan& plan, int number) { return plan.inputs().host_infos[number]; }

/// The ports of a host record that have a live partner.
std::vector<const plan::Port*> paired_ports(const plan::Plan& plan, Transport transport, int own) {
  const plan::Cabling& cabling = plan.cabling(transport);
  std::vector<const plan::Port*> ports;
  for (const int other : cabling.some_peers(own)) {
    for (const plan::Rail& rail : cabling.rails(own, other)) {
      if (std::find(ports.begin(), ports.end(), rail.near) == ports.end()) ports.push_back(rail.near);
    }
  }
  std::sort(ports.begin(), ports.end(), std::less<>());
  return ports;
}

/// NetworkManager takes the addresses off a port that loses its carrier, and with them the evidence of where it led.
std::vector<std::string> blank_ports(const plan::Plan& plan, Transport transport, int own) {
  const std::vector<const plan::Port*> paired = paired_ports(plan, transport, own);
  std::vector<std::string> names;
  for (const topology::net::NetworkInterface& interface : host_info(plan, own).network.interfaces) {
    const auto is_alike = [&](const plan::Port* port) {
      return !port->driver.empty() && port->driver == interface.driver;
    };
    const bool is_blank = std::all_of(interface.addresses.begin(), interface.addresses.end(),
                                      std::mem_fn(&topology::net::InterfaceAddress::is_link_local));
    if (!interface.is_up() && is_blank && std::any_of(paired.begin(), paired.end(), is_alike)) {
      names.push_back(interface.name);
    }
  }
  return names;
}

std::optional<Finding> find_open_ring(const plan::Plan& plan) {
  const CablingShape shape = shape_of(plan);
  if (shape.kind != Kind::kLine) return std::nullopt;
  const auto [a, b] = std::minmax(shape.order.front(), shape.order.back());
  const std::vector<std::string> near = blank_ports(plan, shape.transport, a);
  const std::vector<std::string> far = blank_ports(plan, shape.transport, b);
  if (near.empty() || far.empty()) return std::nullopt;
  return make_finding(
      Code::kDeadLink, Level::kWarn, {host_info(plan, a).host, host_info(plan, b).host},
      fmt::format("the cables form a line whose ends, {} ({}) and {} ({}), have ports with no carrier and no address: "
                  "the cable that would close the ring is dead or missing",
                  host_info(plan, a).host, fmt::join(near, ", "), host_info(plan, b).host, fmt::join(far, ", ")),
      "If there is a cable between them, reseat or replace it.", {plan.first_rank_of(a), plan.first_rank_of(b)});
}

/// Hosts that need the same value share a line.
void advise_each_host(std::vector<Advice>& advice, const plan::Plan& plan, const char* variable,
                      const std::string& reason, const auto& value_for) {
  std::map<std::string, std::vector<std::string>> hosts_with;
  for (int own = 0; own < std::ssize(plan.inputs().host_infos); ++own)
    hosts_with[value_for(own)].push_back(host_info(plan, own).host);
  for (auto& [value, hosts] : hosts_with) {
    if (value != "=" && !value.empty())
      advice.push_back({variable, value, hosts_with.size() == 1 ? std::vector<std::string>() : hosts, reason});
  }
}

void advise_on_rdma(std::vector<Advice>& advice, const plan::Plan& plan, const CablingShape& shape) {
  advise_each_host(advice, plan, "NCCL_IB_HCA",
                   "the adapters that reach a peer; leave NCCL_IB_GID_INDEX unset, because indices move", [&](int own) {
                     std::vector<std::string> names;
                     for (const plan::Port* port : paired_ports(plan, Transport::kVerbs, own))
                       names.push_back(port->name());
                     return fmt::format("={}", fmt::join(names, ","));
                   });
  if (shape.kind != Kind::kRing) return;
  advice.push_back({"NCCL_IB_SUBNET_AWARE_ROUTING",
                    "1",
                    {},
                    "adapter k does not reach each peer's adapter k; this needs NCCL 2.30.7 or later"});
  if (const int prefix = paired_ports(plan, Transport::kVerbs, 0).front()->prefix_length; prefix != 24 && prefix != 0) {
    advice.push_back({"NCCL_IB_SUBNET_PREFIX_LEN", std::to_string(prefix), {}, "NCCL assumes 24"});
  }
  advice.push_back({"NCCL_IB_MERGE_NICS", "0", {}, "one card's ports lead to different hosts"});
  advice.push_back({"NCCL_NET_PLUGIN", "none", {}, "only NCCL's own transport pairs by subnet"});
  if (shape.order.size() == 3) return;
  std::vector<std::string> hosts;
  hosts.reserve(shape.order.size());
  for (const int own : shape.order) hosts.push_back(shell_word(host_info(plan, own).host));
  advice.push_back(
      {"NCCL_ALGO",
       "Ring",
       {},
       fmt::format(
           "NCCL cannot relay, so ranks must follow the cables ({}), and calls between hosts that share none will fail",
           fmt::join(hosts, ", "))});
}

}  // namespace

CablingShape shape_of(const plan::Plan& plan) {
  if (plan.hosts() == 1) return {};
  const Transport transport = plan.uses(Transport::kVerbs) ? Transport::kVerbs : Transport::kTcp;
  const plan::Cabling& cabling = plan.cabling(transport);
  const int host_infos = static_cast<int>(plan.inputs().host_infos.size());
  const auto is_switched = [](const plan::Subnet& subnet) {
    return subnet.carries_data && subnet.host_infos.size() > 2 && subnet.kind != plan::Subnet::Kind::kCable;
  };
  if (!cabling.joins_all() || host_infos != plan.hosts())
    return {plan.has_relays() || !cabling.joins_all() ? Kind::kOther : Kind::kSwitched, transport};
  if (host_infos == 2) return {Kind::kPair, transport};
  if (std::any_of(cabling.subnets().begin(), cabling.subnets().end(), is_switched))
    return {plan.has_relays() ? Kind::kOther : Kind::kSwitched, transport};

  CablingShape shape{Kind::kRing, transport, {0}};
  for (int own = host_infos - 1; own >= 0; --own) {
    const std::size_t cables = cabling.neighbours(own).size();
    if (cables > 2) return {Kind::kOther, transport};
    if (cables == 1) shape = {Kind::kLine, transport, {own}};
  }
  for (int previous = -1; std::ssize(shape.order) < host_infos;) {
    const std::vector<int> next = cabling.neighbours(shape.order.back());
    const int onward = next.front() != previous ? next.front() : next.back();
    previous = shape.order.back();
    shape.order.push_back(onward);
  }
  return shape;
}

std::vector<Finding> find_dead_links(const plan::Plan& plan, Level level) {
  std::map<std::pair<int, int>, Finding> by_hosts;
  for (const plan::DeadLink& link : plan.dead_links()) {
    const plan::Hop& hop = link.hop;
    Finding& finding = by_hosts[{plan.host_of(hop.from), plan.host_of(hop.to)}];
    if (!finding.message.empty()) {
      finding.message += "; " + plan.describe(link);
      continue;
    }
    finding =
        make_finding(Code::kDeadLink, level, {plan.inputs().host_info_of(hop.from).host}, plan.describe(link),
                     "Reseat or replace the cable, and check both ends' addresses, MTU and firewall. Jobs go round it "
                     "meanwhile, more slowly.",
                     {hop.from});
    if (hop.to == hop.from) continue;
    finding.hosts.push_back(plan.inputs().host_info_of(hop.to).host);
    finding.ranks.push_back(hop.to);
  }
  std::vector<Finding> findings;
  findings.reserve(by_hosts.size());
  for (auto& [hosts, finding] : by_hosts) findings.push_back(std::move(finding));
  if (std::optional<Finding> open_ring = findings.empty() ? find_open_ring(plan) : std::nullopt)
    findings.push_back(std::move(*open_ring));
  return findings;
}

std::vector<Advice> advise(const plan::Plan& plan) {
  std::vector<Advice> advice;
  const CablingShape shape = shape_of(plan);
  if (shape.kind == Kind::kOneHost) return advice;
  const bool is_mesh = shape.kind == Kind::kPair || shape.kind == Kind::kSwitched;
  const bool suits_rdma = shape.transport == Transport::kVerbs && (is_mesh || shape.kind == Kind::kRing);

  // Their sockets go from every host to every other, so cables serve them only where each reaches all.
  const bool data_network_serves = is_mesh && shape.transport == Transport::kTcp;
  const auto interfaces = [&](int own) {
    if (!data_network_serves) return plan::bootstrap_port(host_info(plan, own)).interface;
    std::vector<std::string> names;
    for (const plan::Port* port : paired_ports(plan, Transport::kTcp, own)) names.push_back(port->interface);
    return fmt::format("{}", fmt::join(names, ","));
  };
  const std::string reason =
      data_network_serves ? "the fastest interfaces that reach every host" : "the network on which the hosts met";
  advise_each_host(advice, plan, "NCCL_SOCKET_IFNAME", reason, [&](int own) { return "=" + interfaces(own); });
  advise_each_host(advice, plan, "GLOO_SOCKET_IFNAME", reason, interfaces);
  if (suits_rdma) {
    advise_on_rdma(advice, plan, shape);
  } else {
    advice.push_back({"NCCL_IB_DISABLE",
                      "1",
                      {},
                      shape.transport == Transport::kVerbs
                          ? "NCCL cannot relay, and these RDMA cables form neither a mesh nor a ring"
                          : "no RDMA network is in use"});
  }
  return advice;
}

}  // namespace rw::tool::checks
