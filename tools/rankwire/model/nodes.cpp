#include "rankwire/model/nodes.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>

#include "plan/name_filter.hpp"
#include "util/text.hpp"

namespace rw::tool {
namespace {

/// RANKWIRE_JOB_ID is left out: it admits a process to the job, and reports get passed around.
constexpr std::string_view kSteeringVariables =
    "WORLD_SIZE SLURM_NTASKS OMPI_COMM_WORLD_SIZE MASTER_ADDR MASTER_PORT RANK LOCAL_RANK SLURM_JOB_ID "
    "RANKWIRE_TRANSPORT RANKWIRE_FALLBACK RANKWIRE_REDUCTION RANKWIRE_SCHEDULE RANKWIRE_TIMEOUT RANKWIRE_MASTER "
    "RANKWIRE_PORTS "
    "CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME NCCL_IB_HCA "
    "NCCL_IB_DISABLE NCCL_IB_GID_INDEX NCCL_NET_GDR_LEVEL NCCL_TOPO_FILE NCCL_DEBUG OMPI_MCA_btl_tcp_if_include "
    "OMPI_MCA_btl_tcp_if_exclude";

}  // namespace

std::vector<Variable> read_variables(const Environment& environment) {
  std::vector<Variable> variables;
  for (const std::string_view each : split(kSteeringVariables, ' ')) {
    const std::string name(each);
    if (const auto value = environment(name.c_str())) variables.push_back({name, *value});
  }
  // NCCL reads this file unasked.
  constexpr const char* kDefaultTopology = "/var/run/nvidia-topologyd/virtualTopology.xml";
  if (std::error_code ignored; !environment("NCCL_TOPO_FILE") && std::filesystem::exists(kDefaultTopology, ignored))
    variables.push_back({"NCCL_TOPO_FILE", kDefaultTopology});
  return variables;
}

std::string Node::variable(std::string_view name) const {
  for (const Variable& each : variables) {
    if (each.name == name) return each.value;
  }
  return {};
}

bool Node::has_gpus() const {
  return (host.machine.cards && !host.machine.cards->empty()) ||
         has(host.machine.gpus, topology::GpuState::kPresent, &topology::MachineGpu::state);
}

std::vector<topology::net::RdmaPort> Node::ports_for_nccl() const {
  const plan::NameFilter filter(variable("NCCL_IB_HCA"));
  return filtered(host.machine.network.rdma_ports, [&](const auto& port) {
    return port.active() && port.manages_nvswitch != true && filter.allows(port.device, port.port);
  });
}

std::string Node::interface_to_master() const {
  for (const topology::net::NetworkInterface& interface : host.machine.network.interfaces) {
    if (has(interface.addresses, host.addressing.source_ip, &topology::net::InterfaceAddress::ip))
      return interface.name;
  }
  return {};
}

std::vector<Node> group_by_host(const std::vector<RankView>& ranks) {
  std::vector<Node> nodes;
  for (const RankView& facts : ranks) {
    auto node = std::ranges::find_if(nodes, [&](const Node& n) { return n.host.name == facts.host.name; });
    if (node == nodes.end()) node = nodes.insert(node, {facts.host, facts.variables});
    node->ranks.push_back(facts.rank);

    const std::vector<int>& own = facts.host.limits.allowed_cpus;
    std::vector<int>& all = node->host.limits.allowed_cpus;
    std::vector<int> merged;
    std::set_union(all.begin(), all.end(), own.begin(), own.end(), std::back_inserter(merged));
    all = std::move(merged);
  }
  return nodes;
}

int node_of(const std::vector<Node>& nodes, int rank) {
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (std::binary_search(nodes[i].ranks.begin(), nodes[i].ranks.end(), rank)) return static_cast<int>(i);
  }
  return -1;
}

double usable_cpus(const topology::system::Limits& limits) {
  const auto allowed = static_cast<double>(limits.allowed_cpus.size());
  return std::min(allowed, limits.cpu_quota.value_or(allowed));
}

int thread_share(const std::vector<RankView>& ranks, const RankView& own) {
  const topology::system::Limits& limits = own.host.limits;
  const std::vector<int>& cpus = limits.allowed_cpus;
  int on_host = 1;
  int on_own_cpus = 1;
  for (const RankView& other : ranks) {
    if (other.rank == own.rank || other.host.name != own.host.name) continue;
    const std::vector<int>& theirs = other.host.limits.allowed_cpus;
    ++on_host;
    if (std::find_first_of(cpus.begin(), cpus.end(), theirs.begin(), theirs.end()) != cpus.end()) ++on_own_cpus;
  }
  int threads = static_cast<int>(cpus.size()) / on_own_cpus;
  if (limits.cpu_quota) threads = std::min(threads, static_cast<int>(*limits.cpu_quota / on_host));
  return std::max(threads, 1);
}

}  // namespace rw::tool
