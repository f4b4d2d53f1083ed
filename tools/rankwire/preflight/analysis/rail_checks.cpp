// What is wrong with a job's rails, apart from being slower than their peers.

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "plan/plan.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/analysis/verdict.hpp"

namespace rw::tool::preflight::analysis {
namespace {

/// Headers take up to a tenth of a link, so this leaves room for more than noise.
constexpr double kShortfallBelow = 0.7;
constexpr double kBusyAbove = 0.8;

/// Of one network's best rate over its twin's. Neither was measured alone, so this is wide.
constexpr double kUnevenBelow = 0.5;

/// A RoCE port's own figure is only the largest of five sizes that fits its interface's.
std::uint64_t mtu_of(const plan::HostInfo& host_info, const plan::Port& port) {
  const auto& interfaces = host_info.machine.network.interfaces;
  const auto found = std::ranges::find(interfaces, port.interface, &topology::net::NetworkInterface::name);
  return found != interfaces.end() ? found->mtu.value_or(port.mtu) : port.mtu;
}

std::optional<Finding> compare_mtus(const plan::Plan& plan, const plan::Cabling& cabling, const plan::Subnet& subnet) {
  struct End {
    std::string host;
    std::string port;
  };
  std::map<std::uint64_t, std::vector<End>> ends_with;
  for (const int number : subnet.host_infos) {
    const plan::HostInfo& host_info = plan.inputs().host_infos[number];
    for (const plan::Port* port : cabling.ports_on(number, subnet)) {
      if (const std::uint64_t mtu = mtu_of(host_info, *port); mtu != 0 && port->is_up)
        ends_with[mtu].push_back({host_info.host, port->interface.empty() ? port->name() : port->interface});
    }
  }
  if (ends_with.size() < 2) return std::nullopt;

  const auto count = [](const auto& entry) { return entry.second.size(); };
  const auto usual = std::ranges::max_element(ends_with, {}, count);
  const bool is_tie = std::ranges::count(ends_with, count(*usual), count) > 1;
  std::set<std::string> hosts;
  std::vector<std::string> clauses;
  for (const auto& [mtu, ends] : ends_with) {
    if (mtu == usual->first && !is_tie) continue;
    std::vector<std::string> names;
    for (const End& end : ends) {
      hosts.insert(end.host);
      names.push_back(fmt::format("{} ({})", end.host, end.port));
    }
    clauses.push_back(fmt::format("{} on {}", mtu, name_some(names)));
  }
  if (!is_tie) clauses.push_back(fmt::format("{} on the other {} ports", usual->first, count(*usual)));
  const End& odd =
      (ends_with.begin() == usual && !is_tie ? ends_with.rbegin()->second : ends_with.begin()->second).front();
  return make_finding(
      Code::kMtuMismatch, {hosts.begin(), hosts.end()},
      fmt::format("the MTU in {} is {}", subnet.name, fmt::join(clauses, ", and ")),
      fmt::format("Give every port of the network, and its switch, one MTU: for example {} on {} of {}. "
                  "Rankwire takes the smaller, but other programs may lose their large packets.",
                  is_tie ? ends_with.rbegin()->first : usual->first, odd.port, odd.host));
}

}  // namespace

Finding& add_or_extend(std::vector<Finding>& findings, Finding finding) {
  for (Finding& known : findings) {
    if (known.code != finding.code || !std::ranges::is_permutation(known.hosts, finding.hosts)) continue;
    known.message += "; " + finding.message;
    return known;
  }
  return findings.emplace_back(std::move(finding));
}

std::vector<Finding> find_broken_rails(const std::vector<RailRate>& rails) {
  std::vector<Finding> findings;
  for (const RailRate& rail : rails) {
    const auto name = [&] {
      return fmt::format("the {} link from {} ({}) to {} ({})", rail.transport, rail.from, rail.from_port, rail.to,
                         rail.to_port);
    };
    if (rail.wrong > 0) {
      add_or_extend(
          findings,
          make_finding(Code::kWrongData, {rail.from, rail.to},
                       fmt::format("{} delivered {}", name(), count_of(rail.wrong, "wrong byte")),
                       "Leave out whoever is named. Test the memory, and replace the cable or the adapters."));
    }
    if (!rail.fault.empty()) {
      add_or_extend(
          findings,
          make_finding(Code::kDeadLink, {rail.from, rail.to}, fmt::format("{} is dead: {}", name(), rail.fault),
                       "Reseat or replace the cable, and check both ends' addresses, MTU and firewall."));
    }
  }
  return findings;
}

void merge_by_cause(std::vector<Finding>& findings, Code code, std::size_t nodes) {
  const auto is_pair = [&](const Finding& finding) { return finding.is(code) && finding.hosts.size() == 2; };
  std::set<std::set<std::string>> seen;
  std::erase_if(findings, [&](const Finding& finding) {
    return is_pair(finding) && !seen.emplace(finding.hosts.begin(), finding.hosts.end()).second;
  });
  for (;;) {
    std::map<std::string, std::size_t> pairs_of;
    for (const Finding& finding : findings) {
      for (const std::string& host : finding.hosts) pairs_of[host] += is_pair(finding) ? 1 : 0;
    }
    const auto most = std::ranges::max_element(pairs_of, {}, [](const auto& entry) { return entry.second; });
    if (most == pairs_of.end() || most->second < (nodes == 3 ? 2 : 3)) return;
    const auto is_its = [&](const Finding& finding) { return is_pair(finding) && has(finding.hosts, most->first); };
    Finding& first = *std::ranges::find_if(findings, is_its);
    first.message = fmt::format("{} fails with {} partners, for example: {}", most->first, most->second, first.message);
    first.hosts = {most->first};
    first.ranks.clear();
    std::erase_if(findings, is_its);
  }
}

std::vector<Finding> find_shared_shortfall(const std::vector<RailRate>& rails) {
  std::map<std::string, const RailRate*> best_of_network;
  const auto share = [](const RailRate& rail) { return rail.best_gbs() / *rail.nominal_gbs; };
  for (const RailRate& rail : rails) {
    if (!rail.nominal_gbs || !rail.fault.empty()) continue;
    const RailRate*& best = best_of_network[rail.transport + rail.network];
    if (best == nullptr || share(rail) > share(*best)) best = &rail;
  }
  const RailRate* worst = nullptr;
  for (const auto& [network, best] : best_of_network) {
    if (share(*best) < kShortfallBelow && (worst == nullptr || share(*best) < share(*worst))) worst = best;
  }
  if (worst == nullptr) return {};

  const bool core_was_busy = worst->busy_share > kBusyAbove;
  // One core cannot check all that a fast RDMA port carries, and that says nothing against the port.
  const bool is_excused = core_was_busy && worst->transport == name_of(Transport::kVerbs);
  return {make_finding(
      Code::kBelowNominal, is_excused ? Level::kInfo : Level::kWarn, {},
      fmt::format(
          "no link of {} came near its nominal speed: the best, from {} ({}) to {}, carried {} over {}, "
          "{:.0f}% of a nominal {}{}",
          worst->network.starts_with("cables") || worst->network.starts_with("routers") ? "the " + worst->network
                                                                                        : worst->network,
          worst->from, worst->from_port, worst->to, show_gbs(worst->best_gbs()), worst->transport, 100 * share(*worst),
          show_gbs(*worst->nominal_gbs), core_was_busy ? "; the core that drove it was the limit" : ""),
      is_excused      ? "Take the scan's figures as lower bounds. The tests between nodes use all ranks at once."
      : core_was_busy ? "Use RDMA, or more ranks on each node. rankwire plan says why the links use TCP."
                      : "Check the adapters' PCIe links, firmware and power, the MTU, and the switches' uplinks.")};
}

std::vector<Finding> find_uneven_rails(const std::vector<RailRate>& rails, Level level) {
  struct Network {
    std::set<std::string> hosts;
    const RailRate* best = nullptr;
  };
  std::map<std::string, Network> networks;
  for (const RailRate& rail : rails) {
    if (!rail.fault.empty()) continue;
    Network& network = networks[rail.transport + rail.network];
    network.hosts.insert(rail.from);
    if (network.best == nullptr || rail.best_gbs() > network.best->best_gbs()) network.best = &rail;
  }
  std::vector<Finding> findings;
  for (const auto& [name, network] : networks) {
    const RailRate& best = *network.best;
    for (const auto& [other_name, other] : networks) {
      const bool is_twin = other.hosts == network.hosts && other.best->transport == best.transport &&
                           other.best->nominal_gbs == best.nominal_gbs;
      if (!is_twin || best.best_gbs() >= kUnevenBelow * other.best->best_gbs()) continue;
      findings.push_back(make_finding(
          Code::kSlowRail, level, {},
          fmt::format("no link of {} carried more than {}, where {} carried {} between the same hosts", best.network,
                      show_gbs(best.best_gbs()), other.best->network, show_gbs(other.best->best_gbs())),
          "Check that network's switch and port settings. Traffic is striped evenly, so until then "
          "leave it out with RANKWIRE_INTERFACES or RANKWIRE_ADAPTERS."));
      break;
    }
  }
  return findings;
}

std::vector<Finding> find_mtu_mismatches(const plan::Plan& plan) {
  std::vector<Finding> findings;
  std::set<std::string> seen;
  for (const Transport transport : {Transport::kVerbs, Transport::kTcp}) {
    if (!plan.uses(transport)) continue;
    for (const plan::Subnet& subnet : plan.cabling(transport).subnets()) {
      const bool is_wire = subnet.kind == plan::Subnet::Kind::kCable || subnet.kind == plan::Subnet::Kind::kSwitch;
      if (!is_wire || !subnet.carries_data || !seen.insert(subnet.name).second) continue;
      if (auto finding = compare_mtus(plan, plan.cabling(transport), subnet)) add_or_extend(findings, *finding);
    }
  }
  return findings;
}

}  // namespace rw::tool::preflight::analysis
