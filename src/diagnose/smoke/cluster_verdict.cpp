#include "diagnose/smoke/cluster_verdict.hpp"

#include <cmath>
#include <map>
#include <set>

#include "diagnose/rules.hpp"
#include "diagnose/units.hpp"

namespace rw {
namespace {

constexpr const char* kRemedyForAbsence =
    "Check that it is up, that it was started, and that it can write to the same --dump-path.";

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void call_roll(ClusterResult& cluster, const Expectation& expected) {
  std::set<std::string> heard;
  for (const NodeResult& node : cluster.nodes) heard.insert(node.host);
  for (const std::string& host : expected.hosts) {
    if (heard.insert(host).second) cluster.nodes.push_back(absent_node(host, "silent-node", "it left no result"));
  }
  const int found = static_cast<int>(cluster.nodes.size());
  cluster.nameless = std::max(cluster.expected.value_or(1) - found, 0);
  if (cluster.nameless > 0) {
    cluster.findings.push_back(
        {"silent-node",
         Level::kFail,
         {},
         found == 0 ? "no node left a result" : count_of(cluster.nameless, "node") + " left no result",
         fmt::format("{} With --expected-nodelist-file it can be named.", kRemedyForAbsence)});
  } else if (cluster.expected && found > cluster.expected) {
    cluster.findings.push_back({"unexpected-nodes",
                                Level::kFail,
                                {},
                                fmt::format("there are {} nodes, and {} were expected", found, *cluster.expected),
                                "Correct the expectation, or give this run a --dump-path or a --run-id of its own."});
  }
}

void compare_fingerprints(ClusterResult& cluster, const ClusterConfig& config) {
  std::vector<Fingerprint> fingerprints;
  fingerprints.reserve(cluster.nodes.size());
  for (const NodeResult& node : cluster.nodes) fingerprints.push_back({node.host, node.fingerprint});
  cluster.drifts = find_drift(fingerprints);
  for (const Drift& drift : cluster.drifts) {
    cluster.findings.push_back(drift.finding(drift.is_decisive && !config.allow_drift ? Level::kFail : Level::kWarn));
  }
}

/// Sound GPUs of one model differ by a tenth at most, and it takes three to have a median that one cannot move.
void compare_gpus(ClusterResult& cluster) {
  constexpr double kLeastShare = 0.75;
  struct Figure {
    const NodeResult* node;
    std::string subject;
    double value;
  };
  std::map<std::string, std::vector<Figure>> peers;
  for (const NodeResult& node : cluster.nodes) {
    for (const GpuResult& gpu : node.gpus) {
      const auto add = [&](const char* quantity, auto value) {
        if (!value) return;
        peers[fmt::format("{} of {}", quantity, gpu.model)].push_back(
            {&node, fmt::format("GPU {}", gpu.gpu), 1.0 * *value});
      };
      add("GEMM TFLOPS", gpu.gemm_tflops);
      add("copy GB/s", gpu.copy_gbs);
    }
    if (!node.all_reduce || !node.all_reduce->gbs || node.gpus.empty()) continue;
    peers[fmt::format("all-reduce GB/s through {} of {} {}", node.all_reduce->library, node.gpus.size(),
                      node.gpus[0].model)]
        .push_back({&node, "the node", *node.all_reduce->gbs});
  }
  for (const auto& [quantity, figures] : peers) {
    std::vector<double> values(figures.size());
    std::ranges::transform(figures, values.begin(), &Figure::value);
    const double median = median_of(values);
    for (const Figure& figure : figures) {
      if (figures.size() < 3 || figure.value >= kLeastShare * median) continue;
      cluster.findings.push_back({"gpu-outlier",
                                  Level::kFail,
                                  {figure.node->host},
                                  fmt::format("{} gives {:.4g}, and the median for {} is {:.4g}", figure.subject,
                                              figure.value, quantity, median),
                                  "Check its clocks, its power limit and its cooling."});
    }
  }
}

void compare_clocks(ClusterResult& cluster, const ClusterConfig& config) {
  std::vector<double> offsets;
  for (const NodeResult& node : cluster.nodes) {
    if (node.clock.ahead_seconds) offsets.push_back(*node.clock.ahead_seconds);
  }
  if (offsets.empty()) return;
  const double usual = median_of(offsets);
  for (const NodeResult& node : cluster.nodes) {
    const double skew = node.clock.ahead_seconds.value_or(usual) - usual;
    if (std::abs(skew) <= config.clock_warn_seconds) continue;
    cluster.findings.push_back(
        {"clock-skew",
         Level::kWarn,
         {node.host},
         fmt::format("its clock is {:.1f} s {} the others'", std::abs(skew), skew > 0 ? "ahead of" : "behind"),
         "Run chronyd or systemd-timesyncd on it."});
  }
}

}  // namespace

bool ClusterResult::passed() const {
  return worst_level(findings) != Level::kFail && std::ranges::all_of(nodes, &NodeResult::passed);
}

std::vector<std::string> ClusterResult::hosts(bool passing) const {
  std::vector<std::string> names;
  for (const NodeResult& node : nodes) {
    if (node.passed() == passing) names.push_back(node.host);
  }
  return names;
}

NodeResult absent_node(const std::string& host, const char* code, const std::string& message) {
  NodeResult node = {host};
  node.findings = {{code, Level::kFail, {host}, message, kRemedyForAbsence}};
  return node;
}

ClusterResult judge_cluster(std::vector<NodeResult> nodes, const Expectation& expected, const ClusterConfig& config) {
  ClusterResult cluster = {expected.size(), std::move(nodes), 0, {}, {}};
  call_roll(cluster, expected);
  std::ranges::sort(cluster.nodes, {}, [](const NodeResult& node) {
    return std::tuple(!node.reported(), node.node_rank, std::string_view(node.host));
  });
  compare_fingerprints(cluster, config);
  compare_gpus(cluster);
  compare_clocks(cluster, config);
  for (NodeResult& node : cluster.nodes) {
    for (const Finding& finding : cluster.findings) {
      if (std::ranges::count(finding.hosts, node.host) > 0) node.findings.push_back(finding);
    }
    std::ranges::stable_sort(node.findings, std::greater(), &Finding::level);
  }
  return cluster;
}

}  // namespace rw
