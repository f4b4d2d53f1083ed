#include "report/smoke_files.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <map>
#include <thread>

#include "base/random.hpp"
#include "control/slurm.hpp"
#include "report/files.hpp"
#include "report/node_lists.hpp"
#include "report/smoke_json.hpp"

namespace rw {
namespace {

namespace fs = std::filesystem;

constexpr const char* kVerdictFile = "smoke_report.json";
constexpr const char* kExpectedFile = "expected_nodes.txt";

/// Nodes without a common id are taken for one run if they wrote within this time of the last.
constexpr auto kLongestRun = std::chrono::minutes(10);

std::string marker_file(const std::string& host) { return "smoke/" + host + ".running"; }

/// A node's result, or its marker.
struct Trace {
  FileTime time;
  std::string run_id;  ///< Empty if the file cannot be read.
  NodeResult node;     ///< A stand-in, unless the file is a good result.
  std::string pulse;   ///< A marker's text, which changes for as long as its node is at work.

  bool has_common_id() const { return !run_id.empty() && !run_id.starts_with(kLoneRunPrefix); }
};

Trace read_trace(const fs::path& file, FileTime time) {
  constexpr std::uintmax_t kMostBytes = std::uintmax_t{16} << 20;
  std::error_code error;  // A file that is not regular has no size, and might block a reader.
  const std::string text = fs::file_size(file, error) <= kMostBytes ? SystemRoot().text(file) : "";
  const std::string host = file.stem();
  if (file.extension() == ".running") {
    return {time, text.substr(0, text.find('\n')),
            absent_node(host, "unfinished-node", "it started, and stopped before it wrote a result"), text};
  }
  Result<NodeResult> node = parse_node_json(text);
  if (node.ok() && node->host == host) return {time, node->run_id, std::move(*node), ""};
  const std::string problem = node.ok() ? "it is that of " + node->host : node.status().message();
  return {time, "", absent_node(host, "unreadable-result", "its result cannot be used: " + problem), ""};
}

/// Reads a result only when it has changed, since a large cluster's storage is asked many times.
void refresh(const fs::path& directory, std::map<std::string, Trace>& traces) {
  std::map<std::string, Trace> now;
  for (const std::string& name : SystemRoot().list(directory)) {
    std::error_code error;
    const FileTime time = fs::last_write_time(directory / name, error);
    const bool is_result = name.ends_with(".json");
    if (error || name.starts_with('.') || !(is_result || name.ends_with(".running"))) continue;
    const auto known = traces.find(name);
    const bool is_known =
        is_result && known != traces.end() && known->second.time == time && known->second.node.reported();
    now.emplace(name, is_known ? std::move(known->second) : read_trace(directory / name, time));
  }
  traces = std::move(now);
}

/// Each host's trace of this run. A result outweighs a marker.
std::map<std::string, const Trace*> select(const std::map<std::string, Trace>& traces, const RunFilter& run) {
  const Trace* newest = nullptr;
  for (const auto& [name, trace] : traces) {
    const bool may_lead = !trace.run_id.empty() && trace.run_id.starts_with(run.prefix);
    if (may_lead && (newest == nullptr || trace.time > newest->time)) newest = &trace;
  }
  const std::string id = run.id.value_or(newest != nullptr ? newest->run_id : "");
  const FileTime after = run.after.value_or(newest != nullptr ? newest->time - kLongestRun : FileTime::min());
  std::map<std::string, const Trace*> selected;
  for (const auto& [name, trace] : traces) {
    const bool could_be_ours = trace.run_id.empty() || (!trace.has_common_id() && id.starts_with(kLoneRunPrefix));
    const bool is_ours = run.takes_all || (!id.empty() && trace.run_id == id) || (could_be_ours && trace.time > after);
    if (is_ours && (trace.pulse.empty() || !selected.contains(trace.node.host))) selected[trace.node.host] = &trace;
  }
  return selected;
}

void learn(Expectation& expected, const NodeResult& node) {
  if (expected.size() || node.nodes < 1) return;
  expected = {node.nodes, slurm_hosts(node.node_list).value_or(std::vector<std::string>())};
}

}  // namespace

SmokeFiles::SmokeFiles(const std::string& dump_path) : directory_(fs::absolute(dump_path).lexically_normal()) {}

std::optional<FileTime> SmokeFiles::time_of(const std::string& file) const {
  std::error_code error;
  const FileTime time = fs::last_write_time(directory_ / file, error);
  return error ? std::nullopt : std::optional(time);
}

Status SmokeFiles::create() const { return prepare_report_directory(path_of("smoke"), "smoke"); }

Result<FileTime> SmokeFiles::begin(const std::string& host, const std::string& run_id) const {
  ::unlink(path_of(result_file(host)).c_str());
  RW_TRY(show_life(host, run_id));
  return time_of(marker_file(host)).value_or(FileTime::clock::now());
}

Status SmokeFiles::show_life(const std::string& host, const std::string& run_id) const {
  return write_whole_file(path_of(marker_file(host)), fmt::format("{}\n{}\n", run_id, random_name()));
}

Status SmokeFiles::finish(const NodeResult& node) const {
  RW_TRY(write_whole_file(path_of(result_file(node.host)), node_json_report(node)));
  ::unlink(path_of(marker_file(node.host)).c_str());
  return {};
}

void SmokeFiles::remove_reports() const {
  for (const char* file : {kPassingNodesFile, kFailingNodesFile, kSmokeReportFile, kVerdictFile, kExpectedFile}) {
    ::unlink(path_of(file).c_str());
  }
}

void SmokeFiles::remove_stale_results(const ClusterResult& cluster, FileTime start) const {
  for (const std::string& name : SystemRoot().list(path_of("smoke"))) {
    const auto node = std::ranges::find(cluster.nodes, fs::path(name).stem().string(), &NodeResult::host);
    if (!name.ends_with(".json") || (node != cluster.nodes.end() && node->reported())) continue;
    if (time_of("smoke/" + name) < start) ::unlink(path_of("smoke/" + name).c_str());
  }
}

std::vector<NodeResult> SmokeFiles::collect(const RunFilter& run, Expectation& expected, Duration patience) const {
  std::map<std::string, Trace> traces;
  std::map<std::string, std::string> pulses;
  Deadline deadline = Deadline::after(patience);
  for (Duration pause = std::chrono::milliseconds(20);;
       pause = std::min<Duration>(2 * pause, std::chrono::seconds(1))) {
    refresh(directory_ / "smoke", traces);
    const std::map<std::string, const Trace*> selected = select(traces, run);
    bool is_anyone_at_work = false;
    for (const auto& [host, trace] : selected) {
      learn(expected, trace->node);
      if (trace->pulse.empty()) continue;
      is_anyone_at_work = true;
      if (std::exchange(pulses[host], trace->pulse) != trace->pulse) deadline = Deadline::after(patience);
    }
    const auto is_heard = [&](const std::string& host) { return selected.contains(host); };
    const bool are_all_in = !is_anyone_at_work && std::ssize(selected) >= expected.size().value_or(1) &&
                            std::ranges::all_of(expected.hosts, is_heard);
    if (are_all_in || deadline.passed()) {
      std::vector<NodeResult> nodes;
      nodes.reserve(selected.size());
      for (const auto& [host, trace] : selected) nodes.push_back(trace->node);
      return nodes;
    }
    std::this_thread::sleep_for(std::min(pause, deadline.left()));
  }
}

Status SmokeFiles::write_reports(const ClusterResult& cluster, const Expectation& expected,
                                 const std::string& markdown) const {
  RW_TRY(write_whole_file(path_of(kSmokeReportFile), markdown));
  RW_TRY(write_whole_file(path_of(kVerdictFile), cluster_json_report(cluster)));
  if (!expected.hosts.empty()) {
    RW_TRY(write_whole_file(path_of(kExpectedFile), fmt::format("{}\n", fmt::join(expected.hosts, "\n"))));
  }
  return write_node_lists(directory_, cluster.hosts(true), cluster.hosts(false));
}

}  // namespace rw
