#include "rankwire/model/json_archive.hpp"
#include "rankwire/report/json_parts.hpp"
#include "rankwire/smoke/report.hpp"

namespace rw::tool::smoke {
namespace {

/// A result is about one node, so it leaves out what tells ranks, links and hosts apart.
struct SmokeFormat : JsonFormat {
  using JsonFormat::has_key;
  static bool has_key(const Finding& /*owner*/, std::string_view key) { return key != "ranks" && key != "direction"; }
  static bool has_key(const Check& /*owner*/, std::string_view key) { return key != "host"; }
};

report::Json verdict_json(const NodeResult& node) {
  return {{"host", node.host},
          {"node_rank", node.node_rank},
          {"status", node.status()},
          {"fail_reasons", node.fail_reasons()}};
}

}  // namespace

std::string node_json_report(const NodeResult& node) {
  report::Json report = {{"schema", 1}};
  report.update(verdict_json(node));
  report.update(to_json<SmokeFormat>(node));
  if (!node.all_reduce) report["tier2"] = report::Json::object();
  return report::json_text(report);
}

Result<NodeResult> parse_node_json(std::string_view text) {
  const auto refuse_depth = [](int depth, report::Json::parse_event_t /*event*/, report::Json& /*value*/) {
    if (depth > 16)
      throw std::invalid_argument("it is nested too deeply");  // Copying such a value overflows the stack.
    return true;
  };
  try {
    const report::Json report = report::Json::parse(text, refuse_depth);
    const auto has = [&](const char* key, const report::Json& value) {
      return report.contains(key) && report[key] == value;
    };
    if (!has("schema", 1)) return invalid_argument("it does not have \"schema\": 1");
    NodeResult node;
    std::string path;
    from_json<SmokeFormat>(report, node, path);
    if (!has("status", node.status())) return invalid_argument("its status contradicts its findings");
    if (!node.reported()) return invalid_argument("its node_rank is negative");
    return node;
  } catch (const std::out_of_range&) {
    return invalid_argument("it has an unknown level, outcome or section");
  } catch (const std::exception& error) {
    return invalid_argument("{:.200}", error.what());
  }
}

std::string cluster_json_report(const ClusterResult& cluster) {
  const auto node_json = [](const NodeResult& node) {
    report::Json json = verdict_json(node);
    json["run_id"] = node.run_id;
    return json;
  };
  return report::json_text({{"schema", 1},
                            {"status", cluster.passed() ? "PASS" : "FAIL"},
                            {"expected_nodes", report::or_null(cluster.expected)},
                            {"nodes", report::each(cluster.nodes, node_json)},
                            {"findings", report::each(cluster.all_findings, report::finding_json)}});
}

}  // namespace rw::tool::smoke
