#include "rankwire/topo/json.hpp"

#include <array>

#include "rankwire/topo/answers.hpp"
#include "rankwire/topo/report.hpp"
#include "topology/islands.hpp"
#include "topology/pair_transport.hpp"

namespace rw::tool::topo {
namespace {

report::Json text_or_null(const std::string& text) { return text.empty() ? report::Json() : report::Json(text); }
report::Json pcie_json(const topology::DevicePath& path) {
  return path.pcie ? report::Json(topology::system::name_of(*path.pcie)) : report::Json();
}

report::Json driver_json(const topology::Machine& machine) {
  constexpr std::array kStates = {"unknown", "ok", "unavailable", "hung"};
  return {{"name", machine.uses_rocm ? "amdgpu" : "nvidia"},
          {"state", kStates.at(static_cast<int>(machine.driver))},
          {"version", text_or_null(machine.driver_version)},
          {"problem", text_or_null(machine.driver_problem)}};
}

report::Json numa_json(const topology::system::NumaNode& node) {
  return {{"id", node.id}, {"cpus", node.cpus}, {"memory_bytes", node.memory_bytes}};
}

report::Json instance_json(const topology::gpus::MigInstance& instance) {
  return {{"uuid", instance.uuid},
          {"name", text_or_null(instance.name)},
          {"gpu_instance", report::or_null(instance.gpu_instance)},
          {"compute_instance", report::or_null(instance.compute_instance)}};
}

report::Json gpu_json(const topology::Machine& machine, int index) {
  constexpr std::array kStates = {"present", "withheld", "lost"};
  const topology::MachineGpu& gpu = machine.gpus[index];
  report::Json nic_paths = report::Json::array();
  for (int nic = 0; nic < std::ssize(machine.nics); ++nic) {
    nic_paths.push_back(pcie_json(machine.path(index, machine.nic_device(nic))));
  }
  return {{"index", index},
          {"state", kStates.at(static_cast<int>(gpu.state))},
          {"vendor", text_or_null(gpu.vendor)},
          {"name", text_or_null(gpu.name)},
          {"architecture", text_or_null(gpu.architecture)},
          {"uuid", text_or_null(gpu.uuid)},
          {"bus_id", text_or_null(gpu.bus_id)},
          {"memory_bytes", report::or_null(gpu.memory_bytes)},
          {"shares_host_memory", report::or_null(gpu.shares_host_memory)},
          {"mig", report::or_null(gpu.mig)},
          {"mig_instances", report::each(gpu.mig_instances, instance_json)},
          {"nvswitch_lanes", report::or_null(gpu.switch_lanes)},
          {"numa_node", report::or_null(gpu.placement.numa_node)},
          {"cpus", text_or_null(gpu.placement.cpus)},
          {"nic_paths", nic_paths},
          {"nearest_nics", machine.nearest_nics(index)}};
}

report::Json nic_json(const topology::MachineNic& nic) {
  return {{"name", text_or_null(nic.name)},
          {"interface", text_or_null(nic.interface)},
          {"kind", text_or_null(nic.kind)},
          {"up", report::or_null(nic.up)},
          {"nominal_gbps", report::or_null(nic.rate_gbps)},
          {"bus_id", text_or_null(nic.bus_id)},
          {"numa_node", report::or_null(nic.placement.numa_node)},
          {"cpus", text_or_null(nic.placement.cpus)}};
}

report::Json pair_json(const topology::Machine& machine, topology::GpuPair pair) {
  const topology::DevicePath path = machine.path(pair.first, pair.second);
  const topology::NominalPair nominal = topology::nominal_pair(machine, pair.first, pair.second);
  return {{"gpus", pair},
          {"transport", topology::name_of(nominal.transport)},
          {"nvlink", report::or_null(path.nvlink)},
          {"nvlink_lanes", report::or_null(path.nvlink_lanes)},
          {"xgmi", report::or_null(path.xgmi)},
          {"pcie_path", pcie_json(path)},
          {"peer_access_advertised", report::or_null(path.peer_access)},
          {"nominal_gbs", report::or_null(nominal.bandwidth_gbs)},
          {"nominal_latency_us", report::or_null(nominal.latency_us)}};
}

report::Json probed_pair_json(const ProbedPair& pair) {
  return {{"from", pair.from},
          {"to", pair.to},
          {"outcome", name_of(pair.outcome)},
          {"detail", pair.detail},
          {"measured_gbs", report::or_null(pair.bandwidth_gbs)},
          {"measured_latency_us", report::or_null(pair.latency_us)}};
}

report::Json verdict_json(const Topo& topo, const SetVerdict& verdict) {
  return {{"gpus", verdict.gpus},
          {"safe", report::or_null(verdict.is_safe)},
          {"reason", verdict.reason},
          {"pair", report::or_null(verdict.culprit)},
          {"cuda_visible_devices", select_gpus(topo, verdict.gpus)},
          {"verify_with", verifying_command(topo, verdict.gpus)}};
}

report::Json gid_json(const std::optional<topology::net::GidChoice>& choice) {
  if (!choice) return {};
  const std::optional<topology::net::GidSlot>& slot = choice->slot;
  return {{"index", slot ? report::Json(slot->index) : report::Json()},
          {"address", slot ? report::Json(slot->address) : report::Json()},
          {"roce_v2", slot ? report::or_null(slot->is_roce_v2) : report::Json()},
          {"reason", choice->reason}};
}

report::Json origin_json(const topology::Origin& origin) {
  return {{"formats", origin.formats},
          {"missing", origin.gaps},
          {"notes", origin.notes},
          {"gpu_numbers", origin.gpu_numbers.empty() ? report::Json() : report::Json(origin.gpu_numbers)}};
}

std::vector<topology::GpuPair> peer_pairs(const topology::Machine& machine) {
  std::vector<topology::GpuPair> pairs = topology::pairs_of(machine.every_gpu());
  std::erase_if(pairs,
                [&](topology::GpuPair pair) { return machine.path(pair.first, pair.second).peer_access != true; });
  return pairs;
}

}  // namespace

report::Json machine_json(const topology::Machine& machine, const topology::CudaVariables& variables,
                          const topology::VisibleGpus& visible) {
  return {{"driver", driver_json(machine)},
          {"gpus", report::each(machine.every_gpu(), [&](int gpu) { return gpu_json(machine, gpu); })},
          {"nics", report::each(machine.nics, nic_json)},
          {"numa_nodes", report::each(machine.numa_nodes, numa_json)},
          {"nvlink_pairs", machine.nvlink_pairs()},
          {"nvlink_islands", machine.nvlink_islands()},
          {"full_nvlink", report::or_null(machine.full_nvlink())},
          {"xgmi_pairs", machine.xgmi_pairs()},
          {"xgmi_islands", topology::xgmi_islands(machine)},
          {"p2p_ok_pairs", peer_pairs(machine)},
          {"visible",
           {{"cuda_visible_devices", report::or_null(variables.visible_devices)},
            {"rocr_visible_devices", report::or_null(variables.rocr_visible_devices)},
            {"hip_visible_devices", report::or_null(variables.hip_visible_devices)},
            {"gpus", report::or_null(visible.gpus)},
            {"order_known", visible.order_known},
            {"full_nvlink", visible.gpus ? report::or_null(machine.full_nvlink(*visible.gpus)) : report::Json()}}},
          {"pairs", report::each(topology::pairs_of(machine.every_gpu()),
                                 [&](topology::GpuPair pair) { return pair_json(machine, pair); })}};
}

std::string topo_json_report(const Topo& topo) {
  report::Json report = {
      {"schema", 1}, {"status", status_name(worst_level(topo.findings))}, {"host", text_or_null(topo.machine.host)}};
  report.update(machine_json(topo.machine, topo.variables, topo.visible));
  for (std::size_t nic = 0; nic < topo.machine.nics.size(); ++nic) {
    report["nics"][nic]["gid"] = gid_json(gid_of(topo, topo.machine.nics[nic]));
  }
  report["input"] = topo.is_from_files() ? origin_json(topo.origin) : report::Json();
  report["all_reduce"] = topo.all_reduce ? verdict_json(topo, *topo.all_reduce) : report::Json();
  report["pick"] = topo.pick ? verdict_json(topo, topo.pick->verdict) : report::Json();
  if (topo.pick) report["pick"]["exhaustive"] = topo.pick->is_exhaustive;
  report["probe"] = topo.probe ? report::each(topo.probe->pairs, probed_pair_json) : report::Json();
  report["findings"] = report::each(topo.findings, report::finding_json);
  return report::json_text(report);
}

}  // namespace rw::tool::topo
