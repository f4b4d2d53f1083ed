
#include "rankwire/model/json_archive.hpp"
#include "rankwire/report/json_parts.hpp"
#include "rankwire/topo/report.hpp"
#include "topology/machine.hpp"
#include "topology/pair_transport.hpp"

namespace rw::tool::topo {
namespace {

struct TopoFormat : JsonFormat {
  static constexpr bool kEmptyTextIsNull = true;
  static constexpr bool kUnlimitedIsMinusOne = false;
};

report::Json json_of(const auto& value) { return to_json<TopoFormat>(value); }

report::Json driver_json(const topology::Machine& machine) {
  return {{"name", machine.uses_rocm ? "amdgpu" : "nvidia"},
          {"state", name_of(machine.driver)},
          {"version", json_of(machine.driver_version)},
          {"problem", json_of(machine.driver_problem)}};
}

report::Json gpu_json(const topology::Machine& machine, int index) {
  report::Json gpu = {{"index", index}};
  gpu.update(only(json_of(machine.gpus[index]),
                  {"state", "vendor", "name", "architecture", "uuid", "bus_id", "memory_bytes", "shares_host_memory",
                   "mig", "mig_instances", "nvswitch_lanes", "numa_node", "cpus"}));
  for (report::Json& instance : gpu["mig_instances"]) {
    if (instance["uuid"].is_null()) instance["uuid"] = "";  // It is text even where it was redacted.
  }
  gpu["nic_paths"] = report::Json::array();
  for (int nic = 0; nic < std::ssize(machine.nics); ++nic) {
    gpu["nic_paths"].push_back(json_of(machine.path(index, machine.nic_device(nic)).pcie));
  }
  gpu["nearest_nics"] = machine.nearest_nics(index);
  return gpu;
}

report::Json nic_json(const topology::MachineNic& nic) {
  return only(json_of(nic), {"name", "interface", "kind", "up", "nominal_gbps", "bus_id", "numa_node", "cpus"});
}

report::Json pair_json(const topology::Machine& machine, topology::GpuPair pair) {
  const topology::DevicePath path = machine.path(pair.first, pair.second);
  const topology::NominalPair nominal = topology::nominal_pair(machine, pair.first, pair.second);
  return {{"gpus", pair},
          {"transport", topology::name_of(nominal.transport)},
          {"nvlink", report::or_null(path.nvlink)},
          {"nvlink_lanes", report::or_null(path.nvlink_lanes)},
          {"xgmi", report::or_null(path.xgmi)},
          {"pcie_path", json_of(path.pcie)},
          {"peer_access_advertised", report::or_null(path.peer_access)},
          {"nominal_gbs", report::or_null(nominal.bandwidth_gbs)},
          {"nominal_latency_us", report::or_null(nominal.latency_us)}};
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

report::Json origin_json(const snapshot::Origin& origin) {
  return {{"formats", origin.formats},
          {"missing", origin.gaps},
          {"notes", origin.notes},
          {"gpu_numbers", origin.gpu_numbers.empty() ? report::Json() : report::Json(origin.gpu_numbers)}};
}

}  // namespace

report::Json machine_json(const topology::Machine& machine, const topology::CudaVariables& variables,
                          const topology::VisibleGpus& visible) {
  return {{"driver", driver_json(machine)},
          {"gpus", report::each(machine.every_gpu(), [&](int gpu) { return gpu_json(machine, gpu); })},
          {"nics", report::each(machine.nics, nic_json)},
          {"numa_nodes", to_json(machine.numa_nodes)},
          {"nvlink_pairs", machine.nvlink_pairs()},
          {"nvlink_islands", machine.nvlink_islands()},
          {"full_nvlink", report::or_null(machine.full_nvlink())},
          {"xgmi_pairs", machine.xgmi_pairs()},
          {"xgmi_islands", machine.islands(&topology::DevicePath::xgmi)},
          {"p2p_ok_pairs", machine.joined_pairs(&topology::DevicePath::peer_access)},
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
      {"schema", 1}, {"status", status_name(worst_level(topo.findings))}, {"host", json_of(topo.machine.host)}};
  report.update(machine_json(topo.machine, topo.variables, topo.visible));
  for (std::size_t nic = 0; nic < topo.machine.nics.size(); ++nic) {
    report["nics"][nic]["gid"] = gid_json(gid_of(topo, topo.machine.nics[nic]));
  }
  report["input"] = topo.is_from_files() ? origin_json(topo.origin) : report::Json();
  report["all_reduce"] = topo.all_reduce ? verdict_json(topo, *topo.all_reduce) : report::Json();
  report["pick"] = topo.pick ? verdict_json(topo, topo.pick->verdict) : report::Json();
  if (topo.pick) report["pick"]["exhaustive"] = topo.pick->is_exhaustive;
  report["probe"] = topo.probe ? to_json(topo.probe->pairs) : report::Json();
  report["findings"] = report::each(topo.findings, report::finding_json);
  return report::json_text(report);
}

std::string diff_json_report(const std::vector<snapshot::Difference>& differences) {
  return report::json_text({{"schema", 1}, {"differences", json_of(differences)}});
}

}  // namespace rw::tool::topo
