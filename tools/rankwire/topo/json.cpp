#include "rankwire/topo/json.hpp"

#include <array>

#include "rankwire/topo/answers.hpp"
#include "rankwire/topo/report.hpp"
#include "topology/islands.hpp"
#include "topology/pair_transport.hpp"

namespace rw {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json pcie_json(const DevicePath& path) { return path.pcie ? Json(name_of(*path.pcie)) : Json(); }

Json driver_json(const Machine& machine) {
  constexpr std::array kStates = {"unknown", "ok", "unavailable", "hung"};
  return {{"name", machine.uses_rocm ? "amdgpu" : "nvidia"},
          {"state", kStates.at(static_cast<int>(machine.driver))},
          {"version", text_or_null(machine.driver_version)},
          {"problem", text_or_null(machine.driver_problem)}};
}

Json numa_json(const NumaNode& node) {
  return {{"id", node.id}, {"cpus", node.cpus}, {"memory_bytes", node.memory_bytes}};
}

Json instance_json(const MigInstance& instance) {
  return {{"uuid", instance.uuid},
          {"name", text_or_null(instance.name)},
          {"gpu_instance", or_null(instance.gpu_instance)},
          {"compute_instance", or_null(instance.compute_instance)}};
}

Json gpu_json(const Machine& machine, int index) {
  constexpr std::array kStates = {"present", "withheld", "lost"};
  const MachineGpu& gpu = machine.gpus[index];
  Json nic_paths = Json::array();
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
          {"memory_bytes", or_null(gpu.memory_bytes)},
          {"shares_host_memory", or_null(gpu.shares_host_memory)},
          {"mig", or_null(gpu.mig)},
          {"mig_instances", each(gpu.mig_instances, instance_json)},
          {"nvswitch_lanes", or_null(gpu.switch_lanes)},
          {"numa_node", or_null(gpu.placement.numa_node)},
          {"cpus", text_or_null(gpu.placement.cpus)},
          {"nic_paths", nic_paths},
          {"nearest_nics", machine.nearest_nics(index)}};
}

Json nic_json(const MachineNic& nic) {
  return {{"name", text_or_null(nic.name)},
          {"interface", text_or_null(nic.interface)},
          {"kind", text_or_null(nic.kind)},
          {"up", or_null(nic.up)},
          {"nominal_gbps", or_null(nic.rate_gbps)},
          {"bus_id", text_or_null(nic.bus_id)},
          {"numa_node", or_null(nic.placement.numa_node)},
          {"cpus", text_or_null(nic.placement.cpus)}};
}

Json pair_json(const Machine& machine, GpuPair pair) {
  const DevicePath path = machine.path(pair.first, pair.second);
  const NominalPair nominal = nominal_pair(machine, pair.first, pair.second);
  return {{"gpus", pair},
          {"transport", name_of(nominal.transport)},
          {"nvlink", or_null(path.nvlink)},
          {"nvlink_lanes", or_null(path.nvlink_lanes)},
          {"xgmi", or_null(path.xgmi)},
          {"pcie_path", pcie_json(path)},
          {"peer_access_advertised", or_null(path.peer_access)},
          {"nominal_gbs", or_null(nominal.bandwidth_gbs)},
          {"nominal_latency_us", or_null(nominal.latency_us)}};
}

Json probed_pair_json(const ProbedPair& pair) {
  return {{"from", pair.from},
          {"to", pair.to},
          {"outcome", name_of(pair.outcome)},
          {"detail", pair.detail},
          {"measured_gbs", or_null(pair.bandwidth_gbs)},
          {"measured_latency_us", or_null(pair.latency_us)}};
}

Json verdict_json(const Topo& topo, const SetVerdict& verdict) {
  return {{"gpus", verdict.gpus},
          {"safe", or_null(verdict.is_safe)},
          {"reason", verdict.reason},
          {"pair", or_null(verdict.culprit)},
          {"cuda_visible_devices", select_gpus(topo, verdict.gpus)},
          {"verify_with", verifying_command(topo, verdict.gpus)}};
}

Json gid_json(const std::optional<GidChoice>& choice) {
  if (!choice) return {};
  const std::optional<GidSlot>& slot = choice->slot;
  return {{"index", slot ? Json(slot->index) : Json()},
          {"address", slot ? Json(slot->address) : Json()},
          {"roce_v2", slot ? or_null(slot->is_roce_v2) : Json()},
          {"reason", choice->reason}};
}

Json origin_json(const Origin& origin) {
  return {{"formats", origin.formats},
          {"missing", origin.gaps},
          {"notes", origin.notes},
          {"gpu_numbers", origin.gpu_numbers.empty() ? Json() : Json(origin.gpu_numbers)}};
}

std::vector<GpuPair> peer_pairs(const Machine& machine) {
  std::vector<GpuPair> pairs = pairs_of(machine.every_gpu());
  std::erase_if(pairs, [&](GpuPair pair) { return machine.path(pair.first, pair.second).peer_access != true; });
  return pairs;
}

}  // namespace

Json machine_json(const Machine& machine, const CudaVariables& variables, const VisibleGpus& visible) {
  return {{"driver", driver_json(machine)},
          {"gpus", each(machine.every_gpu(), [&](int gpu) { return gpu_json(machine, gpu); })},
          {"nics", each(machine.nics, nic_json)},
          {"numa_nodes", each(machine.numa_nodes, numa_json)},
          {"nvlink_pairs", machine.nvlink_pairs()},
          {"nvlink_islands", machine.nvlink_islands()},
          {"full_nvlink", or_null(machine.full_nvlink())},
          {"xgmi_pairs", machine.xgmi_pairs()},
          {"xgmi_islands", xgmi_islands(machine)},
          {"p2p_ok_pairs", peer_pairs(machine)},
          {"visible",
           {{"cuda_visible_devices", or_null(variables.visible_devices)},
            {"rocr_visible_devices", or_null(variables.rocr_visible_devices)},
            {"hip_visible_devices", or_null(variables.hip_visible_devices)},
            {"gpus", or_null(visible.gpus)},
            {"order_known", visible.order_known},
            {"full_nvlink", visible.gpus ? or_null(machine.full_nvlink(*visible.gpus)) : Json()}}},
          {"pairs", each(pairs_of(machine.every_gpu()), [&](GpuPair pair) { return pair_json(machine, pair); })}};
}

std::string topo_json_report(const Topo& topo) {
  Json report = {
      {"schema", 1}, {"status", status_name(worst_level(topo.findings))}, {"host", text_or_null(topo.machine.host)}};
  report.update(machine_json(topo.machine, topo.variables, topo.visible));
  for (std::size_t nic = 0; nic < topo.machine.nics.size(); ++nic) {
    report["nics"][nic]["gid"] = gid_json(gid_of(topo, topo.machine.nics[nic]));
  }
  report["input"] = topo.is_from_files() ? origin_json(topo.origin) : Json();
  report["all_reduce"] = topo.all_reduce ? verdict_json(topo, *topo.all_reduce) : Json();
  report["pick"] = topo.pick ? verdict_json(topo, topo.pick->verdict) : Json();
  if (topo.pick) report["pick"]["exhaustive"] = topo.pick->is_exhaustive;
  report["probe"] = topo.probe ? each(topo.probe->pairs, probed_pair_json) : Json();
  report["findings"] = each(topo.findings, finding_json);
  return json_text(report);
}

}  // namespace rw
