#include "plan/cabling.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <unordered_map>

#include "plan/name_filter.hpp"

namespace rw::plan {
namespace {

constexpr int kUnreached = -1;

bool is_same_device(const Port* a, const Port* b) { return a->device == b->device && a->number == b->number; }

/// Rails take equal shares, so k of them run at k times the slowest one's speed. Keeps the set for which that is most.
void keep_fastest_set(std::vector<Rail>& rails) {
  const auto total_from = [&](const Rail& slowest) {
    const auto as_fast = [&](const Rail& rail) { return rail.speed_mbps() >= slowest.speed_mbps(); };
    return std::pair(slowest.speed_mbps() * std::count_if(rails.begin(), rails.end(), as_fast), slowest.speed_mbps());
  };
  std::pair<std::uint64_t, std::uint64_t> best;
  for (const Rail& rail : rails) best = std::max(best, total_from(rail));
  std::erase_if(rails, [&](const Rail& rail) { return rail.speed_mbps() < best.second; });
}

}  // namespace

Cabling::Cabling(Transport transport, const PlanInputs& inputs, std::vector<int> host_of)
    : transport_(transport),
      host_of_(std::move(host_of)),
      hosts_(*std::max_element(host_of_.begin(), host_of_.end()) + 1),
      attachments_(host_of_.size()) {
  for (const HostInfo& host_info : inputs.host_infos) ports_.push_back(ports_of(host_info, transport));
  for (const FailedLink& failed_link : inputs.failed_links) {
    if (failed_link.transport != transport) continue;
    const End from = {host_of_[inputs.ranks[failed_link.from].host_info], failed_link.from_port};
    const End to = {host_of_[inputs.ranks[failed_link.to].host_info], failed_link.to_port};
    failed_rails_.insert({{from, to}, {to, from}});
  }
  if (inputs.ranks.size() > kMaxMeshRanks) find_silent_ports();
  drop_repeated_addresses();
  find_subnets();

  find_islands(true);
  const bool cables_suffice = joins_all();
  if (cables_suffice) find_management_network();
  find_islands(false);
  // On a ring the gateways are the other hosts, and our own relays serve better than routing through them.
  if (transport == Transport::kVerbs ? !cables_suffice : !joins_all()) {
    add_routed_subnets(inputs);
    find_islands(false);
  }
}

/// A large job tries only a few of a port's rails in each pass. So a port that has failed with several hosts, each of
/// which has failed less often, is not tried with the rest.
void Cabling::find_silent_ports() {
  constexpr int kEnough = 3;
  std::map<End, int> failures;
  for (const auto& [near, far] : failed_rails_) ++failures[near];
  std::map<End, int> own_failures;
  for (const auto& [near, far] : failed_rails_) {
    if (failures[near] > failures[far] && ++own_failures[near] == kEnough) silent_.insert(near);
  }
}

/// An address that several hosts have, as docker0's is, leads to none of the others.
void Cabling::drop_repeated_addresses() {
  constexpr int kSeveral = -1;
  std::unordered_map<std::string, int> holder;
  for (std::size_t host_info = 0; host_info < ports_.size(); ++host_info) {
    for (const Port& port : ports_[host_info]) {
      int& host = holder.try_emplace(port.address, host_of_[host_info]).first->second;
      if (host != host_of_[host_info]) host = kSeveral;
    }
  }
  for (std::vector<Port>& ports : ports_) {
    std::erase_if(ports, [&](const Port& port) { return holder[port.address] == kSeveral; });
  }
}

void Cabling::attach(int host_info, int subnet, int port) {
  std::vector<Attachment>& own = attachments_[host_info];
  auto found = std::find_if(own.begin(), own.end(), [&](const Attachment& any) { return any.subnet == subnet; });
  if (found == own.end()) {
    found = own.insert(own.end(), {subnet, {}});
    subnets_[subnet].host_infos.push_back(host_info);
  }
  const auto is_same = [&](int other) { return is_same_device(&ports_[host_info][other], &ports_[host_info][port]); };
  if (std::none_of(found->ports.begin(), found->ports.end(), is_same)) found->ports.push_back(port);
}

void Cabling::find_subnets() {
  std::unordered_map<std::string, int> number_of;
  for (int host_info = 0; host_info < std::ssize(ports_); ++host_info) {
    for (int index = 0; index < std::ssize(ports_[host_info]); ++index) {
      const Port& port = ports_[host_info][index];
      const auto [entry, is_new] = number_of.try_emplace(port.subnet, static_cast<int>(subnets_.size()));
      if (is_new) subnets_.push_back({port.subnet});
      subnets_[entry->second].holds_bootstrap |= port.holds_bootstrap;
      attach(host_info, entry->second, index);
    }
  }
  for (Subnet& subnet : subnets_) {
    std::set<int> hosts;
    for (const int host_info : subnet.host_infos) hosts.insert(host_of_[host_info]);
    if (hosts.size() < 2) continue;
    subnet.kind = hosts.size() == 2 ? Subnet::Kind::kCable : Subnet::Kind::kSwitch;
    if (hosts_ != 2 || !subnet.holds_bootstrap) continue;

    // Between two hosts every subnet looks like a cable. The bootstrap's is one only if it is made like one.
    const Port& port = *ports_on(subnet.host_infos.front(), subnet).front();
    const std::vector<Port>& all = ports_[subnet.host_infos.front()];
    const bool has_equal = std::any_of(all.begin(), all.end(), [&](const Port& other) {
      return !other.holds_bootstrap && !port.driver.empty() && other.driver == port.driver &&
             other.speed_mbps == port.speed_mbps;
    });
    if (!has_equal && !port.has_room_for_two_only()) subnet.kind = Subnet::Kind::kSwitch;
  }
}

/// With all the rails of a cable counted together. 0 if unknown.
std::uint64_t Cabling::slowest_cable_mbps() const {
  std::uint64_t slowest = UINT64_MAX;
  for (const Subnet& subnet : subnets_) {
    if (subnet.kind != Subnet::Kind::kCable) continue;
    const int a = subnet.host_infos.front();
    const int b = subnet.host_infos.back();
    std::optional<std::uint64_t> total;
    for (const Rail& rail : all_rails(a, b)) {
      if (rail.subnet->kind == Subnet::Kind::kCable && works(a, b, rail)) total = total.value_or(0) + rail.speed_mbps();
    }
    slowest = std::min(slowest, total.value_or(UINT64_MAX));
  }
  return slowest;
}

/// Cables join all hosts. The bootstrap's switch then carries data only if it is faster than they are, and any other
/// (Wi-Fi, say) only if it is not much slower.
void Cabling::find_management_network() {
  const std::uint64_t cable_mbps = slowest_cable_mbps();
  for (Subnet& subnet : subnets_) {
    if (subnet.kind != Subnet::Kind::kSwitch) continue;
    std::uint64_t mbps = UINT64_MAX;
    for (const int host_info : subnet.host_infos)
      mbps = std::min(mbps, ports_on(host_info, subnet).front()->speed_mbps);
    // Between two hosts a tunnel or Wi-Fi looks like a cable of unknown speed.
    const bool is_faster = mbps > cable_mbps && (cable_mbps != 0 || hosts_ == 2);
    subnet.carries_data = subnet.holds_bootstrap ? is_faster : 2 * mbps >= cable_mbps;
  }
}

/// Ports that may reach other subnets through routers count as being on one more. For verbs those are the ports with a
/// gateway; for TCP the named ones, or else the one that is known to have reached the bootstrap.
void Cabling::add_routed_subnets(const PlanInputs& inputs) {
  const int ipv4 = static_cast<int>(subnets_.size());
  subnets_.push_back({"routed IPv4", Subnet::Kind::kRouted});
  subnets_.push_back({"routed IPv6", Subnet::Kind::kRouted});
  for (int host_info = 0; host_info < std::ssize(ports_); ++host_info) {
    std::vector<Port>& ports = ports_[host_info];
    int first = 0;
    if (transport_ == Transport::kTcp) {
      const NameFilter filter(inputs.host_infos[host_info].interfaces.text);
      if (Port met = bootstrap_port(inputs.host_infos[host_info]);
          filter.wanted().empty() && filter.allows(met.device)) {
        first = static_cast<int>(ports.size());
        met.has_gateway = true;
        ports.push_back(std::move(met));
      }
    }
    for (int index = first; index < std::ssize(ports); ++index) {
      if (ports[index].has_gateway) attach(host_info, ipv4 + (ports[index].is_ipv6() ? 1 : 0), index);
    }
  }
}

std::vector<const Port*> Cabling::ports_on(int host_info, const Subnet& subnet) const {
  std::vector<const Port*> ports;
  for (const Attachment& attachment : attachments_[host_info]) {
    if (&subnets_[attachment.subnet] != &subnet) continue;
    for (const int port : attachment.ports) ports.push_back(&ports_[host_info][port]);
  }
  return ports;
}

std::vector<Rail> Cabling::all_rails(int a, int b) const {
  if (a > b) {
    std::vector<Rail> rails = all_rails(b, a);
    for (Rail& rail : rails) std::swap(rail.near, rail.far);
    return rails;
  }
  std::vector<Rail> rails;
  if (host_of_[a] == host_of_[b]) return rails;
  for (const Attachment& attachment : attachments_[a]) {
    const Subnet& subnet = subnets_[attachment.subnet];
    std::vector<const Port*> far = ports_on(b, subnet);
    if (far.empty()) continue;
    if (subnet.kind == Subnet::Kind::kRouted && transport_ == Transport::kTcp &&
        std::any_of(rails.begin(), rails.end(), [&](const Rail& rail) { return works(a, b, rail); })) {
      break;
    }
    // A device with addresses on two subnets is still one wire.
    std::vector<const Port*> near = ports_on(a, subnet);
    for (const Rail& rail : rails) {
      std::erase_if(near, [&](const Port* port) { return is_same_device(port, rail.near); });
      std::erase_if(far, [&](const Port* port) { return is_same_device(port, rail.far); });
    }
    for (std::size_t k = 0; k < std::min(near.size(), far.size()); ++k) rails.push_back({near[k], far[k], &subnet});
  }
  return rails;
}

bool Cabling::works(int a, int b, const Rail& rail) const {
  if (failed_rails_.empty()) return rail.is_up();
  const End near = {host_of_[a], rail.near->name()};
  const End far = {host_of_[b], rail.far->name()};
  return rail.is_up() && !failed_rails_.contains({near, far}) && !silent_.contains(near) && !silent_.contains(far);
}

std::vector<Rail> Cabling::rails(int a, int b) const {
  std::vector<Rail> rails = all_rails(a, b);
  std::erase_if(rails, [&](const Rail& rail) { return !rail.subnet->carries_data || !works(a, b, rail); });
  keep_fastest_set(rails);
  return rails;
}

bool Cabling::has_live_port(int host_info, const Attachment& attachment) const {
  return std::any_of(attachment.ports.begin(), attachment.ports.end(),
                     [&](int port) { return ports_[host_info][port].is_up; });
}

Cabling::Search Cabling::begin_search(bool cables_only) const {
  Search search = {std::vector(ports_.size(), kUnreached), std::vector<std::vector<int>>(subnets_.size())};
  for (int host_info = 0; host_info < std::ssize(ports_); ++host_info) {
    for (const Attachment& attachment : attachments_[host_info]) {
      const Subnet& subnet = subnets_[attachment.subnet];
      const bool counts = cables_only ? subnet.kind == Subnet::Kind::kCable : subnet.carries_data;
      if (counts && has_live_port(host_info, attachment)) search.unreached[attachment.subnet].push_back(host_info);
    }
  }
  return search;
}

/// Breadth first. Gives the host records that it reached.
std::vector<int> Cabling::search_from(int start, Search& search) const {
  std::vector<int> reached = {start};
  search.distance[start] = 0;
  for (std::size_t next = 0; next < reached.size(); ++next) {
    const int a = reached[next];
    for (const Attachment& attachment : attachments_[a]) {
      if (!has_live_port(a, attachment)) continue;
      std::erase_if(search.unreached[attachment.subnet], [&](int b) {
        if (search.distance[b] != kUnreached) return true;
        const std::vector<Rail> between = all_rails(a, b);
        const auto is_here = [&](const Rail& rail) {
          return rail.subnet == &subnets_[attachment.subnet] && works(a, b, rail);
        };
        if (std::none_of(between.begin(), between.end(), is_here)) return false;
        search.distance[b] = search.distance[a] + 1;
        reached.push_back(b);
        return true;
      });
    }
  }
  return reached;
}

void Cabling::find_islands(bool cables_only) {
  island_.assign(ports_.size(), kUnreached);
  island_size_.assign(ports_.size(), 0);
  Search search = begin_search(cables_only);
  for (int start = 0; start < std::ssize(island_); ++start) {
    if (island_[start] != kUnreached) continue;
    for (const int host_info : search_from(start, search)) {
      island_[host_info] = start;
      ++island_size_[start];
    }
  }
}

std::vector<int> Cabling::some_peers(int host_info) const {
  std::vector<int> peers;
  for (const Attachment& attachment : attachments_[host_info]) {
    const std::vector<int>& all = subnets_[attachment.subnet].host_infos;
    peers.insert(peers.end(), all.begin(), all.begin() + std::min<std::ptrdiff_t>(std::ssize(all), kMaxMeshRanks));
  }
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  return peers;
}

bool Cabling::has_partner(int host_info, const Port& port) const {
  const auto index = static_cast<int>(&port - ports_[host_info].data());
  for (const Attachment& attachment : attachments_[host_info]) {
    if (!port.is_up || std::count(attachment.ports.begin(), attachment.ports.end(), index) == 0) continue;
    for (const int other : subnets_[attachment.subnet].host_infos) {
      for (const Rail& rail : all_rails(host_info, other)) {
        if (rail.near == &port && rail.is_up()) return true;
      }
    }
  }
  return false;
}

std::vector<int> Cabling::neighbours(int host_info) const {
  std::set<int> others;
  for (const Attachment& attachment : attachments_[host_info]) {
    const Subnet& subnet = subnets_[attachment.subnet];
    if (subnet.carries_data) others.insert(subnet.host_infos.begin(), subnet.host_infos.end());
  }
  std::erase_if(others, [&](int other) { return rails(host_info, other).empty(); });
  return {others.begin(), others.end()};
}

std::vector<std::vector<int>> Cabling::ways(int a, int b) const {
  if (!rails(a, b).empty()) return {{a, b}};
  Search search = begin_search(false);
  search_from(b, search);
  const std::vector<int>& distance = search.distance;
  std::vector<std::vector<int>> ways = {{a}, {a}};
  for (std::vector<int>& way : ways) {
    while (way.back() != b) {
      std::vector<int> nearer = neighbours(way.back());
      std::erase_if(nearer, [&](int next) { return distance[next] != distance[way.back()] - 1; });
      way.push_back(&way == &ways.front() ? nearer.front() : nearer.back());
    }
  }
  if (ways.front() == ways.back()) ways.pop_back();
  return ways;
}

bool Cabling::needs_relays() const {
  // Two host records whose first ports on a common subnet work need no closer look, and on a switch that is nearly all.
  std::set<int> failed_hosts;
  for (const auto& [near, far] : failed_rails_) failed_hosts.insert(near.first);
  std::map<int, std::map<std::vector<int>, std::vector<int>>>
      islands;  // Their host records, by the subnets that are sure.
  for (int host_info = 0; host_info < std::ssize(ports_); ++host_info) {
    std::vector<int> sure;
    for (const Attachment& attachment : attachments_[host_info]) {
      const Subnet& subnet = subnets_[attachment.subnet];
      const bool is_sound = subnet.carries_data && ports_[host_info][attachment.ports.front()].is_up;
      if (is_sound && subnet.host_infos.size() > 2 && !failed_hosts.contains(host_of_[host_info]))
        sure.push_back(attachment.subnet);
    }
    islands[island_[host_info]][sure].push_back(host_info);
  }
  const auto has_gap = [&](const std::vector<int>& some, const std::vector<int>& others) {
    return std::any_of(some.begin(), some.end(), [&](int a) {
      return std::any_of(others.begin(), others.end(),
                         [&](int b) { return host_of_[a] != host_of_[b] && rails(a, b).empty(); });
    });
  };
  for (const auto& [island, groups] : islands) {
    for (auto one = groups.begin(); one != groups.end(); ++one) {
      for (auto other = one; other != groups.end(); ++other) {
        const bool is_sure = std::ranges::find_first_of(one->first, other->first) != one->first.end();
        if (!is_sure && has_gap(one->second, other->second)) return true;
      }
    }
  }
  return false;
}

}  // namespace rw::plan
