#include "rankwire/smoke/files.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <map>
#include <set>
#include <thread>

#include "rankwire/files/whole_file.hpp"
#include "rankwire/model/host_names.hpp"
#include "rankwire/report/node_lists.hpp"
#include "rankwire/smoke/report.hpp"
#include "util/random.hpp"
#include "util/text.hpp"

namespace rw::tool::smoke {
namespace {

namespace fs = std::filesystem;

constexpr const char* kExpectedFile = "expected_nodes.txt";

/// Holds a time by the storage's clock. Results from before it are an earlier run's.
constexpr const char* kRunStartFile = "smoke/.run_start";

/// Nodes without a common id are taken for one run if they wrote within this time of the last.
constexpr auto kMaxRun = std::chrono::minutes(10);

/// How long a result may wait to be judged.
constexpr auto kMaxWait = std::chrono::hours(1);

/// Written only for the time that the storage stamps on it.
constexpr const char* kClockFile = "smoke/.clock";

/// The start of a made-up id that all nodes of its launch share.
std::string_view launch_of(std::string_view id) { return id.substr(0, id.find('.') + 1); }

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
  constexpr std::uintmax_t kMaxBytes = std::uintmax_t{16} << 20;
  std::error_code error;  // A file that is not regular has no size, and might block a reader.
  const std::string text = fs::file_size(file, error) <= kMaxBytes ? topology::system::SystemRoot().text(file) : "";
  const std::string host = file.stem();
  if (file.extension() == ".running") {
    // One that cannot be read has just given way to a result, or the storage is slow to show it.
    return {time, text.substr(0, text.find('\n')),
            absent_node(host, Code::kUnfinishedNode, "it started, and stopped before it wrote a result"), text + "."};
  }
  Result<NodeResult> node = parse_node_json(text);
  if (node.ok() && node->host == host) return {time, node->run_id, std::move(*node), ""};
  const std::string problem = node.ok() ? "it is that of " + node->host : node.status().message();
  return {time, "", absent_node(host, Code::kUnreadableResult, "its result cannot be used: " + problem), ""};
}

/// Reads a result only when it has changed, since a large cluster's storage is asked many times.
void refresh(const fs::path& directory, std::map<std::string, Trace>& traces) {
  std::map<std::string, Trace> now;
  const auto look_at = [&](const std::string& name) {
    std::error_code error;
    const FileTime time = fs::last_write_time(directory / name, error);
    if (error || now.contains(name)) return;
    const auto known = traces.find(name);
    const bool is_known = known != traces.end() && known->second.time == time && known->second.node.reported();
    now.emplace(name, is_known ? std::move(known->second) : read_trace(directory / name, time));
  };
  for (const std::string& name : topology::system::SystemRoot().list(directory)) {
    if (name.starts_with('.') || !(name.ends_with(".json") || name.ends_with(".running"))) continue;
    look_at(name);
    // The node may have finished since the directory was listed.
    const auto marker = now.find(name);
    if (name.ends_with(".running") && (marker == now.end() || marker->second.run_id.empty()))
      look_at(fs::path(name).replace_extension(".json"));
  }
  traces = std::move(now);
}

/// Of two results with one node rank, at most one is of this launch: our own, or else the newer.
void drop_doubles(std::map<std::string, const Trace*>& selected, const std::string& own_id) {
  const auto weight = [&](const Trace* trace) { return std::pair(trace->run_id == own_id, trace->time); };
  std::map<int, const Trace*> holders;
  for (const auto& [host, trace] : selected) {
    const Trace*& holder = holders[trace->node.node_rank];
    if (holder == nullptr || weight(trace) > weight(holder)) holder = trace;
  }
  std::erase_if(selected, [&](const auto& entry) {
    const Trace* trace = entry.second;
    return trace->node.reported() && holders.at(trace->node.node_rank) != trace;
  });
}

/// Each host's trace of this run. A result outweighs a marker.
std::map<std::string, const Trace*> select(const std::map<std::string, Trace>& traces, const RunFilter& run,
                                           FileTime run_start) {
  const Trace* newest = nullptr;
  for (const auto& [name, trace] : traces) {
    const bool may_lead = !trace.run_id.empty() && trace.run_id.starts_with(run.prefix);
    if (may_lead && (newest == nullptr || trace.time > newest->time)) newest = &trace;
  }
  const std::string id = run.id.value_or(newest != nullptr ? newest->run_id : "");
  const FileTime after = run.after.value_or(newest != nullptr ? newest->time - kMaxRun : FileTime::min());
  std::map<std::string, const Trace*> selected;
  for (const auto& [name, trace] : traces) {
    const bool could_be_ours = trace.run_id.empty() || (!trace.has_common_id() && id.starts_with(kLoneRunPrefix) &&
                                                        trace.run_id.starts_with(launch_of(id)));
    const bool has_our_id = !id.empty() && trace.run_id == id;
    const bool is_recent =
        trace.time > after || (has_our_id && trace.has_common_id() && !id.starts_with(kMpiRunPrefix));
    const bool is_ours =
        run.takes_all || (has_our_id && run.is_users_id) ||
        ((has_our_id || could_be_ours) && is_recent && trace.time >= std::max(run_start, run.earliest));
    if (is_ours && (trace.pulse.empty() || !selected.contains(trace.node.host))) selected[trace.node.host] = &trace;
  }
  if (run.has_distinct_ranks && !run.takes_all && id.starts_with(kLoneRunPrefix)) drop_doubles(selected, id);
  return selected;
}

void learn(Expectation& expected, const NodeResult& node) {
  if (expected.size() || node.nodes < 1) return;
  expected = {node.nodes, report::hosts_in(node.node_list)};
}

}  // namespace

SmokeFiles::SmokeFiles(const std::string& dump_path, const std::optional<std::string>& users_list)
    : directory_(fs::absolute(dump_path).lexically_normal()),
      owns_expected_file_(!users_list || !files::is_same_file(*users_list, path_of(kExpectedFile))) {}

std::vector<std::string> SmokeFiles::reports() const {
  std::vector<std::string> files = {path_of(kSmokeReportFile), path_of(kVerdictFile)};
  if (owns_expected_file_) files.push_back(path_of(kExpectedFile));
  return files;
}

Status SmokeFiles::spare(std::string_view role, const std::string& input, const std::string& host) const {
  std::vector<std::string> files = reports();
  std::ranges::move(report::NodeLists::files_in(directory_), std::back_inserter(files));
  std::error_code ignored;
  for (const std::string& node : {host, fs::canonical(input, ignored).stem().string()}) {
    files.insert(files.end(), {path_of(result_file(node)), path_of(marker_file(node))});
  }
  return files::spare_input(role, input, files);
}

FileTime SmokeFiles::run_start() const {
  const auto ticks = parse_number<FileTime::rep>(topology::system::SystemRoot().text(path_of(kRunStartFile)));
  return ticks ? FileTime(FileTime::duration(*ticks)) : FileTime::min();
}

std::optional<FileTime> SmokeFiles::time_of(const std::string& file) const {
  std::error_code error;
  const FileTime time = fs::last_write_time(directory_ / file, error);
  return error ? std::nullopt : std::optional(time);
}

Status SmokeFiles::create() const { return files::prepare_dump_path(path_of("smoke")); }

Result<FileTime> SmokeFiles::begin(const std::string& host, const std::string& run_id, bool is_users_id,
                                   Duration lead) const {
  const std::optional<FileTime> last_report = time_of(kSmokeReportFile);
  const std::optional<FileTime> written = time_of(result_file(host));
  const Trace old = written ? read_trace(path_of(result_file(host)), *written) : Trace{};
  files::retire_file(path_of(result_file(host)));
  RW_TRY(show_life(host, run_id));
  const FileTime now = time_of(marker_file(host)).value_or(FileTime::clock::now());

  const bool looks_alike = old.has_common_id() ? old.run_id == run_id : run_id.starts_with(kLoneRunPrefix);
  const FileTime known_start = run_start();
  const bool runs_again = written && looks_alike && !is_users_id && *written >= known_start;
  FileTime start = known_start;
  if (runs_again && last_report < written) {
    // No report ended the earlier run. Only if that is long over can what came just now be ours.
    start = now - *written > kMaxRun ? now - lead : now;
  } else if (last_report && !is_users_id && (runs_again || !run_id.starts_with(kSlurmRunPrefix))) {
    // SLURM's ids tell its jobs apart, and there the report may be that of a job which runs beside this one.
    start = *last_report + FileTime::duration(1);
  }
  start = std::min(start, now);
  if (start > known_start) {
    RW_TRY(files::write_whole_file(path_of(kRunStartFile), std::to_string(start.time_since_epoch().count())));
  }
  return now;
}

Status SmokeFiles::show_life(const std::string& host, const std::string& run_id) const {
  return files::write_whole_file(path_of(marker_file(host)), fmt::format("{}\n{}\n", run_id, random_name()));
}

Status SmokeFiles::finish(const NodeResult& node) const {
  RW_TRY(files::write_whole_file(path_of(result_file(node.host)), node_json_report(node)));
  ::unlink(path_of(marker_file(node.host)).c_str());
  return {};
}

FileTime SmokeFiles::earliest_unjudged() const {
  const bool is_stamped = files::write_whole_file(path_of(kClockFile), "").ok();
  const FileTime now = (is_stamped ? time_of(kClockFile) : std::nullopt).value_or(FileTime::clock::now());
  return std::max<FileTime>(now - kMaxWait,
                            time_of(kSmokeReportFile).value_or(FileTime::min()) + FileTime::duration(1));
}

void SmokeFiles::retire_reports() const {
  for (const std::string& file : reports()) files::retire_file(file);
}

void SmokeFiles::remove_stale_results(const ClusterResult& cluster, FileTime start) const {
  std::set<std::string> counted;
  for (const NodeResult& node : cluster.nodes) {
    if (node.reported()) counted.insert(node.host + ".json");
  }
  for (const std::string& name : topology::system::SystemRoot().list(path_of("smoke"))) {
    if (!name.ends_with(".json") || counted.contains(name)) continue;
    const std::string file = path_of("smoke/" + name);
    const std::optional<FileTime> time = time_of(file);
    if (!time || *time >= start) continue;
    const bool may_be_awaited = *time > start - kMaxWait && read_trace(file, *time).run_id.starts_with(kSlurmRunPrefix);
    if (!may_be_awaited) ::unlink(file.c_str());
  }
}

std::vector<NodeResult> SmokeFiles::collect(const RunFilter& run, Expectation& expected, Duration wait_timeout) const {
  std::map<std::string, Trace> traces;
  std::map<std::string, std::string> pulses;
  Deadline deadline = Deadline::after(wait_timeout);
  for (Duration pause = std::chrono::milliseconds(20);;
       pause = std::min<Duration>(2 * pause, std::chrono::seconds(1))) {
    refresh(directory_ / "smoke", traces);
    const std::map<std::string, const Trace*> selected = select(traces, run, run_start());
    std::vector<std::string> heard;
    bool is_anyone_at_work = false;
    for (const auto& [host, trace] : selected) {
      heard.push_back(host);
      learn(expected, trace->node);
      if (trace->pulse.empty()) continue;
      is_anyone_at_work = true;
      if (std::exchange(pulses[host], trace->pulse) != trace->pulse) deadline = Deadline::after(wait_timeout);
    }
    const auto is_heard = [&](const std::string& host) { return selected.contains(host); };
    const bool are_all_in = !is_anyone_at_work && std::ssize(selected) >= expected.size().value_or(1) &&
                            std::ranges::all_of(respell(expected.hosts, heard), is_heard);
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
  RW_TRY(files::write_whole_file(path_of(kSmokeReportFile), markdown));
  RW_TRY(files::write_whole_file(path_of(kVerdictFile), cluster_json_report(cluster)));
  if (expected.hosts.empty() || !owns_expected_file_) return {};
  return files::write_whole_file(path_of(kExpectedFile), fmt::format("{}\n", fmt::join(expected.hosts, "\n")));
}

}  // namespace rw::tool::smoke
