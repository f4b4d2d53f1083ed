// The commands, as typed. Each has an execute() that gives the exit status.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cli/bench_flags.hpp"
#include "diagnose/preflight_config.hpp"
#include "diagnose/smoke/config.hpp"

namespace rw {

struct RunCommand {
  int ranks = 0;
  std::vector<std::string> program;
};

struct BenchCommand {
  BenchFlags flags;
  std::optional<std::string> device;
  std::optional<int> ranks_per_node;
  std::vector<std::string> arguments;  ///< The whole command line, for the ranks that this process may start.
};

struct PreflightCommand {
  PreflightFlags flags;
  std::optional<std::string> device;
  std::string dump_path = "output/preflight";
  std::optional<std::string> report_file_name;
  int dist_timeout_sec = 0;  ///< Zero defers to RANKWIRE_TIMEOUT.
  bool disable_pdf = false;
  std::optional<std::string> baseline;
  bool strict = false;
  bool primus_compatible = false;
  std::optional<int> ranks_per_node;
  std::vector<std::string> arguments;
};

struct SmokeCommand {
  enum class Part : std::uint8_t { kBoth, kRun, kAggregate };

  Part part = Part::kBoth;
  SmokeConfig node;
  ClusterConfig cluster;
  std::string dump_path = "output/preflight";
  std::optional<std::string> run_id;
  bool keep_old_results = false;
  std::optional<int> expected_nodes;
  std::optional<std::string> expected_nodelist_file;
  double wait_seconds = 60;
  bool primus_compatible = false;
};

struct PlanCommand {
  std::vector<std::string> snapshots;
  bool json = false;
  std::optional<int> ranks_per_node;
  std::vector<std::string> arguments;
};

struct TopoCommand {
  std::vector<std::string> files;  ///< None for this machine.
  bool json = false;
  bool probe = false;
  bool diff = false;
  std::optional<std::string> gpus;
  std::optional<int> pick;
  std::optional<std::string> svg;  ///< A path, as is the next. "-" is standard output.
  std::optional<std::string> save;
  bool redact = false;
  std::string redact_key;
};

/// Parsing has said all there is to say: help, the version or a usage error.
struct Finished {
  int exit_status = 0;
};

using Command =
    std::variant<Finished, RunCommand, BenchCommand, PreflightCommand, SmokeCommand, PlanCommand, TopoCommand>;

/// `arguments` lack the program's name.
Command parse_arguments(const std::vector<std::string>& arguments);

inline int execute(const Finished& finished) { return finished.exit_status; }
int execute(const RunCommand& command);
int execute(const BenchCommand& command);
int execute(const PreflightCommand& command);
int execute(const SmokeCommand& command);
int execute(const PlanCommand& command);
int execute(const TopoCommand& command);

}  // namespace rw
