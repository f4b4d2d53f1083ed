#include "rankwire/preflight/analysis/groups.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "rankwire/model/units.hpp"

namespace rw::tool::preflight::analysis {
namespace {

using Nodes = std::span<const Node>;

/// Enough to find a sound one.
constexpr std::size_t kHostsForLimit = 16;

std::vector<std::vector<Nodes>> cut_into_runs(Nodes nodes, std::size_t size) {
  std::vector<std::vector<Nodes>> passes(1);
  for (std::size_t first = 0; first + 1 < nodes.size(); first += size) {
    passes.front().push_back(nodes.subspan(first, std::min(size, nodes.size() - first)));
  }
  if (nodes.size() > size && nodes.size() % size == 1) passes.push_back({nodes.last(size)});
  return passes;
}

using Ranks = std::vector<int>;

std::vector<Ranks> ranks_by_host(const plan::Plan& plan) {
  std::vector<Ranks> hosts(plan.hosts());
  for (int rank = 0; rank < plan.size(); ++rank) hosts[plan.host_of(rank)].push_back(rank);
  return hosts;
}

/// The circle method: over all turns each host meets each other once, and with an odd number one sits out.
std::vector<std::pair<int, int>> pairs_in_turn(int hosts, int turn) {
  const int circle = hosts - (hosts + 1) % 2;
  std::vector<std::pair<int, int>> pairs;
  for (int a = 0; a < circle; ++a) {
    const int opposite = (turn - a + circle) % circle;
    const int b = opposite == a ? circle : opposite;
    if (a < b && b < hosts) pairs.emplace_back(a, b);
  }
  return pairs;
}

/// Each rail between two hosts once, dealt out among the ranks that can use it.
std::vector<Round> rounds_between(const plan::Plan& plan, const Ranks& senders, const Ranks& receivers) {
  std::map<std::pair<std::string, std::string>, std::vector<plan::Hop>> choices;
  for (std::size_t i = 0; i < std::min(senders.size(), receivers.size()); ++i) {
    for (plan::Hop& hop : plan.direct_hops(senders[i], receivers[i])) {
      std::vector<plan::Hop>& known = choices[{hop.near.name(), hop.far.name()}];
      known.push_back(std::move(hop));
    }
  }
  std::vector<Round> rounds;
  std::map<int, std::size_t> load;
  for (const auto& [rail, hops] : choices) {
    const plan::Hop& hop = *std::ranges::min_element(hops, {}, [&](const plan::Hop& any) { return load[any.from]; });
    const std::size_t round = load[hop.from]++;
    rounds.resize(std::max(rounds.size(), round + 1));
    rounds[round].push_back(hop);
  }
  return rounds;
}

bool is_cable(const plan::Plan& plan, const plan::Port& port) {
  return std::ranges::any_of(plan.cabling(port.transport).subnets(), [&](const plan::Subnet& subnet) {
    return subnet.name == port.subnet && subnet.kind == plan::Subnet::Kind::kCable;
  });
}

/// 0 if there is none. Software RDMA on a virtual interface reports a rate too, which is made up.
std::uint64_t nominal_mbps(const plan::HostInfo& host_info, const plan::Port& port) {
  const auto& interfaces = host_info.machine.network.interfaces;
  const auto under = std::ranges::find(interfaces, port.interface, &topology::net::NetworkInterface::name);
  if (under != interfaces.end() && !under->speed_mbps) return 0;
  // Each of a Spark's two functions shows the whole port's speed, and has PCIe lanes for little more than half of it.
  for (const topology::net::RdmaPort& rdma : host_info.machine.network.rdma_ports) {
    if (rdma.device != port.device || !rdma.pcie_width || !rdma.pcie_gts) continue;
    return std::min(port.speed_mbps, static_cast<std::uint64_t>(*rdma.pcie_width * *rdma.pcie_gts * 1000));
  }
  return port.speed_mbps;
}

/// Rails of a slower kind, such as a front end's behind the same routers, are no peers of the compute fabric's. A rail
/// with one slow end still is.
std::string speed_class(const plan::Plan& plan, const plan::Hop& hop) {
  const std::uint64_t mbps = std::max(hop.near.speed_mbps, hop.far.speed_mbps);
  const auto has_faster = [&](int rank, const plan::Port& own) {
    return std::ranges::any_of(
        plan.cabling(own.transport).ports(plan.inputs().ranks[rank].host_info), [&](const plan::Port& port) {
          return port.is_up && port.speed_mbps > mbps &&
                 (hop.near.subnet == hop.far.subnet ? port.subnet == own.subnet : port.has_gateway);
        });
  };
  return has_faster(hop.from, hop.near) && has_faster(hop.to, hop.far)
             ? fmt::format(" at {:g} Gb/s", static_cast<double>(mbps) / 1000)
             : "";
}

/// A port counts once, with its best figure. Empty if there is no port, or one has no figure.
std::optional<double> sum_over_ports(const std::vector<RailRate>& rails, const auto& rate_of) {
  std::map<std::string, double> of_port;
  for (const RailRate& rail : rails) {
    const std::optional<double> rate = rate_of(rail);
    if (!rate) return std::nullopt;
    of_port[rail.from_port] = std::max(of_port[rail.from_port], *rate);
  }
  double sum = 0;
  for (const auto& [port, rate] : of_port) sum += rate;
  return sum > 0 ? std::optional(sum) : std::nullopt;
}

}  // namespace

Pass rings(Nodes nodes) {
  Pass pass;
  for (const Node& node : nodes) {
    pass.resize(std::max(pass.size(), node.ranks.size()));
    for (std::size_t local = 0; local < node.ranks.size(); ++local) pass[local].push_back(node.ranks[local]);
  }
  std::erase_if(pass, [](const Group& ring) { return ring.size() < 2; });
  return pass;
}

Pass intra_groups(const std::vector<Node>& nodes, std::size_t size) {
  Pass groups;
  for (const Node& node : nodes) {
    for (std::size_t i = 0; i < node.ranks.size(); ++i) {
      if (i % size == 0) groups.emplace_back();
      groups.back().push_back(node.ranks[i]);
    }
  }
  return groups;
}

std::vector<Pass> inter_groups(const std::vector<Node>& nodes, std::size_t size) {
  std::vector<Pass> passes;
  for (const std::vector<Nodes>& runs : cut_into_runs(nodes, size)) {
    Pass& pass = passes.emplace_back();
    for (const Nodes run : runs) {
      Group& group = pass.emplace_back();
      for (const Node& node : run) group.insert(group.end(), node.ranks.begin(), node.ranks.end());
      std::ranges::sort(group);
    }
  }
  return passes;
}

std::vector<Pass> p2p_pairs(const std::vector<Node>& nodes) {
  std::vector<Pass> passes;
  for (const std::vector<Nodes>& runs : cut_into_runs(nodes, 2)) {
    Pass pass;
    for (const Nodes pair : runs) std::ranges::move(rings(pair), std::back_inserter(pass));
    passes.push_back(pass);
    for (Group& pair : pass) std::swap(pair.front(), pair.back());
    passes.push_back(pass);
  }
  return passes;
}

ScanRounds plan_scan(const plan::Plan& plan) {
  const std::vector<Ranks> hosts = ranks_by_host(plan);
  const int count = static_cast<int>(hosts.size());
  const int all_turns = count - (count + 1) % 2;
  // Where cables join only neighbours, a sample would miss most of them, and there are few anyway.
  const bool samples = count > kMaxNodesInFullScan && !plan.has_relays();
  const int turns = samples ? kSampledPartners : all_turns;

  ScanRounds scan;
  std::size_t pairs = 0;
  std::size_t hops = 0;
  for (int turn = 0; turn < turns; ++turn) {
    for (const bool back : {false, true}) {
      const std::size_t first = scan.rounds.size();
      for (const auto& [a, b] : pairs_in_turn(count, turn * all_turns / turns)) {
        const std::vector<Round> own = rounds_between(plan, hosts[back ? b : a], hosts[back ? a : b]);
        scan.rounds.resize(std::max(scan.rounds.size(), first + own.size()));
        for (std::size_t i = 0; i < own.size(); ++i) {
          scan.rounds[first + i].insert(scan.rounds[first + i].end(), own[i].begin(), own[i].end());
          hops += own[i].size();
        }
        pairs += !back && !own.empty() ? 1 : 0;
      }
    }
  }
  const std::size_t all_pairs = hosts.size() * (hosts.size() - 1) / 2;
  scan.coverage =
      fmt::format("{} between {} of {} of nodes, each in both directions, in {}{}", count_of(hops / 2, "rail"), pairs,
                  count_of(all_pairs, "pair"), count_of(scan.rounds.size(), "round"),
                  samples             ? "; the pairs are a sample"
                  : pairs < all_pairs ? "; the other pairs share no working rail"
                                      : "");
  return scan;
}

RailRate describe_rail(const plan::Plan& plan, const plan::Hop& hop) {
  RailRate rail = {plan.inputs().host_info_of(hop.from).host, plan.inputs().host_info_of(hop.to).host, hop.near.name(),
                   hop.far.name(), name_of(hop.near.transport)};
  rail.network = hop.near.subnet != hop.far.subnet ? "routers" : is_cable(plan, hop.near) ? "cables" : hop.near.subnet;
  rail.network += speed_class(plan, hop);
  const std::uint64_t mbps = std::min(nominal_mbps(plan.inputs().host_info_of(hop.from), hop.near),
                                      nominal_mbps(plan.inputs().host_info_of(hop.to), hop.far));
  if (mbps != 0) rail.nominal_gbs = static_cast<double>(mbps) / 8e3;
  return rail;
}

std::optional<RateLimit> rate_limit(const plan::Plan& plan, const PerfTest& test,
                                    const std::vector<RailRate>& scanned) {
  const std::vector<Ranks> hosts = ranks_by_host(plan);
  // A send goes to one partner, and shares the rails with the node's other ranks. A collective may use them all.
  const bool is_send = test.collective == TimedCollective::kSendRecv;
  std::map<std::pair<std::string, std::string>, double> of_port;
  for (const RailRate& rail : scanned) {
    double& best = of_port[{rail.from, rail.from_port}];
    best = std::max(best, rail.best_gbs());
  }
  const auto measured = [&](const RailRate& port) {
    const auto found = of_port.find({port.from, port.from_port});
    return found != of_port.end() ? std::optional(found->second) : std::nullopt;
  };

  // The best host's, since the first may be the one with the fault.
  std::optional<RateLimit> limit;
  for (std::size_t host = 0; host < std::min(hosts.size(), kHostsForLimit); ++host) {
    std::vector<RailRate> own;
    for (std::size_t step = 1; step < hosts.size() && (own.empty() || (!is_send && plan.has_relays())); ++step) {
      for (const Round& round : rounds_between(plan, hosts[host], hosts[(host + step) % hosts.size()])) {
        for (const plan::Hop& hop : round) own.push_back(describe_rail(plan, hop));
      }
    }
    const std::optional<double> nominal = sum_over_ports(own, [](const RailRate& rail) { return rail.nominal_gbs; });
    const std::optional<double> total = nominal ? nominal : sum_over_ports(own, measured);
    const std::size_t sharers = is_send ? hosts[host].size() : 1;
    if (!total || (limit && *total / static_cast<double>(sharers) <= limit->gbs)) continue;
    limit = {*total / static_cast<double>(sharers),
             fmt::format("{} rate of the rails of {}{}", nominal ? "nominal" : "measured", own.front().from,
                         sharers > 1 ? fmt::format(", shared by {} ranks", sharers) : "")};
  }
  return limit;
}

}  // namespace rw::tool::preflight::analysis
