// What one node says of itself, as plain data. It reaches the node that aggregates as a JSON file.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "rankwire/checks/drift.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::smoke::verdicts {

struct GpuResult {
  int gpu = 0;                  ///< As `topo` numbers it.
  std::string status = "SKIP";  ///< Of its test: or "PASS", "FAIL" or "TIMEOUT".
  std::string reason = {};
  double seconds = 0;
  std::string model = {};
  std::optional<std::uint64_t> memory_bytes = {};
  topology::gpus::GpuHealth health =
      {};  ///< Its use is from before the test. The rest is from under load, if there was one.
  bool was_loaded = false;
  std::optional<double> gemm_tflops = {};
  std::optional<double> copy_gbs = {};
};

struct PortResult {
  topology::net::RdmaPort port = {};
  std::string physical_state = {};
  bool is_selected = false;
  std::optional<std::uint64_t> mtu = {};
  int gids = 0;
  int roce_v2_gids = 0;
  std::optional<std::uint64_t> link_errors = {};
};

struct AllReduceResult {
  std::string status = {};  ///< "PASS", "FAIL" or "TIMEOUT".
  std::optional<double> gbs = {};
  std::string error = {};
  std::string library = {};

  void fields(auto& archive) { archive(status, gbs, error, library); }
};

struct Tool {
  std::string name;
  std::string path = {};  ///< Empty if it is not on the PATH.
};

struct ClockFacts {
  double unix_seconds = 0;
  std::optional<bool> is_synchronised = {};
  std::optional<double> ahead_seconds = {};  ///< Of the clock that stamps files in the dump path.
};

struct NodeResult {
  std::string host;
  std::string run_id = {};
  int node_rank = -1;  ///< Negative for a node that left no result.
  int nodes = 0;       ///< How many the launcher started, and which. Zero and empty if it does not say.
  std::string node_list = {};
  double seconds = 0;
  std::vector<Finding> findings = {};
  std::vector<Check> checks = {};

  std::vector<checks::Trait> fingerprint = {};
  std::optional<int> expected_gpus = {};
  std::vector<GpuResult> gpus = {};
  std::optional<AllReduceResult> all_reduce = {};
  std::vector<PortResult> ports = {};
  std::optional<std::uint64_t> locked_bytes = {};
  std::optional<std::uint64_t> shm_free_bytes = {};
  std::optional<double> driver_seconds = {};
  std::vector<Tool> tools = {};
  ClockFacts clock = {};

  bool reported() const { return node_rank >= 0; }
  bool passed() const { return worst_level(findings) != Level::kFail; }
  const char* status() const { return passed() ? "PASS" : "FAIL"; }

  /// Each failure as one line: its topic, its message and its code.
  std::vector<std::string> fail_reasons() const {
    std::vector<std::string> reasons;
    for (const Finding& finding : findings) {
      if (finding.level != Level::kFail) continue;
      reasons.push_back(fmt::format("{}: {} ({})", name_of(finding.spec().topic), finding.message, finding.code));
    }
    return reasons;
  }
};

}  // namespace rw::tool::smoke::verdicts
