// Each structure lists its keys once, as JSON pointers, for writing and for reading. Primus's are kept where it has
// any.
#include "rankwire/smoke/json.hpp"

#include <set>

#include "rankwire/report/json_parts.hpp"
#include "util/archive.hpp"

namespace rw::tool::smoke {
namespace {

void map_keys(auto& key, Finding& finding) {
  key("/code", finding.code);
  key("/level", finding.level);
  key("/hosts", finding.hosts);
  key("/message", finding.message);
  key("/remedy", finding.remedy);
}

void map_keys(auto& key, Check& check) {
  key("/check", check.name);
  key("/section", check.section);
  key("/outcome", check.outcome);
  key("/detail", check.detail);
}

void map_keys(auto& key, topology::gpus::GpuProcess& process) {
  key("/pid", process.pid);
  key("/name", process.name);
  key("/hbm_bytes", process.bytes);
}

void map_keys(auto& key, verdicts::GpuResult& gpu) {
  topology::gpus::GpuHealth& health = gpu.health;
  key("/gpu", gpu.gpu);
  key("/status", gpu.status);
  key("/reason", gpu.reason);
  key("/duration_sec", gpu.seconds);
  key("/details/model", gpu.model);
  key("/details/hbm_pre_touch_used_bytes", health.used_bytes);
  key("/details/hbm_pre_touch_free_bytes", health.free_bytes);
  key("/details/gfx_activity_pct", health.busy_percent);
  key("/details/processes", health.processes);
  key("/details/gemm_tflops", gpu.gemm_tflops);
  key("/details/hbm_gbs", gpu.copy_gbs);
  key("/details/low_level/pci_bdf", health.bus_id);
  key("/details/low_level/hbm_total_bytes", gpu.memory_bytes);
  key("/details/low_level/under_load", gpu.was_loaded);
  key("/details/low_level/pcie_link_width", health.link.width);
  key("/details/low_level/pcie_max_link_width", health.link.max_width);
  key("/details/low_level/pcie_generation", health.link.generation);
  key("/details/low_level/pcie_max_generation", health.link.max_generation);
  key("/details/low_level/ecc_uncorrectable_total", health.uncorrected_errors);
  key("/details/low_level/ecc_correctable_total", health.corrected_errors);
  key("/details/low_level/memory_repairs", health.repairs);
  key("/details/low_level/slowdowns", health.slowdowns);
  key("/details/low_level/temperature_c", health.temperature_c);
  key("/details/low_level/power_avg_w", health.power_w);
  key("/details/low_level/gfx_clock_mhz", health.clock_mhz);
}

void map_keys(auto& key, verdicts::PortResult& each) {
  key("/device", each.port.device);
  key("/port", each.port.port);
  key("/selected", each.is_selected);
  key("/link_layer", each.port.link_layer);
  key("/state", each.port.state);
  key("/phys_state", each.physical_state);
  key("/rate_gbps", each.port.rate_gbps);
  key("/ifname", each.port.interface);
  key("/mtu", each.mtu);
  key("/gid_count", each.gids);
  key("/rocev2_gid_count", each.roce_v2_gids);
  key("/link_errors", each.link_errors);
}

void map_keys(auto& key, verdicts::Tool& tool) {
  key("/name", tool.name);
  key("/path", tool.path);
}

void map_keys(auto& key, verdicts::AllReduceResult& result) {
  key("/status", result.status);
  key("/gbs", result.gbs);
  key("/error", result.error);
  key("/library", result.library);
}

void map_keys(auto& key, verdicts::NodeResult& node) {
  key("/host", node.host);
  key("/run_id", node.run_id);
  key("/node_rank", node.node_rank);
  key("/launch/nodes", node.nodes);
  key("/launch/nodelist", node.node_list);
  key("/duration_sec", node.seconds);
  key("/findings", node.findings);
  key("/tier1/per_gpu", node.gpus);
  key("/tier1/gpu_visibility/expected_gpus", node.expected_gpus);
  key("/tier1/fingerprint", node.fingerprint);
  key("/tier1/nics/ports", node.ports);
  key("/tier1/host_limits/memlock_soft_bytes", node.locked_bytes);
  key("/tier1/host_limits/shm_avail_bytes", node.shm_free_bytes);
  key("/tier1/tooling/latency_sec", node.driver_seconds);
  key("/tier1/tooling_inventory/tools", node.tools);
  key("/tier1/clock/wall_time_unix", node.clock.unix_seconds);
  key("/tier1/clock/synchronised", node.clock.is_synchronised);
  key("/tier1/clock/ahead_of_storage_sec", node.clock.ahead_seconds);
  key("/tier2/rccl", node.all_reduce);
  key("/checks", node.checks);
}

constexpr Level last_of(Level /*any*/) { return Level::kFail; }
constexpr Outcome last_of(Outcome /*any*/) { return Outcome::kUnknown; }
constexpr Section last_of(Section /*any*/) { return Section::kNetwork; }

template <class T>
report::Json to_json(const T& value);

template <class T>
void from_json(const report::Json& json, T& value);

struct KeyWriter {
  report::Json object = report::Json::object();

  void put(const char* pointer, report::Json value) { object[report::Json::json_pointer(pointer)] = std::move(value); }
  void operator()(const char* pointer, const auto& value) { put(pointer, to_json(value)); }
};

struct KeyReader {
  const report::Json& object;

  const report::Json& at(const char* pointer) const {
    static const report::Json kAbsent;
    return object.contains(report::Json::json_pointer(pointer)) ? object.at(report::Json::json_pointer(pointer))
                                                                : kAbsent;
  }
  void operator()(const char* pointer, auto& value) const { from_json(at(pointer), value); }
};

template <class T>
report::Json to_json(const T& value) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    return value == topology::system::kUnlimited ? report::Json(-1) : report::Json(value);
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (Scalar<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (std::is_same_v<T, std::vector<checks::Trait>>) {
    report::Json traits = report::Json::object();
    for (const checks::Trait& trait : value) traits[trait.name] = trait.value;
    return traits;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_json(*value) : report::Json();
  } else if constexpr (requires { value.begin(); }) {
    return report::each(value, to_json<typename T::value_type>);
  } else {
    KeyWriter writer;
    map_keys(writer, const_cast<T&>(value));
    return std::move(writer.object);
  }
}

/// Throws where a key is absent or has another type.
template <class T>
void from_json(const report::Json& json, T& value) {
  if constexpr (std::is_enum_v<T>) {
    for (value = T(); json != name_of(value); value = T(static_cast<int>(value) + 1)) {
      if (value == last_of(value)) throw std::invalid_argument("it has an unknown level, outcome or section");
    }
  } else if constexpr (Scalar<T> || std::is_same_v<T, std::string>) {
    value = json.get<T>();
  } else if constexpr (std::is_same_v<T, std::vector<checks::Trait>>) {
    for (const auto& [name, text] : json.get_ref<const report::Json::object_t&>()) value.push_back({name, text});
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) from_json(json, value.emplace());
  } else if constexpr (requires { value.begin(); }) {
    for (const report::Json& element : json.get_ref<const report::Json::array_t&>())
      from_json(element, value.emplace_back());
  } else {
    const KeyReader reader = {json};
    map_keys(reader, value);
  }
}

report::Json verdict_json(const verdicts::NodeResult& node) {
  return {{"host", node.host},
          {"node_rank", node.node_rank},
          {"status", node.status()},
          {"fail_reasons", node.fail_reasons()}};
}

}  // namespace

std::string node_json_report(const verdicts::NodeResult& node) {
  report::Json report = {{"schema", 1}};
  report.update(verdict_json(node));
  report.update(to_json(node));
  if (!node.all_reduce) report["tier2"] = report::Json::object();
  return report::json_text(report);
}

Result<verdicts::NodeResult> parse_node_json(std::string_view text) {
  const auto refuse_depth = [](int depth, report::Json::parse_event_t /*event*/, report::Json& /*value*/) {
    if (depth > 16)
      throw std::invalid_argument("it is nested too deeply");  // Copying such a value overflows the stack.
    return true;
  };
  try {
    const report::Json report = report::Json::parse(text, refuse_depth);
    const KeyReader reader = {report};
    if (reader.at("/schema") != 1) return invalid_argument("it does not have \"schema\": 1");
    verdicts::NodeResult node;
    from_json(report, node);
    if (reader.at("/status") != node.status()) return invalid_argument("its status contradicts its findings");
    if (!node.reported()) return invalid_argument("its node_rank is negative");
    return node;
  } catch (const std::exception& error) {
    return invalid_argument("{:.200}", error.what());
  }
}

std::string cluster_json_report(const verdicts::ClusterResult& cluster) {
  const auto node_json = [](const verdicts::NodeResult& node) {
    report::Json json = verdict_json(node);
    json["run_id"] = node.run_id;
    return json;
  };
  std::vector<Finding> findings = cluster.findings;
  std::set<std::pair<std::string_view, std::string_view>> shared;  // A node has a copy of each that names it.
  for (const Finding& finding : cluster.findings) {
    for (const std::string& host : finding.hosts) shared.emplace(finding.code, host);
  }
  for (const verdicts::NodeResult& node : cluster.nodes) {
    std::ranges::copy_if(node.findings, std::back_inserter(findings), [&](const Finding& finding) {
      return !shared.contains({finding.code, node.host});
    });
  }
  std::ranges::stable_sort(findings, std::greater(), &Finding::level);
  return report::json_text({{"schema", 1},
                            {"status", cluster.passed() ? "PASS" : "FAIL"},
                            {"expected_nodes", report::or_null(cluster.expected)},
                            {"nodes", report::each(cluster.nodes, node_json)},
                            {"findings", to_json(findings)}});
}

}  // namespace rw::tool::smoke
