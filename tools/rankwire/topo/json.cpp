#include "rankwire/model/json_archive.hpp"
#include "rankwire/report/json_parts.hpp"
#include "rankwire/topo/report.hpp"
#include "topology/machine.hpp"

namespace rw::tool::topo {
namespace {

using namespace report;

struct TopoFormat : JsonFormat {
  static constexpr bool kEmptyTextIsNull = true;
  static constexpr bool kUnlimitedIsMinusOne = false;
};

Json json_of(const auto& value) { return to_json<TopoFormat>(value); }

Json driver_json(const Machine& machine) {
  return {{"name", machine.uses_rocm ? "amdgpu" : "nvidia"},
          {"state", name_of(machine.driver)},
          {"version", json_of(machine.driver_version)},
          {"problem", json_of(machine.driver_problem)}};
}

Json gpu_json(const Machine& machine, int index) {
  Json gpu = {{"index", index}};
  gpu.update(
      only(json_of(machine.gpus[index]),
           {"state", "vendor", "name", "architecture", "uuid", "bus_id", "memory_bytes", "shares_host_memory", "mig",
            "mig_instances", "nvlink_lanes", "nvlink_lanes_down", "nvswitch_lanes", "numa_node", "cpus"}));
  for (Json& instance : gpu["mig_instances"]) {
    if (instance["uuid"].is_null()) instance["uuid"] = "";  // It is text even where it was redacted.
  }
  gpu["nic_paths"] = Json::array();
  for (int nic = 0; nic < std::ssize(machine.nics); ++nic) {
    gpu["nic_paths"].push_back(json_of(machine.path(index, machine.nic_device(nic)).pcie));
  }
  gpu["nearest_nics"] = machine.nearest_nics(index);
  return gpu;
}

Json nic_json(const MachineNic& nic) {
  return only(json_of(nic), {"name", "interface", "kind", "up", "nominal_gbps", "bus_id", "numa_node", "cpus"});
}

Json pair_json(const Machine& machine, GpuPair pair) {
  const DevicePath path = machine.path(pair.first, pair.second);
  const topology::NominalPair nominal = topology::nominal_pair(machine, pair.first, pair.second);
  return {{"gpus", pair},
          {"transport", topology::name_of(nominal.transport)},
          {"nvlink", or_null(path.nvlink)},
          {"nvlink_lanes", or_null(path.nvlink_lanes)},
          {"xgmi", or_null(path.xgmi)},
          {"pcie_path", json_of(path.pcie)},
          {"peer_access_advertised", or_null(path.peer_access)},
          {"nominal_gbs", or_null(nominal.bandwidth_gbs)},
          {"nominal_latency_us", or_null(nominal.latency_us)}};
}

Json verdict_json(const Topo& topo, const SetVerdict& verdict) {
  return {{"gpus", verdict.gpus},
          {"safe", or_null(verdict.is_safe)},
          {"reason", verdict.reason},
          {"pair", or_null(verdict.culprit)},
          {"cuda_visible_devices", select_gpus(topo, verdict.gpus)},
          {"verify_with", verifying_command(topo, verdict.gpus)}};
}

Json gid_json(const std::optional<topology::net::GidChoice>& choice) {
  if (!choice) return {};
  const std::optional<topology::net::GidSlot>& slot = choice->slot;
  return {{"index", slot ? Json(slot->index) : Json()},
          {"address", slot ? Json(slot->address) : Json()},
          {"roce_v2", slot ? or_null(slot->is_roce_v2) : Json()},
          {"reason", choice->reason}};
}

Json origin_json(const snapshot::Origin& origin) {
  return {{"formats", origin.formats},
          {"missing", origin.gaps},
          {"notes", origin.notes},
          {"gpu_numbers", origin.gpu_numbers.empty() ? Json() : Json(origin.gpu_numbers)}};
}

}  // namespace

Json machine_json(const Machine& machine, const topology::CudaVariables& variables,
                  const topology::VisibleGpus& visible) {
  return {
      {"driver", driver_json(machine)},
      {"gpus", each(machine.every_gpu(), [&](int gpu) { return gpu_json(machine, gpu); })},
      {"nics", each(machine.nics, nic_json)},
      {"numa_nodes", to_json(machine.numa_nodes)},
      {"nvlink_pairs", machine.nvlink_pairs()},
      {"nvlink_islands", machine.nvlink_islands()},
      {"full_nvlink", or_null(machine.full_nvlink())},
      {"xgmi_pairs", machine.xgmi_pairs()},
      {"xgmi_islands", machine.islands(&DevicePath::xgmi)},
      {"p2p_ok_pairs", machine.joined_pairs(&DevicePath::peer_access)},
      {"visible",
       {{"cuda_visible_devices", or_null(variables.visible_devices)},
        {"rocr_visible_devices", or_null(variables.rocr_visible_devices)},
        {"hip_visible_devices", or_null(variables.hip_visible_devices)},
        {"gpus", or_null(visible.gpus)},
        {"order_known", visible.order_known},
        {"full_nvlink", visible.gpus ? or_null(machine.full_nvlink(*visible.gpus)) : Json()}}},
      {"pairs", each(topology::pairs_of(machine.every_gpu()), [&](GpuPair pair) { return pair_json(machine, pair); })}};
}

std::string topo_json_report(const Topo& topo) {
  Json json = {
      {"schema", 1}, {"status", status_name(worst_level(topo.findings))}, {"host", json_of(topo.machine.host)}};
  json.update(machine_json(topo.machine, topo.variables, topo.visible));
  for (std::size_t nic = 0; nic < topo.machine.nics.size(); ++nic) {
    json["nics"][nic]["gid"] = gid_json(gid_of(topo, topo.machine.nics[nic]));
  }
  json["input"] = topo.is_from_files() ? origin_json(topo.origin) : Json();
  json["all_reduce"] = topo.all_reduce ? verdict_json(topo, *topo.all_reduce) : Json();
  json["pick"] = topo.pick ? verdict_json(topo, topo.pick->verdict) : Json();
  if (topo.pick) json["pick"]["exhaustive"] = topo.pick->is_exhaustive;
  json["probe"] = topo.probe ? to_json(topo.probe->pairs) : Json();
  json["findings"] = each(topo.findings, finding_json);
  return json_text(json);
}

std::string diff_json_report(const std::vector<snapshot::Difference>& differences) {
  return json_text({{"schema", 1}, {"differences", json_of(differences)}});
}

}  // namespace rw::tool::topo
