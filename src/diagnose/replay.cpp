#include "diagnose/replay.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <tuple>

#include "base/archive.hpp"
#include "base/digest.hpp"
#include "plan/ports.hpp"

namespace rw {
namespace {

/// A redacted snapshot has no name, and namespaces and clones repeat theirs.
void name_stations(std::vector<Station>& stations, const std::vector<std::string>& paths) {
  for (const bool takes_whole_path : {false, true}) {
    std::map<std::string, int> uses;
    for (const Station& station : stations) ++uses[station.host];
    for (std::size_t i = 0; i < stations.size(); ++i) {
      if (!stations[i].host.empty() && uses[stations[i].host] == 1) continue;
      stations[i].host = takes_whole_path ? paths[i] : std::filesystem::path(paths[i]).stem().string();
    }
  }
}

/// A snapshot cannot tell where a job would meet. That is taken to be at RANKWIRE_MASTER, or else on the network that
/// looks most like a management network: it reaches all hosts, has a gateway, has no RDMA, and is slow.
Status choose_meeting(std::vector<Station>& stations, const Settings& settings) {
  std::vector<std::vector<Port>> ports;
  std::map<std::string, std::set<std::string>> addresses_on;
  std::map<std::string, std::set<std::size_t>> stations_on;
  for (const Station& station : stations) {
    ports.push_back(ports_of({.host = station.host, .network = station.network}, Transport::kTcp));
    std::erase_if(ports.back(), [](const Port& port) { return !port.is_up; });
    for (const Port& port : ports.back()) {
      addresses_on[port.subnet].insert(port.address);
      stations_on[port.subnet].insert(ports.size() - 1);
    }
  }
  // A subnet on which all have the same address, as on docker0, reaches nobody.
  const auto reach = [&](const Port& port) {
    return std::min(addresses_on[port.subnet].size(), stations_on[port.subnet].size());
  };
  for (std::size_t i = 0; i < stations.size(); ++i) {
    Station& station = stations[i];
    std::erase_if(ports[i], [&](const Port& port) { return reach(port) < 2 && !port.has_gateway; });
    if (ports[i].empty() && stations.size() == 1) continue;
    if (ports[i].empty()) {
      return make_error(RW_ERROR_UNAVAILABLE,
                        "{} has no working interface with a gateway, or on a subnet of another host", station.host);
    }
    const auto likelihood = [&](const Port& port) {
      const bool has_master = settings.master && addresses_on[port.subnet].contains(settings.master->host);
      const bool has_rdma = std::ranges::count(station.network.rdma_ports, port.interface, &RdmaPort::interface) > 0;
      return std::tuple(has_master, reach(port) == stations.size() && stations.size() > 2, port.has_gateway,
                        reach(port), !has_rdma, !port.is_ipv6(), UINT64_MAX - port.speed_mbps, port.prefix_length < 30,
                        -port.prefix_length);
    };
    station.meeting_ip = std::ranges::max_element(ports[i], {}, likelihood)->address;
  }
  return {};
}

}  // namespace

Result<PlanInputs> replay_inputs(const std::vector<SavedHost>& hosts, const Settings& settings,
                                 std::optional<int> ranks_per_node) {
  PlanInputs inputs{{}, {}, settings.transport, settings.fallback};
  std::map<std::uint64_t, int> numbers;
  std::vector<std::string> paths;
  for (const auto& [path, facts] : hosts) {
    if (facts.network.interfaces.empty()) {
      return invalid_argument("{} has no network interfaces; make it on the host, with rankwire topo --save", path);
    }
    if (facts.redaction_batch != hosts.front().facts.redaction_batch) {
      return invalid_argument(
          "{} and {} were not redacted together, so their addresses do not match. Redact the originals in one "
          "command: rankwire topo --redact --save DIRECTORY FILE...",
          hosts.front().path, path);
    }
    Station station = {facts.machine.host, "", "", "", facts.network, settings.interfaces, settings.adapters};
    const auto [entry, is_new] = numbers.try_emplace(digest_of(encode(station)), numbers.size());
    if (is_new) {
      station.kernel = std::to_string(entry->second);
      inputs.stations.push_back(std::move(station));
      paths.push_back(path);
    }
    const int gpus = static_cast<int>(facts.visible.gpus.value_or(facts.machine.every_gpu()).size());
    const int ranks = ranks_per_node.value_or(gpus > 0 ? gpus : hosts.size() == 1 ? 2 : 1);
    inputs.ranks.insert(inputs.ranks.end(), ranks, {entry->second});
  }
  name_stations(inputs.stations, paths);
  RW_TRY(choose_meeting(inputs.stations, settings));
  return inputs;
}

}  // namespace rw
