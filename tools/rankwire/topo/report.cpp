#include "rankwire/topo/report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"
#include "topology/machine.hpp"
#include "util/text.hpp"
#include "util/tribool.hpp"

namespace rw::tool::topo {
namespace {

using namespace report;

constexpr const char* kUnknownCell = "?";

std::string cell(const std::string& text) { return text.empty() ? kUnknownCell : text; }
std::string cell(std::optional<int> number) { return number ? std::to_string(*number) : kUnknownCell; }
std::string cell(std::optional<double> figure) { return figure ? fmt::format("{:.1f}", *figure) : kUnknownCell; }
std::string cell(std::optional<bool> truth) { return !truth ? "unknown" : *truth ? "yes" : "no"; }

std::string label_of(const Machine& machine, int device) {
  const int first_nic = machine.nic_device(0);
  return device < first_nic ? fmt::format("GPU{}", device) : fmt::format("NIC{}", device - first_nic);
}

/// A GPU's numbers in CUDA: none if it is hidden, and several if several of its MIG instances are named.
std::string show_ordinals(const topology::VisibleGpus& visible, int gpu) {
  if (!visible.gpus) return kUnknownCell;
  std::vector<int> ordinals;
  for (int ordinal = 0; ordinal < std::ssize(*visible.gpus); ++ordinal) {
    if ((*visible.gpus)[ordinal] == gpu) ordinals.push_back(ordinal);
  }
  return ordinals.empty() ? "hidden" : visible.order_known ? show_ranges(ordinals) : kUnknownCell;
}

std::string show_name(const MachineGpu& gpu) {
  return gpu.state == GpuState::kLost ? "(lost)" : gpu.state == GpuState::kWithheld ? "(withheld)" : cell(gpu.name);
}

std::string show_memory(const MachineGpu& gpu) {
  return (gpu.memory_bytes ? show_bytes(*gpu.memory_bytes) : kUnknownCell) +
         (gpu.shares_host_memory == true ? ", shared with the host" : "");
}

std::string show_path(const Machine& machine, int a, int b) {
  if (a == b) return "X";
  const DevicePath path = machine.path(a, b);
  if (path.nvlink == true) return path.nvlink_lanes ? fmt::format("NV{}", *path.nvlink_lanes) : "NV";
  if (path.xgmi == true) return "XGMI";
  if (!path.pcie) return kUnknownCell;
  const bool may_have_nvlink = !path.nvlink && std::max(a, b) < machine.nic_device(0);
  return std::string(topology::system::name_of(*path.pcie)) + (may_have_nvlink ? kUnknownCell : "");
}

/// Explains only the words that the matrix uses.
Bullets legend_of(const Table& matrix) {
  constexpr std::array<std::pair<const char*, const char*>, 8> kMeanings = {{
      {"NV", "NVn: NVLink, n lanes wide"},
      {"XGMI", "XGMI: AMD's Infinity Fabric"},
      {"PIX", "PIX: PCIe, through at most one switch"},
      {"PXB", "PXB: PCIe, through several switches"},
      {"PHB", "PHB: PCIe, through a host bridge"},
      {"NODE", "NODE: PCIe, between host bridges of one NUMA node"},
      {"SYS", "SYS: PCIe, between NUMA nodes"},
      {kUnknownCell, "?: unknown; after a PCIe path, whether there is NVLink as well"},
  }};
  std::string cells;
  for (const Table::Row& row : matrix.rows) cells += fmt::format("{} ", fmt::join(row, " "));
  Bullets legend;
  for (const auto& [word, meaning] : kMeanings) {
    if (cells.find(word) != std::string::npos) legend.items.emplace_back(meaning);
  }
  return legend;
}

std::string driver_line(const Machine& machine) {
  const char* const vendor = machine.uses_rocm ? "AMD" : "NVIDIA";
  switch (machine.driver) {
    case DriverState::kAnswered: return fmt::format("{} driver {}", vendor, machine.driver_version);
    case DriverState::kUnavailable: return "No NVIDIA driver: " + machine.driver_problem;
    case DriverState::kHung: return fmt::format("The {} driver hangs: {}", vendor, machine.driver_problem);
    default: return "NVIDIA driver unknown";
  }
}

Table nic_table(const Machine& machine) {
  Table table = {{"NIC", "name", "interface", "kind", "state", "nominal Gb/s", "bus id"}};
  for (const MachineNic& nic : machine.nics) {
    table.rows.push_back({fmt::format("NIC{}", table.rows.size()), cell(nic.name), cell(nic.interface), cell(nic.kind),
                          !nic.up ? kUnknownCell : (*nic.up ? "up" : "down"),
                          nic.rate_gbps ? fmt::format("{:g}", *nic.rate_gbps) : kUnknownCell, cell(nic.bus_id)});
  }
  return table;
}

Table numa_table(const Machine& machine) {
  Table table = {{"node", "CPUs", "memory"}};
  for (const topology::system::NumaNode& node : machine.numa_nodes) {
    table.rows.push_back(
        {std::to_string(node.id), node.cpus.empty() ? "none" : node.cpus, show_bytes(node.memory_bytes)});
  }
  return table;
}

Table placement_table(const Machine& machine) {
  Table table = {{"device", "NUMA node", "nearest CPUs", "nearest NICs"}};
  const auto add = [&](const topology::Placement& placement, const std::string& nics) {
    table.rows.push_back({label_of(machine, static_cast<int>(table.rows.size())), cell(placement.numa_node),
                          cell(placement.cpus), nics});
  };
  const bool any_nic = (machine.nics.empty() && machine.driver == DriverState::kNotAsked) ||
                       std::ranges::any_of(machine.nics, [](const MachineNic& nic) { return nic.up != false; });
  for (const int gpu : machine.every_gpu()) {
    std::vector<std::string> names;
    for (const int nic : machine.nearest_nics(gpu)) names.push_back(machine.nics[nic].name);
    add(machine.gpus[gpu].placement, any_nic ? cell(fmt::format("{}", fmt::join(names, ", "))) : "none");
  }
  for (const MachineNic& nic : machine.nics) add(nic.placement, "");
  return table;
}

std::string name_island(const std::vector<int>& island, std::optional<bool> full) {
  return fmt::format("Island of {}: {}", checks::name_gpus(island),
                     !full   ? "not every pair is known to be linked"
                     : *full ? "every pair is linked"
                             : "not every pair is linked");
}

Bullets nvlink_summary(const Topo& topo) {
  const Machine& machine = topo.machine;
  Bullets lines;
  for (const std::vector<int>& island : machine.nvlink_islands()) {
    const bool switched = std::ranges::all_of(island, [&](int gpu) { return machine.gpus[gpu].switch_lanes > 0; });
    lines.items.push_back(name_island(island, machine.full_nvlink(island)) + (switched ? ", through NVSwitch" : ""));
  }
  if (lines.items.empty()) lines.items.emplace_back("No two GPUs are known to be linked");
  lines.items.push_back("Fully NVLinked, whole machine: " + cell(machine.full_nvlink()));
  if (topo.variables.visible_devices) {
    const auto& job = topo.visible.gpus;
    lines.items.push_back(fmt::format("Fully NVLinked, visible GPUs{}: {}",
                                      job && !job->empty() ? fmt::format(" {}", fmt::join(*job, ",")) : "",
                                      cell(job ? machine.full_nvlink(*job) : std::nullopt)));
  }
  return lines;
}

Bullets xgmi_summary(const Machine& machine) {
  const std::vector<GpuPair> pairs = topology::pairs_of(machine.every_gpu());
  const auto xgmi = [&](GpuPair pair) { return is_linked(machine, pair); };
  const bool has_unknown = std::ranges::count(pairs, std::optional<bool>(), xgmi) > 0;
  Bullets lines = {{fmt::format("It {} {} of {} of GPUs.", has_unknown ? "is known to join" : "joins",
                                machine.xgmi_pairs().size(), count_of(pairs.size(), "pair"))}};
  for (const std::vector<int>& island : machine.islands(&DevicePath::xgmi)) {
    std::optional<bool> full = true;
    for (const GpuPair& pair : topology::pairs_of(island)) full = logical_and(full, xgmi(pair));
    lines.items.push_back(name_island(island, full));
  }
  return lines;
}

/// Pairs with the same figures share rows, so that eight GPUs on a switch take two lines and not 28.
Table pair_table(const Machine& machine) {
  constexpr std::size_t kPairsInRow = 14;
  std::vector<std::pair<Table::Row, std::vector<std::string>>> groups;
  std::vector<GpuPair> by_transport = topology::pairs_of(machine.every_gpu());
  std::ranges::stable_sort(by_transport, {}, [&](GpuPair pair) {
    return topology::nominal_pair(machine, pair.first, pair.second).transport;
  });
  for (const auto& [a, b] : by_transport) {
    const topology::NominalPair nominal = topology::nominal_pair(machine, a, b);
    const Table::Row figures = {topology::name_of(nominal.transport), show_path(machine, a, b),
                                cell(nominal.bandwidth_gbs), cell(nominal.latency_us)};
    auto group = std::ranges::find_if(groups, [&](const auto& each) { return each.first == figures; });
    if (group == groups.end()) group = groups.insert(group, {figures, {}});
    group->second.push_back(fmt::format("{}-{}", a, b));
  }
  Table table = {{"transport", "path", "nominal GB/s", "nominal us", "pairs of GPUs"}};
  for (const auto& [figures, pairs] : groups) {
    for (std::size_t first = 0; first < pairs.size(); first += kPairsInRow) {
      const auto some = std::span(pairs).subspan(first, std::min(kPairsInRow, pairs.size() - first));
      table.rows.push_back(first == 0 ? figures : Table::Row(figures.size()));
      table.rows.back().push_back(fmt::format("{}", fmt::join(some, " ")));
    }
  }
  return table;
}

Table probe_table(const TopoProbe& probe) {
  Table table = {{"from", "to", "outcome", "measured GB/s", "measured us", "detail"}};
  const auto measured = [](std::optional<double> figure) { return figure ? cell(figure) : "-"; };
  for (const ProbedPair& pair : probe.pairs) {
    table.rows.push_back({fmt::format("GPU{}", pair.from), fmt::format("GPU{}", pair.to), name_of(pair.outcome),
                          measured(pair.bandwidth_gbs), measured(pair.latency_us), pair.detail});
  }
  return table;
}

void add_section(Document& document, const char* title, Table table, const char* if_empty = "None found.") {
  document.emplace_back(Heading{2, title});
  if (table.rows.empty()) {
    document.emplace_back(Paragraph{if_empty});
  } else {
    document.emplace_back(std::move(table));
  }
}

/// A paste tells only some of the facts. Leaves out the columns, and then the rows, that have only a label.
Table known_part(const Topo& topo, Table table) {
  if (topo.machine.driver != DriverState::kNotAsked) return table;
  const auto is_blank = [](const std::string& cell) { return cell.empty() || cell == kUnknownCell; };
  for (std::size_t column = table.columns.size() - 1; column > 0; --column) {
    if (!std::ranges::all_of(table.rows, [&](const Table::Row& row) { return is_blank(row[column]); })) continue;
    table.columns.erase(table.columns.begin() + column);
    for (Table::Row& row : table.rows) row.erase(row.begin() + column);
  }
  std::erase_if(table.rows, [&](const Table::Row& row) { return std::all_of(row.begin() + 1, row.end(), is_blank); });
  return table;
}

void add_origin(Document& document, const Topo& topo) {
  const Machine& machine = topo.machine;
  document.emplace_back(Heading{1, machine.host.empty() ? "Topology" : "Topology of " + machine.host});
  if (topo.is_from_files()) {
    document.emplace_back(
        Paragraph{fmt::format("The input lists {} and {}. It was read as {}.", count_of(machine.gpus.size(), "GPU"),
                              count_of(machine.nics.size(), "NIC"), listed(topo.origin.formats))});
  }
  if (machine.driver != DriverState::kNotAsked) document.emplace_back(Paragraph{driver_line(machine)});
  for (const std::string& gap : topo.origin.gaps) document.emplace_back(Note{"the input is incomplete: " + gap});
  for (const std::string& note : topo.origin.notes) document.emplace_back(Note{note});
}

std::string sentence(const SetVerdict& verdict) {
  const char* const answer = !verdict.is_safe ? "unknown" : *verdict.is_safe ? "safe, as advertised" : "not safe";
  return fmt::format("Direct all-reduce on {}: {}: {}.", checks::name_gpus(verdict.gpus), answer, verdict.reason);
}

void add_verdict(Document& document, const Topo& topo, const SetVerdict& verdict) {
  Bullets lines = {{sentence(verdict)}};
  if (verdict.is_safe == false)
    lines.items.emplace_back("Do not force one. NCCL and RCCL route round what is missing.");
  if (verdict.gpus.size() > 1 && !topo.probe) {
    lines.items.push_back("Peer access is at most advertised, not verified. To verify it on the machine: " +
                          verifying_command(topo, verdict.gpus));
  }
  document.emplace_back(std::move(lines));
}

/// Whether a direct all-reduce is safe, and the set for --pick.
void add_answers(Document& document, const Topo& topo) {
  if (topo.all_reduce && (topo.asked_gpus || !topo.pick)) add_verdict(document, topo, *topo.all_reduce);
  if (!topo.pick) return;
  const SetVerdict& verdict = topo.pick->verdict;
  document.emplace_back(
      Heading{2, fmt::format("The best set of {}{}", verdict.gpus.size(),
                             topo.pick->is_exhaustive ? "" : " that was found (not all were tried)")});
  document.emplace_back(Paragraph{"CUDA_VISIBLE_DEVICES=" + select_gpus(topo, verdict.gpus)});
  add_verdict(document, topo, verdict);
  if (!topo.machine.uses_rocm) {
    document.emplace_back(Note{"where the GPUs' models differ, also set CUDA_DEVICE_ORDER=PCI_BUS_ID."});
  }
}

/// The entry to use for each RDMA port.
Table gid_table(const Topo& topo) {
  Table table = {{"port", "GID index", "address", "reason"}};
  for (const MachineNic& nic : topo.machine.nics) {
    const std::optional<topology::net::GidChoice> choice = gid_of(topo, nic);
    if (!choice) continue;
    const std::optional<topology::net::GidSlot>& slot = choice->slot;
    table.rows.push_back(
        {nic.name, slot ? std::to_string(slot->index) : "?", slot ? slot->address : "?", choice->reason});
  }
  return table;
}

void add_gpus(Document& document, const Topo& topo) {
  const Machine& machine = topo.machine;
  const Table table = known_part(topo, gpu_table(machine, topo.visible));
  if (table.rows.empty() && topo.is_from_files()) return;
  add_section(document, "GPUs", table, machine.lists_every_gpu ? "None found." : "They cannot be listed.");
  if (machine.gpus.empty()) return;
  const auto note = [&](const char* variable, const std::optional<std::string>& value) {
    if (value) document.emplace_back(Note{fmt::format("{} is '{}'", variable, *value)});
  };
  note("CUDA_VISIBLE_DEVICES", topo.variables.visible_devices);
  if (machine.uses_rocm) {
    note("ROCR_VISIBLE_DEVICES", topo.variables.rocr_visible_devices);
    note("HIP_VISIBLE_DEVICES", topo.variables.hip_visible_devices);
  }
  if (!topo.visible.doubt.empty()) document.emplace_back(Note{"CUDA's numbers are unknown: " + topo.visible.doubt});
}

void add_pairs(Document& document, const Topo& topo) {
  const Machine& machine = topo.machine;
  document.emplace_back(Heading{2, link_name(machine)});
  document.emplace_back(machine.uses_rocm ? xgmi_summary(machine) : nvlink_summary(topo));
  add_section(document, "Transports", known_part(topo, pair_table(machine)));
  document.emplace_back(Note{fmt::format(
      "nominal figures are for one direction, and are not measured.{}",
      topo.probe || machine.uses_rocm ? "" : " Peer access is advertised; rankwire topo --probe tests it.")});
}

void add_findings(Document& document, const std::vector<Finding>& findings) {
  document.emplace_back(Heading{2, "Findings"});
  if (findings.empty()) document.emplace_back(Paragraph{"None."});
  for (const Finding& finding : findings) {
    document.emplace_back(Table{{fmt::format("{} [{}]", name_of(finding.level), finding.code), finding.message},
                                {{"remedy", finding.remedy}}});
  }
}

}  // namespace

Table gpu_table(const Machine& machine, const topology::VisibleGpus& visible) {
  Table table = {{"GPU", machine.runtime(), "name", "memory", "bus id", "UUID"}};
  for (const int index : machine.every_gpu()) {
    const MachineGpu& gpu = machine.gpus[index];
    table.rows.push_back({label_of(machine, index), show_ordinals(visible, index), show_name(gpu), show_memory(gpu),
                          cell(gpu.bus_id), cell(gpu.uuid)});
    for (const topology::gpus::MigInstance& instance : gpu.mig_instances) {
      table.rows.push_back({"", "", cell(instance.name), "", "", instance.uuid});
    }
  }
  return table;
}

Table path_matrix(const Machine& machine) {
  const int devices = static_cast<int>(machine.gpus.size() + machine.nics.size());
  Table table = {{""}};
  for (int a = 0; a < devices; ++a) {
    table.columns.push_back(label_of(machine, a));
    Table::Row& row = table.rows.emplace_back(1, label_of(machine, a));
    for (int b = 0; b < devices; ++b) row.push_back(show_path(machine, a, b));
  }
  return table;
}

Document topo_report(const Topo& topo) {
  const Machine& machine = topo.machine;
  Document document;
  add_origin(document, topo);
  add_answers(document, topo);
  add_gpus(document, topo);
  // That a file lists none does not mean that the machine has none.
  if (!machine.nics.empty() || !topo.is_from_files())
    add_section(document, "NICs", known_part(topo, nic_table(machine)));
  if (!topo.gid_tables.empty()) add_section(document, "GIDs", gid_table(topo));
  const bool has_paths = !machine.gpus.empty() || !topo.is_from_files();
  if (const Table matrix = path_matrix(machine); matrix.rows.size() > 1 && has_paths) {
    add_section(document, "Paths", matrix);
    document.emplace_back(legend_of(matrix));
  }
  const Table placement = known_part(topo, placement_table(machine));
  if (!machine.numa_nodes.empty() || !topo.is_from_files()) {
    add_section(document, "NUMA placement", numa_table(machine), "The nodes cannot be listed.");
  } else if (!placement.rows.empty()) {
    document.emplace_back(Heading{2, "NUMA placement"});
  }
  if (!placement.rows.empty()) document.emplace_back(placement);
  if (machine.gpus.size() > 1) add_pairs(document, topo);
  if (topo.probe)
    add_section(document, "Pair test, by copy and by kernel store", probe_table(*topo.probe), "No pair was tested.");
  add_findings(document, topo.findings);
  return document;
}

Document diff_report(const std::string& first, const std::string& second,
                     const std::vector<snapshot::Difference>& differences) {
  if (differences.empty()) return {Paragraph{fmt::format("No differences between {} and {}.", first, second)}};
  const auto show = [](const std::string& value) { return value.empty() ? "unknown" : value; };
  Table table = {{"of", "fact", first, second}};
  for (const snapshot::Difference& each : differences)
    table.rows.push_back({each.subject, each.fact, show(each.first), show(each.second)});
  return {Heading{1, count_of(differences.size(), "difference")}, std::move(table)};
}

}  // namespace rw::tool::topo
