#include "rankwire/checks/drift.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "rankwire/checks/checks.hpp"
#include "rankwire/checks/port_review.hpp"
#include "rankwire/model/rules.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::checks {
namespace {

using Values = std::map<std::string, std::set<std::string>>;

/// Which difference harms a job.
enum class Harm : std::uint8_t { kNone, kLess, kAny };

struct TraitSpec {
  std::string_view name;
  Section section = Section::kHost;
  Harm harm = Harm::kNone;
};

/// Any other trait is the host's, and harmless.
constexpr TraitSpec kTraits[] = {
    {"gpu_count", Section::kGpu, Harm::kLess},
    {"gpu_memory_gib", Section::kGpu, Harm::kLess},
    {"nvlink_lanes", Section::kGpu, Harm::kLess},
    {"xgmi_links", Section::kGpu, Harm::kLess},
    {"gpu_model", Section::kGpu, Harm::kAny},
    {"gpu_driver", Section::kGpu, Harm::kAny},
    {"rocm", Section::kGpu, Harm::kAny},
    {"gpu_fw", Section::kGpu, Harm::kNone},
    {"rdma_ports", Section::kNetwork, Harm::kLess},
    {"rdma_gbps", Section::kNetwork, Harm::kLess},
    {"rdma_mtu", Section::kNetwork, Harm::kLess},
    {"nccl", Section::kNetwork, Harm::kAny},
    {"rccl", Section::kNetwork, Harm::kAny},
    {"nic_fw", Section::kNetwork, Harm::kAny},
    {"nic_hca", Section::kNetwork, Harm::kNone},
    {"libibverbs", Section::kNetwork, Harm::kNone},
};

/// A device's model may follow the name.
TraitSpec spec_of_trait(std::string_view trait) {
  const auto* const found = std::ranges::find(kTraits, trait.substr(0, trait.find(' ')), &TraitSpec::name);
  return found != std::end(kTraits) ? *found : TraitSpec();
}

double amount_in(const std::string& value) { return std::strtod(value.c_str(), nullptr); }

/// An amount is that of the device which has the least.
void add_amount(Values& values, const std::string& name, double amount) {
  std::set<std::string>& known = values[name];
  if (known.empty() || amount < amount_in(*known.begin())) known = {fmt::format("{:g}", amount)};
}

void add_gpus(Values& values, const topology::HostFacts& host) {
  const Machine& machine = host.machine;
  if (machine.lists_every_gpu) {
    const auto lost = std::ranges::count(machine.gpus, GpuState::kLost, &MachineGpu::state);
    // A job may be given only some of the GPUs, but the bus shows all.
    const std::size_t count = std::max(machine.gpus.size(), host.machine.cards ? host.machine.cards->size() : 0);
    add_amount(values, "gpu_count", static_cast<double>(count - lost));
  }
  values["gpu_driver"].insert(machine.driver_version);
  for (const MachineGpu& gpu : machine.gpus) {
    if (!gpu.health) continue;
    values["gpu_model"].insert(gpu.name);
    values["gpu_fw " + gpu.name].insert(gpu.health->firmware);
    if (gpu.nvlink_lanes && gpu.mig != true) add_amount(values, "nvlink_lanes", *gpu.nvlink_lanes);
    if (gpu.xgmi_links) add_amount(values, "xgmi_links", *gpu.xgmi_links);
    if (gpu.memory_bytes && gpu.shares_host_memory != true) {
      add_amount(values, "gpu_memory_gib", static_cast<double>((*gpu.memory_bytes + 512 * kMebibyte) >> 30));
    }
  }
}

void add_ports(Values& values, const topology::HostFacts& host, const plan::NameFilter& filter) {
  const std::vector<RdmaPort> ports = filtered(host.machine.network.rdma_ports, [&](const RdmaPort& port) {
    return port.active() && filter.allows(port.device, port.port) && port.manages_nvswitch != true;
  });
  const std::optional<double> gbps = fabric_gbps(ports);
  if (gbps) add_amount(values, "rdma_gbps", *gbps);
  int active = 0;
  for (const RdmaPort& port : ports) {
    // A much slower port serves storage or the front end.
    if (port.rate_gbps && 2 * *port.rate_gbps < *gbps) continue;
    ++active;
    const std::string adapter = host.details_of(port).adapter;
    values["nic_fw " + (adapter.empty() ? port.device : adapter)].insert(port.firmware);
    values["nic_hca"].insert(adapter);
  }
  if (!host.machine.network.interfaces.empty() || !host.machine.network.rdma_ports.empty())
    add_amount(values, "rdma_ports", active);
}

void add_system(Values& values, const topology::HostFacts& host) {
  values["kernel"].insert(host.kernel);
  values["os_release"].insert(host.os);
  values["cpu_governor"].insert(host.cpu_governor);
  if (host.cpu) {
    values["cpu_count"].insert(std::to_string(host.cpu->threads));
    values["numa_nodes"].insert(std::to_string(host.cpu->numa_nodes.size()));
  }
  const auto add_library = [&](const char* name, const std::string& version) {
    if (!host.kernel.empty()) values[name].insert(version.empty() ? "none" : version);
  };
  add_library("nccl", host.software.nccl);
  add_library("rccl", host.software.rccl);
  add_library("rocm", host.software.rocm);
  add_library("libibverbs", host.software.libibverbs);
}

using HostsByValue = std::map<std::string, std::vector<std::string>>;

void compare(const std::string& trait, const HostsByValue& groups, std::vector<Drift>& drifts) {
  const TraitSpec spec = spec_of_trait(trait);
  const bool is_amount = spec.harm == Harm::kLess;
  const auto& [usual, usual_hosts] = *std::ranges::max_element(groups, {}, [&](const auto& group) {
    return std::pair(group.second.size(), is_amount ? amount_in(group.first) : 0);
  });
  std::size_t all = 0;
  for (const auto& [value, hosts] : groups) all += hosts.size();
  for (const auto& [value, hosts] : groups) {
    if (value == usual) continue;
    const bool is_decisive =
        is_amount ? amount_in(value) < amount_in(usual) : spec.harm == Harm::kAny && 2 * usual_hosts.size() > all;
    drifts.push_back({trait, value, hosts, usual, usual_hosts, is_decisive, spec.section});
  }
}

}  // namespace

std::vector<Trait> fingerprint_of(const topology::HostFacts& host, const plan::NameFilter& ports) {
  Values values;
  add_system(values, host);
  add_gpus(values, host);
  add_ports(values, host, ports);
  std::vector<Trait> traits;
  for (auto& [name, found] : values) {
    found.erase("");
    if (!found.empty()) traits.push_back({name, listed(found)});
  }
  return traits;
}

Finding Drift::finding(Level level) const {
  const auto show = [](const std::vector<std::string>& names) {
    return names.size() <= 3 ? listed(names) : count_of(names.size(), "host");
  };
  std::vector<std::string> blamed = hosts;
  if (!is_decisive && hosts.size() == usual_hosts.size())
    blamed.insert(blamed.end(), usual_hosts.begin(), usual_hosts.end());
  return make_finding(Code::kDrift, level, blamed,
                      fmt::format("{} is {} on {}, but {} on {}", trait, value, show(hosts), usual, show(usual_hosts)),
                      "Make the hosts alike, or leave the odd ones out of the job.");
}

std::vector<Drift> find_drift(const std::vector<Fingerprint>& hosts) {
  std::map<std::string, HostsByValue> traits;
  for (const Fingerprint& each : hosts) {
    for (const Trait& trait : each.traits) traits[trait.name][trait.value].push_back(each.host);
  }
  std::vector<Drift> drifts;
  for (const auto& [trait, groups] : traits) compare(trait, groups, drifts);
  return drifts;
}

}  // namespace rw::tool::checks
