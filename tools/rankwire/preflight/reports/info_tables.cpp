#include "rankwire/preflight/reports/info_tables.hpp"

#include <map>
#include <numeric>
#include <set>

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/topo/report.hpp"
#include "topology/machine.hpp"

namespace rw::tool::preflight::reports {
namespace {

using topology::GpuState, topology::MachineGpu, topology::gpus::PcieLink;
using Row = Table::Row;
using Rows = std::vector<Row>;

constexpr const char* kUnknown = "unknown";

std::string show(const std::string& text) { return text.empty() ? kUnknown : text; }
std::string show(const std::optional<std::uint64_t>& number) {
  return !number ? kUnknown : *number == topology::system::kUnlimited ? "unlimited" : std::to_string(*number);
}
std::string show_amount(const std::optional<std::uint64_t>& bytes) { return bytes ? show_bytes(*bytes) : kUnknown; }
std::string show_rate(std::optional<double> rate) { return rate ? fmt::format("{:.4g}", *rate) : kUnknown; }
std::string yes_or_no(bool truth) { return truth ? "yes" : "no"; }

/// Primus's "gb" is GiB.
std::string show_gib(const std::optional<std::uint64_t>& bytes) {
  return bytes ? fmt::format("{:.1f}", static_cast<double>(*bytes) / 1024 / kMebibyte) : kUnknown;
}

std::string setting(const InfoHost& host, const char* name) {
  const std::string value = host.node.variable(name);
  return value.empty() ? "unset" : value;
}

std::string ranks_on(const InfoHost& host) {
  return host.is_brief ? count_of(host.node.ranks.size(), "rank") : show_ranges(host.node.ranks);
}

/// The host's checks in one section that ended so.
std::vector<std::string> checks_that(const InfoHost& host, Section section, Outcome outcome) {
  std::vector<std::string> names;
  for (const Check* check : host.checks) {
    if (check->section == section && check->outcome == outcome) names.push_back(check->name);
  }
  return names;
}

std::string status_in(const InfoHost& host, Section section) {
  if (!checks_that(host, section, Outcome::kFailed).empty()) return status_name(Level::kFail);
  return status_name(checks_that(host, section, Outcome::kWarned).empty() ? Level::kInfo : Level::kWarn);
}

/// The worst outcome of some rules.
Outcome outcome_of(const InfoHost& host, Section section, std::initializer_list<std::string_view> rules) {
  for (const Outcome outcome : {Outcome::kFailed, Outcome::kWarned, Outcome::kUnknown, Outcome::kPassed}) {
    const std::vector<std::string> names = checks_that(host, section, outcome);
    if (std::ranges::find_first_of(names, rules) != names.end()) return outcome;
  }
  return Outcome::kSkipped;
}

/// The different values that the GPUs have.
std::string over_gpus(const InfoHost& host, auto value_of) {
  std::set<std::string> values;
  for (const MachineGpu& gpu : host.machine.gpus) {
    if (gpu.state == GpuState::kPresent) values.insert(value_of(gpu));
  }
  return show(listed(values));
}

PcieLink link_of(const MachineGpu& gpu) { return gpu.health ? gpu.health->link : PcieLink(); }

Rows system_rows(const InfoHost& each) {
  const topology::HostFacts& host = each.node.host;
  return {{show(host.kernel), yes_or_no(host.in_container), yes_or_no(!each.node.variable("SLURM_JOB_ID").empty()),
           yes_or_no(host.in_virtual_machine), show(host.os), ranks_on(each)}};
}

Rows cpu_rows(const InfoHost& host) {
  if (!host.node.host.cpu) return {Row(6, kUnknown)};
  const topology::system::CpuFacts& cpu = *host.node.host.cpu;
  const auto ratio = [](auto number, int of) { return number > 0 && of > 0 ? std::to_string(number / of) : kUnknown; };
  return {{show(cpu.model), ratio(cpu.sockets, 1), ratio(cpu.cores, cpu.sockets), ratio(cpu.threads, cpu.cores),
           ratio(cpu.threads, 1), ratio(cpu.numa_nodes.size(), 1)}};
}

Rows numa_rows(const InfoHost& host) {
  Rows rows;
  for (const topology::system::NumaNode& numa : host.machine.numa_nodes) {
    rows.push_back({std::to_string(numa.id), numa.cpus, show_bytes(numa.memory_bytes)});
  }
  return rows;
}

Rows memory_rows(const InfoHost& host) {
  const topology::MemoryFacts& memory = host.node.host.memory;
  return {{show_gib(memory.total_bytes), show_gib(memory.available_bytes), show_gib(memory.free_bytes),
           show_gib(memory.cached_bytes), show_gib(memory.swap_bytes)}};
}

Rows link_rows(const InfoHost& host) {
  std::optional<double> total = 0;
  const auto rate_of = [](const MachineGpu& gpu) {
    return topology::pcie_rate_gbs(link_of(gpu).generation.value_or(0), link_of(gpu).width.value_or(0));
  };
  int links = 0;
  for (const MachineGpu& gpu : host.machine.gpus) {
    if (gpu.state != GpuState::kPresent || gpu.shares_host_memory == true) continue;
    ++links;
    total = total && rate_of(gpu) ? std::optional(*total + *rate_of(gpu)) : std::nullopt;
  }
  if (links == 0) return {};
  const auto of_best = [&](const char* unit, auto now, auto best) {
    return over_gpus(host, [&](const MachineGpu& gpu) {
      const PcieLink link = link_of(gpu);
      return link.*now && link.*best ? fmt::format("{0}{1} of {0}{2}", unit, *(link.*now), *(link.*best)) : kUnknown;
    });
  };
  return {{std::to_string(links), of_best("Gen", &PcieLink::generation, &PcieLink::max_generation),
           of_best("x", &PcieLink::width, &PcieLink::max_width),
           over_gpus(host, [&](const MachineGpu& gpu) { return show_rate(rate_of(gpu)); }), show_rate(total)}};
}

Rows limit_rows(const InfoHost& host) {
  const topology::system::Limits& limits = host.node.host.limits;
  return {{show(show_ranges(limits.allowed_cpus)), limits.cpu_quota ? fmt::format("{:g}", *limits.cpu_quota) : "none",
           show_bytes(limits.memory_bytes), show_amount(limits.locked_bytes), show(limits.open_files),
           show_amount(limits.shm_free_bytes)}};
}

Rows device_rows(const InfoHost& host) {
  if (host.machine.gpus.empty()) return {};
  std::optional<std::uint64_t> least_free;
  for (const int index : checks::gpus_of_job(host.machine, host.visible)) {
    const std::optional<topology::gpus::GpuHealth>& health = host.machine.gpus[index].health;
    if (health && health->free_bytes)
      least_free = std::min(*health->free_bytes, least_free.value_or(topology::system::kUnlimited));
  }
  const auto type_of = [](const MachineGpu& gpu) {
    return gpu.name + (gpu.architecture.empty() ? "" : "/" + gpu.architecture);
  };
  const Outcome use = outcome_of(host, Section::kGpu, {"gpu-used-memory", "gpu-processes"});
  const std::string& rocm = host.node.host.software.rocm;
  return {{ranks_on(host), status_in(host, Section::kGpu), over_gpus(host, type_of),
           std::to_string(host.machine.gpus.size()),
           over_gpus(host, [](const MachineGpu& gpu) { return show_gib(gpu.memory_bytes); }), show_gib(least_free),
           use == Outcome::kPassed || use == Outcome::kWarned ? yes_or_no(use == Outcome::kWarned) : kUnknown,
           show(host.machine.driver_version), rocm.empty() ? "none" : rocm}};
}

Rows topology_rows(const InfoHost& host) {
  const topology::Machine& machine = host.machine;
  if (machine.gpus.empty()) return {};
  std::map<std::optional<int>, int> per_node;
  for (const MachineGpu& gpu : machine.gpus) ++per_node[gpu.placement.numa_node];
  const bool is_uneven =
      std::ranges::any_of(per_node, [&](const auto& each) { return each.second != per_node.begin()->second; });
  const std::size_t joined = machine.nvlink_pairs().size() + machine.xgmi_pairs().size();
  return {{ranks_on(host), status_in(host, Section::kGpu),
           per_node.contains(std::nullopt) ? kUnknown : yes_or_no(is_uneven),
           fmt::format("{} of {} on {}", joined, count_of(topology::pairs_of(machine.every_gpu()).size(), "pair"),
                       machine.uses_rocm ? "XGMI" : "NVLink"),
           yes_or_no(!host.node.variable("NCCL_IB_HCA").empty()),
           listed(checks_that(host, Section::kGpu, Outcome::kWarned))}};
}

/// At the largest size, from the GEMM test of the same run.
Rows sanity_rows(const InfoHost& host) {
  std::vector<const Measurement*> largest;
  Level level = Level::kInfo;
  for (const TestRun& run : host.diagnosis.tests) {
    for (const Measurement& each : run.measurements) {
      if (!each.tflops || each.samples.empty() || !has(host.node.ranks, each.samples[0].rank)) continue;
      if (each.is_slow()) level = std::max(level, host.diagnosis.strict ? Level::kFail : Level::kWarn);
      if (each.wrong > 0) level = Level::kFail;
      if (!largest.empty() && each.size > largest[0]->size) largest.clear();
      if (largest.empty() || each.size == largest[0]->size) largest.push_back(&each);
    }
  }
  if (largest.empty()) return {};
  const auto spread = [&](auto figure_of) {
    const std::vector<double> figures = mapped(largest, figure_of);
    const auto [least, most] = std::ranges::minmax(figures);
    return fmt::format("{:.4g}/{:.4g}/{:.4g}", least, most,
                       std::reduce(figures.begin(), figures.end()) / figures.size());
  };
  return {{std::to_string(largest.size()), status_name(level),
           spread([](const Measurement* each) { return *each->tflops; }),
           spread([](const Measurement* each) { return each->time_us / 1e3; }), std::to_string(largest[0]->bytes),
           host.diagnosis.on_gpus ? "GPU" : "CPU"}};
}

Rows gpu_rows(const InfoHost& host) {
  Rows rows;
  for (const Row& row : topo::gpu_table(host.machine, host.visible).rows) {
    if (!host.is_brief || !row.front().empty()) rows.push_back(row);
    if (host.is_brief && !rows.empty()) rows.back().back() = "in the JSON";
  }
  return rows;
}

Rows network_rows(const InfoHost& host) {
  const auto any = [&](Outcome outcome) { return yes_or_no(!checks_that(host, Section::kNetwork, outcome).empty()); };
  const bool has_other_nodes = std::ssize(host.node.ranks) < host.diagnosis.world_size;
  return {{ranks_on(host), status_in(host, Section::kNetwork), yes_or_no(host.diagnosis.world_size > 1),
           has_other_nodes ? "multi-node" : "single-node", any(Outcome::kFailed), any(Outcome::kWarned)}};
}

Rows launch_rows(const InfoHost& host) {
  return {{setting(host, "WORLD_SIZE"), setting(host, "SLURM_NTASKS"), setting(host, "OMPI_COMM_WORLD_SIZE"),
           setting(host, "MASTER_ADDR"), setting(host, "MASTER_PORT"),
           host.is_brief ? "in the JSON" : setting(host, "RANK"), setting(host, "LOCAL_RANK")}};
}

Rows path_rows(const InfoHost& host) {
  return {{setting(host, "NCCL_SOCKET_IFNAME"), setting(host, "GLOO_SOCKET_IFNAME"),
           name_of(outcome_of(host, Section::kNetwork, {"socket-interface", "gloo-interface"})),
           show(host.node.interface_to_master()),
           host.is_brief ? "left out" : show(host.node.host.addressing.source_ip)}};
}

Rows rdma_rows(const InfoHost& host) {
  std::set<std::string> devices;
  for (const topology::net::RdmaPort& port : host.node.host.machine.network.rdma_ports) devices.insert(port.device);
  const bool is_disabled = host.node.variable("NCCL_IB_DISABLE") == "1";
  return {{yes_or_no(!host.node.variable("NCCL_IB_HCA").empty()), yes_or_no(!devices.empty()),
           is_disabled       ? "disabled"
           : devices.empty() ? "absent"
                             : "enabled",
           setting(host, "NCCL_IB_DISABLE"), listed(devices)}};
}

Rows nccl_rows(const InfoHost& host) {
  const topology::system::Software& software = host.node.host.software;
  const std::string& version = host.machine.uses_rocm ? software.rccl : software.nccl;
  return {{setting(host, "NCCL_IB_HCA"), setting(host, "NCCL_NET_GDR_LEVEL"), setting(host, "NCCL_DEBUG"),
           setting(host, "NCCL_IB_GID_INDEX"), version.empty() ? "none" : version}};
}

Rows group_rows(const InfoHost& host) {
  const Diagnosis& diagnosis = host.diagnosis;
  std::set<std::string> transports;
  for (const LinkUse& use : diagnosis.links) transports.insert(use.transport);
  return {{transports.empty() ? "rankwire" : "rankwire over " + listed(transports),
           diagnosis.start_failure ? "no"
           : diagnosis.plan        ? "yes"
                                   : "not yet",
           diagnosis.start_failure ? diagnosis.start_failure->error : ""}};
}

Rows interface_rows(const InfoHost& host) {
  Rows rows;
  for (const topology::net::NetworkInterface& interface : host.node.host.machine.network.interfaces) {
    std::vector<std::string> addresses;
    for (const topology::net::InterfaceAddress& address : interface.addresses) {
      const std::string text =
          host.is_brief ? topology::net::ipv4_subnet(address) : fmt::format("{}/{}", address.ip, address.prefix_length);
      if (!text.empty()) addresses.push_back(text);
    }
    if (host.is_brief && addresses.empty() && interface.driver.empty()) continue;  // A veth for each container.
    rows.push_back({interface.name, show(interface.state), interface.driver.empty() ? "none" : interface.driver,
                    interface.speed_mbps ? show_rate(*interface.speed_mbps / 1e3) : kUnknown, show(interface.mtu),
                    listed(addresses)});
  }
  return rows;
}

Rows port_rows(const InfoHost& host) {
  Rows rows;
  for (const topology::net::RdmaPort& port : host.node.host.machine.network.rdma_ports) {
    rows.push_back({topology::net::name_of(port), show(port.state), show(port.link_layer), show_rate(port.rate_gbps),
                    show(port.firmware), port.interface});
  }
  return rows;
}

Rows variable_rows(const InfoHost& host) {
  Rows rows;
  for (const auto& [name, value] : host.node.variables) {
    const bool is_shown_above = !name.starts_with("RANKWIRE_") && !name.ends_with("_DEVICES") &&
                                !name.starts_with("OMPI_MCA_") && name != "NCCL_TOPO_FILE";
    if (!is_shown_above) rows.push_back({name, value});
  }
  return rows;
}

constexpr Section kHost = Section::kHost;
constexpr Section kGpu = Section::kGpu;
constexpr Section kNetwork = Section::kNetwork;

constexpr InfoTable kTables[] = {
    {kHost, "Host System", "kernel is_container is_slurm is_virtual os ranks", system_rows},
    {kHost, "CPU", "model sockets cores/socket threads/core logical_cores numa_nodes", cpu_rows},
    {kHost, "Memory", "total_gb available_gb free_gb cached_gb swap_total_gb", memory_rows},
    {kHost, "PCIe Link Status", "gpu_links idle_speed idle_width nominal_gbs_each nominal_gbs_total", link_rows},
    {kHost, "NUMA", "node cpus memory", numa_rows},
    {kHost, "Limits Inside the Job", "allowed_cpus cpu_quota memory_limit locked_memory open_files dev_shm_free",
     limit_rows},
    {kGpu, "GPU Devices",
     "ranks status gpu_type/arch gpu_count total_gb min_free_gb occupied driver_version rocm_version", device_rows},
    {kGpu, "GPU Topology & Configuration", "ranks status numa_imbalance topo_pcie_hint NCCL_IB_HCA_set warn_summary",
     topology_rows},
    {kGpu, "GPU Performance Sanity", "num_ranks status tflops(min/max/avg) ms(min/max/avg) alloc_bytes device",
     sanity_rows, "Not measured: the info report gives the GPUs no work. The gemm test and rankwire smoke do."},
    {kGpu, "Each GPU", "gpu number_in_job name memory bus_id uuid", gpu_rows},
    {kNetwork, "Network Status", "ranks status is_distributed network_mode has_fail has_warn", network_rows},
    {kNetwork, "Distributed Environment",
     "WORLD_SIZE SLURM_NTASKS OMPI_COMM_WORLD_SIZE MASTER_ADDR MASTER_PORT RANK LOCAL_RANK", launch_rows},
    {kNetwork, "Network Path", "NCCL_SOCKET_IFNAME GLOO_SOCKET_IFNAME ifname_check route_dev route_src_ip", path_rows},
    {kNetwork, "InfiniBand / RDMA", "expected_ib has_ib ib_status NCCL_IB_DISABLE ib_devices", rdma_rows},
    {kNetwork, "RCCL / NCCL Configuration",
     "NCCL_IB_HCA NCCL_NET_GDR_LEVEL NCCL_DEBUG NCCL_IB_GID_INDEX system_version", nccl_rows},
    {kNetwork, "Runtime Process Group", "pg_backend pg_init_ok pg_error", group_rows},
    {kNetwork, "Interfaces", "interface state driver nominal_gbps mtu addresses", interface_rows},
    {kNetwork, "RDMA Ports", "port state link_layer nominal_gbps firmware interface", port_rows},
    {kNetwork, "Other Settings", "variable value", variable_rows, "None is set."},
};

}  // namespace

std::span<const InfoTable> info_tables() { return kTables; }

}  // namespace rw::tool::preflight::reports
