// The two lists of hosts that a launch script reads after `smoke` or `preflight`. Runs may share them: a node stays in
// the failing list, and out of the other, until a run that began later passes what it failed.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "rankwire/model/node_marks.hpp"
#include "util/status.hpp"

namespace rw::tool::report {

inline constexpr const char* kPassingNodesFile = "passing_nodes.txt";
inline constexpr const char* kFailingNodesFile = "failing_nodes.txt";

/// Whether it can name a file, and stand unquoted in a list and on a command line.
bool is_host_name(std::string_view name);

/// The hosts of a list in SLURM's form. None if it is malformed, or holds what is no host's name.
std::vector<std::string> hosts_in(std::string_view list);

/// Each line is a host, or a list in SLURM's form. `role` is what the user knows the file as.
Result<std::vector<std::string>> read_host_list(std::string_view role, const std::string& path);

class NodeLists {
 public:
  /// Make it before the run tests anything: the run can undo only the failures that are on record now.
  explicit NodeLists(std::string directory);

  /// All that update() writes.
  static std::vector<std::string> files_in(const std::string& directory);

  bool passes(const std::string& host) const;

  /// So that an earlier run's passes cannot be taken for this one's. It needs no space on the disk.
  void withdraw_passes() const;

  /// Writes both lists, even when empty; after an error none passes. Gives a line for each node that passed this run
  /// and stays failing. `run` is unique to the run, and the marks replace those that it gave before.
  Result<std::vector<std::string>> update(const NodeMarks& marks, const std::string& run) const;

 private:
  std::string directory_;
  std::set<std::string> earlier_runs_;
};

}  // namespace rw::tool::report
