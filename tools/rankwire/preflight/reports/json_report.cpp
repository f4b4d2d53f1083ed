

#include <cmath>

#include "rankwire/model/node_marks.hpp"
#include "rankwire/preflight/figures/cases.hpp"
#include "rankwire/preflight/reports/reports.hpp"
#include "rankwire/report/json_parts.hpp"
#include "rankwire/topo/report.hpp"

namespace rw::tool::preflight::reports {
namespace {

using report::Json;

Json limits_json(const topology::system::Limits& limits) {
  Json json = to_json(limits);
  json["allowed_cpus"] = show_ranges(limits.allowed_cpus);
  json["cpu_quota"] = limits.cpu_quota.value_or(-1);
  return json;
}

Json interface_json(const topology::net::NetworkInterface& interface) {
  Json json = to_json(interface);
  json["nominal_mbps"] = to_json(interface.speed_mbps);
  return only(json, {"name", "state", "driver", "nominal_mbps", "mtu", "addresses"});
}

Json port_json(const topology::net::RdmaPort& port) {
  return only(to_json(port), {"device", "port", "state", "link_layer", "nominal_gbps", "firmware", "interface"});
}

Json node_json(const Node& node) {
  const topology::HostFacts& host = node.host;
  const topology::Machine& machine = host.machine;
  return {{"host", host.name},
          {"ranks", node.ranks},
          {"os", host.os},
          {"kernel", host.kernel},
          {"container", host.in_container},
          {"cpu", to_json(host.cpu)},
          {"memory", to_json(host.memory)},
          {"limits", limits_json(host.limits)},
          {"gpus", to_json(host.machine.cards)},
          {"topology",
           topo::machine_json(machine, host.cuda_variables, topology::visible_gpus(machine, host.cuda_variables))},
          {"interfaces", report::each(host.machine.network.interfaces, interface_json)},
          {"rdma_ports", report::each(host.machine.network.rdma_ports, port_json)},
          {"environment", to_json(node.variables)}};
}

Json link_json(const LinkUse& use) {
  Json json = to_json(use);
  if (use.host.empty()) json["host"] = nullptr;
  return json;
}

Json test_json(const TestRun& run) {
  return {{"test", std::string(run.test->token)},
          {"outcome", name_of(run.outcome)},
          {"reason", run.reason},
          {"configuration", run.configuration},
          {"notes", run.notes},
          {"seconds", run.seconds}};
}

/// What a measurement and a rail have in common.
void add_judgement(Json& result, const auto& rate) {
  if (rate.baseline) result["baseline"] = *rate.baseline;
  if (!rate.retest) return;
  result["retest"] = {{"slow", rate.retest->is_slow},
                      {"best", rate.retest->best},
                      {"expected", rate.retest->expected},
                      {"against", rate.retest->against_baseline ? "baseline" : "peers"},
                      {"trials", rate.retest->trials}};
}

Json rail_json(const TestRun& run, const RailRate& rail) {
  Json result = {{"test", std::string(run.test->token)},
                 {"hosts", Json::array({rail.from, rail.to})},
                 {"ports", Json::array({rail.from_port, rail.to_port})},
                 {"transport", rail.transport},
                 {"network", rail.network},
                 {"bytes", rail.bytes},
                 {"time_us", rail.gbs > 0 ? static_cast<double>(rail.bytes) / rail.gbs / 1e3 : 0},
                 {"busbw_gbs", rail.gbs},
                 {"nominal_gbs", to_json(rail.nominal_gbs)},
                 {"wrong", rail.wrong}};
  if (!rail.fault.empty()) result["fault"] = rail.fault;
  add_judgement(result, rail);
  return result;
}

Json result_json(const TestRun& run, const Measurement& measurement) {
  const auto sample = [](RankSample rounded) {
    for (double* us : {&rounded.median_us, &rounded.min_us, &rounded.max_us}) *us = std::round(*us * 1e3) / 1e3;
    return to_json(rounded);
  };
  Json result = {
      {"test", std::string(run.test->token)}, {"case", measurement.label},      {"ranks", measurement.ranks()},
      {"bytes", measurement.bytes},           {"time_us", measurement.time_us}, {"busbw_gbs", measurement.busbw_gbs},
      {"wrong", measurement.wrong},           {"warmup", measurement.warmup},   {"iterations", measurement.iterations}};
  result["hosts"] = measurement.hosts;
  if (measurement.p99_us) result["p99_us"] = *measurement.p99_us;
  add_judgement(result, measurement);
  if (measurement.tflops) {
    result["n"] = measurement.size;
    result["tflops"] = *measurement.tflops;
  }
  result["per_rank"] = report::each(measurement.samples, sample);
  return result;
}

}  // namespace

std::string json_report(const Diagnosis& diagnosis) {
  const NodeMarks marks = mark_nodes(diagnosis);
  Json results = Json::array();
  for (const TestRun& run : diagnosis.tests) {
    for (const Measurement& measurement : run.measurements) results.push_back(result_json(run, measurement));
    for (const RailRate& rail : run.rails) results.push_back(rail_json(run, rail));
  }
  const Json report = {{"schema", 1},
                       {"status", status_name(worst_level(diagnosis.findings))},
                       {"generated", diagnosis.generated},
                       {"world_size", diagnosis.world_size},
                       {"device", diagnosis.device},
                       {"notes", diagnosis.notes},
                       {"findings", report::each(diagnosis.findings, report::finding_json)},
                       {"passing_nodes", mapped(marks.passing, &NodeMark::host)},
                       {"failing_nodes", mapped(marks.failing, &NodeMark::host)},
                       {"nodes", report::each(diagnosis.nodes, node_json)},
                       {"links", report::each(diagnosis.links, link_json)},
                       {"checks", to_json(diagnosis.checks)},
                       {"tests", report::each(diagnosis.tests, test_json)},
                       {"results", results}};
  // Indented, the report of a thousand ranks would be three times as long, and nobody reads it by eye.
  return report::json_text(report, diagnosis.world_size > 64 ? -1 : 2);
}

}  // namespace rw::tool::preflight::reports
