// The dump path, through which smoke's nodes hand their results to the one that aggregates. They never meet otherwise.
//
// A node removes its own old result, keeps rewriting smoke/<host>.running while it works, and then writes
// smoke/<host>.json. No node removes another's files before the results are in, so it does not matter who starts first.
// An earlier run's file is told by its run id. Where the nodes have none in common, or the launcher repeats one, it is
// told by its age: a report ends a run, and a node runs once in a run, so one that finds a report or a result of its
// own marks where the new run began.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "rankwire/smoke/cluster_verdict.hpp"
#include "util/deadline.hpp"

namespace rw::tool::smoke {

using FileTime = std::filesystem::file_time_type;

inline constexpr const char* kSmokeReportFile = "smoke_report.md";
inline constexpr const char* kVerdictFile = "smoke_report.json";

/// How a run id starts that a node had to make up for itself. Under a launcher, what all its nodes know of the launch
/// comes next, up to a dot.
inline constexpr std::string_view kLoneRunPrefix = "lone-";

/// Open MPI's ids come from process ids, which containers repeat.
inline constexpr std::string_view kMpiRunPrefix = "mpi-";

inline constexpr std::string_view kSlurmRunPrefix = "slurm-";

/// How much sooner than a node starts another may always have finished.
inline constexpr Duration kMinLead = std::chrono::seconds(60);

/// Which files belong to the run that is being aggregated.
struct RunFilter {
  std::optional<std::string> id = {};  ///< Empty: the run that wrote last, of those whose id starts with the prefix.
  std::string prefix = {};
  std::optional<FileTime> after = {};  ///< For files without a common id. Empty: not long before the newest.
  bool takes_all = false;
  bool is_users_id = false;             ///< Its results count at any age.
  FileTime earliest = FileTime::min();  ///< Nothing older counts, whatever the launcher's id.
  bool has_distinct_ranks = false;      ///< The launcher numbers the nodes.
};

class SmokeFiles {
 public:
  /// If the user's list of nodes is the directory's own expected_nodes.txt, it is left as it is.
  explicit SmokeFiles(const std::string& dump_path, const std::optional<std::string>& users_list = {});

  std::string path_of(const std::string& file) const { return directory_ / file; }
  std::optional<FileTime> time_of(const std::string& file) const;
  static std::string result_file(const std::string& host) { return "smoke/" + host + ".json"; }

  /// Fails if a run on this host could replace or remove the file `input`.
  Status spare(std::string_view role, const std::string& input, const std::string& host) const;

  Status create() const;

  /// The node's first sign of life. Gives the time that the storage stamped on it.
  Result<FileTime> begin(const std::string& host, const std::string& run_id, bool is_users_id = false,
                         Duration lead = kMinLead) const;
  Status show_life(const std::string& host, const std::string& run_id) const;
  Status finish(const NodeResult& node) const;

  /// For `aggregate` with nothing to name its run: older results were judged already, or were abandoned.
  FileTime earliest_unjudged() const;

  /// So that an earlier run's reports cannot be taken for this one's.
  void retire_reports() const;

  /// Removes the results that are older than `start` and were not counted, unless another job may be waiting for them.
  void remove_stale_results(const ClusterResult& cluster, FileTime start) const;

  /// Waits for the expected nodes until `wait_timeout` has passed without a sign of life from any that is absent.
  /// Where nothing is expected, it learns what to expect from the results.
  std::vector<NodeResult> collect(const RunFilter& run, Expectation& expected, Duration wait_timeout) const;

  Status write_reports(const ClusterResult& cluster, const Expectation& expected, const std::string& markdown) const;

 private:
  std::vector<std::string> reports() const;
  FileTime run_start() const;

  std::filesystem::path directory_;
  bool owns_expected_file_;
};

}  // namespace rw::tool::smoke
