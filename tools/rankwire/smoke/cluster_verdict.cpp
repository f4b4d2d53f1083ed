#include "rankwire/smoke/cluster_verdict.hpp"

#include <cmath>
#include <map>
#include <set>

#include "rankwire/checks/port_review.hpp"
#include "rankwire/model/host_names.hpp"
#include "rankwire/model/rules.hpp"
#include "rankwire/model/units.hpp"

namespace rw::tool::smoke {
namespace {

constexpr const char* kRemedyForAbsence =
    "Check that it is up, that it was started, and that it can write to the same --dump-path.";

void note_absent_nodes(ClusterResult& cluster, const Expectation& expected) {
  std::vector<std::string> names;
  for (const NodeResult& node : cluster.nodes) names.push_back(node.host);
  std::set<std::string> heard(names.begin(), names.end());
  const HostNames reported(names);
  for (const std::string& host : respell(expected.hosts, names)) {
    if (!heard.insert(host).second) continue;
    const std::vector<std::string> alike = reported.fitting(host);
    const std::string doubt =
        alike.empty() ? "" : fmt::format(" that is surely its own ({} may be another host)", name_hosts(alike));
    cluster.nodes.push_back(absent_node(host, Code::kSilentNode, "it left no result" + doubt));
  }
  const int found = static_cast<int>(cluster.nodes.size());
  cluster.nameless = std::max(cluster.expected.value_or(1) - found, 0);
  if (cluster.nameless > 0) {
    cluster.findings.push_back(
        make_finding(Code::kSilentNode, {},
                     found == 0 ? "no node left a result" : count_of(cluster.nameless, "node") + " left no result",
                     fmt::format("{} With --expected-nodelist-file it can be named.", kRemedyForAbsence)));
  } else if (cluster.expected && found > cluster.expected) {
    cluster.findings.push_back(make_finding(
        Code::kUnexpectedNodes, {}, fmt::format("there are {} nodes, and {} were expected", found, *cluster.expected),
        "Correct the expectation, or give this run a --dump-path or a --run-id of its own."));
  }
}

void compare_fingerprints(ClusterResult& cluster, const ClusterConfig& config) {
  std::vector<checks::Fingerprint> fingerprints;
  fingerprints.reserve(cluster.nodes.size());
  for (const NodeResult& node : cluster.nodes) fingerprints.push_back({node.host, node.fingerprint});
  cluster.drifts = checks::find_drift(fingerprints);
  for (const checks::Drift& drift : cluster.drifts) {
    cluster.findings.push_back(drift.finding(drift.is_decisive && !config.allow_drift ? Level::kFail : Level::kWarn));
  }
}

void compare_ports(ClusterResult& cluster, const ClusterConfig& config) {
  std::vector<checks::HostPorts> hosts;
  for (const NodeResult& node : cluster.nodes) {
    const auto counts = [](const PortResult& each) { return each.is_selected || !each.port.active(); };
    if (node.reported()) hosts.push_back({node.host, mapped(filtered(node.ports, counts), &PortResult::port)});
  }
  append(cluster.findings, checks::find_odd_ports(hosts, config.allow_drift ? Level::kWarn : Level::kFail));
}

/// Sound GPUs of one model differ by a tenth at most, and it takes three to have a median that one cannot move.
void compare_gpus(ClusterResult& cluster) {
  constexpr double kMinShare = 0.75;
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
    const double median = upper_median(values);
    for (const Figure& figure : figures) {
      if (figures.size() < 3 || figure.value >= kMinShare * median) continue;
      cluster.findings.push_back(make_finding(Code::kGpuOutlier, {figure.node->host},
                                              fmt::format("{} gives {:.4g}, and the median for {} is {:.4g}",
                                                          figure.subject, figure.value, quantity, median),
                                              "Check its clocks, its power limit and its cooling."));
    }
  }
}

void compare_clocks(ClusterResult& cluster, const ClusterConfig& config) {
  std::vector<double> offsets;
  for (const NodeResult& node : cluster.nodes) {
    if (node.clock.ahead_seconds) offsets.push_back(*node.clock.ahead_seconds);
  }
  if (offsets.empty()) return;
  const double usual = upper_median(offsets);
  for (const NodeResult& node : cluster.nodes) {
    const double skew = node.clock.ahead_seconds.value_or(usual) - usual;
    if (std::abs(skew) <= config.clock_warn_seconds) continue;
    cluster.findings.push_back(make_finding(
        Code::kClockSkew, {node.host},
        fmt::format("its clock is {:.1f} s {} the others'", std::abs(skew), skew > 0 ? "ahead of" : "behind"),
        "Run chronyd or systemd-timesyncd on it."));
  }
}

bool has_failed(const NodeResult& node, Code code) {
  return std::ranges::any_of(node.findings,
                             [&](const Finding& each) { return each.is(code) && each.level == Level::kFail; });
}

/// A check passes on whatever GPUs the job is shown, so a failure also names those that it was about.
void note_gpus(const NodeResult& node, Subjects& passed, Subjects& failed) {
  const auto at_least = [](std::size_t gpus) { return "with at least " + count_of(gpus, "GPU"); };
  bool is_about_gpus = has_failed(node, Code::kGpuOutlier);
  for (const Check& check : node.checks) {
    if (check.outcome != Outcome::kFailed) continue;
    is_about_gpus |= check.section == Section::kGpu;
    if (check.name == "gpu-count" && node.expected_gpus > 0) failed.insert(at_least(*node.expected_gpus));
  }
  std::size_t count = 0;
  for (const GpuResult& gpu : node.gpus) {
    const std::string subject = "with GPU " + (gpu.health.bus_id.empty() ? std::to_string(gpu.gpu) : gpu.health.bus_id);
    passed.insert({subject, at_least(++count)});
    if (is_about_gpus) failed.insert(subject);
  }
}

/// What a node passed, and what it failed. Flags decide which checks run, so a pass may cover less than a failure did.
std::pair<Subjects, Subjects> subjects_of(const NodeResult& node, bool has_peers) {
  Subjects passed = {kSmokeSubject};
  Subjects failed = {kSmokeSubject};
  const auto note = [&](const std::string& subject, bool passes, bool fails) {
    if (passes) passed.insert(subject);
    if (fails) failed.insert(subject);
  };
  for (const Check& check : node.checks) {
    note(check.name, check.outcome == Outcome::kPassed || check.outcome == Outcome::kWarned,
         check.outcome == Outcome::kFailed);
  }
  const auto all_gpus = [&](const auto& holds) { return !node.gpus.empty() && std::ranges::all_of(node.gpus, holds); };
  note("with no check unknown", std::ranges::count(node.checks, Outcome::kUnknown, &Check::outcome) == 0,
       has_failed(node, Code::kUnchecked));
  note("on every GPU", all_gpus([](const GpuResult& gpu) { return gpu.status == "PASS"; }),
       has_failed(node, Code::kBrokenGpu) || has_failed(node, Code::kGpuThrottled));
  note("with --tier2-perf", all_gpus([](const GpuResult& gpu) { return gpu.copy_gbs.has_value(); }),
       has_failed(node, Code::kGpuOutlier));
  note(kPeersSubject, has_peers, has_failed(node, Code::kDrift) || has_failed(node, Code::kSlowPort));
  for (const Tool& tool : node.tools) {
    std::string subject = "with the tool " + tool.name;
    std::ranges::replace_if(
        subject, [](char c) { return c < ' ' || c > '~'; }, '?');
    const bool is_required = tool.is_required.value_or(std::ranges::count(kInventoryTools, tool.name) == 0);
    note(subject, !tool.path.empty(), tool.path.empty() && is_required && has_failed(node, Code::kMissingTool));
  }
  note_gpus(node, passed, failed);
  return {passed, failed};
}

}  // namespace

NodeMarks mark_nodes(const ClusterResult& cluster) {
  const bool has_peers = std::ranges::count_if(cluster.nodes, &NodeResult::reported) > 1;
  NodeMarks marks;
  for (const NodeResult& node : cluster.nodes) {
    const auto [passed, failed] = subjects_of(node, has_peers);
    (node.passed() ? marks.passing : marks.failing).push_back({node.host, node.passed() ? passed : failed});
  }
  return marks;
}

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

NodeResult absent_node(const std::string& host, Code code, const std::string& message) {
  NodeResult node = {host};
  node.findings = {make_finding(code, {host}, message, kRemedyForAbsence)};
  return node;
}

ClusterResult judge_cluster(std::vector<NodeResult> nodes, const Expectation& expected, const ClusterConfig& config) {
  ClusterResult cluster = {expected.size(), std::move(nodes), 0, {}, {}, {}};
  note_absent_nodes(cluster, expected);
  std::ranges::sort(cluster.nodes, {}, [](const NodeResult& node) {
    return std::tuple(!node.reported(), node.node_rank, std::string_view(node.host));
  });
  compare_fingerprints(cluster, config);
  compare_ports(cluster, config);
  compare_gpus(cluster);
  compare_clocks(cluster, config);
  std::map<std::string_view, std::vector<const Finding*>> naming;
  for (const Finding& finding : cluster.findings) {
    for (const std::string& host : finding.hosts) naming[host].push_back(&finding);
  }
  cluster.all_findings = cluster.findings;
  for (NodeResult& node : cluster.nodes) {
    std::ranges::copy(node.findings, std::back_inserter(cluster.all_findings));
    for (const Finding* shared : naming[node.host]) {
      node.findings.push_back({shared->code, shared->level, {node.host}, shared->message, shared->remedy});
    }
    std::ranges::stable_sort(node.findings, std::greater(), &Finding::level);
  }
  std::ranges::stable_sort(cluster.all_findings, std::greater(), &Finding::level);
  return cluster;
}

}  // namespace rw::tool::smoke
