// What one node says of itself, as plain data. It reaches the node that aggregates as a JSON file, whose
// keys are Primus's where it has any.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "rankwire/checks/drift.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::smoke {

using topology::gpus::GpuHealth;

struct GpuResult {
  int gpu = 0;                  ///< As `topo` numbers it.
  std::string status = "SKIP";  ///< Of its test: or "PASS", "FAIL" or "TIMEOUT".
  std::string reason = {};
  double seconds = 0;
  std::string model = {};
  std::optional<std::uint64_t> memory_bytes = {};
  GpuHealth health = {};  ///< Its use is from before the test. The rest is from under load, if there was one.
  bool was_loaded = false;
  std::optional<double> gemm_tflops = {};
  std::optional<double> copy_gbs = {};

  void fields(auto& field) {
    field("gpu", gpu);
    field("status", status);
    field("reason", reason);
    field("duration_sec", seconds);
    field("/details/model", model);
    field("/details/hbm_pre_touch_used_bytes", health.used_bytes);
    field("/details/hbm_pre_touch_free_bytes", health.free_bytes);
    field("/details/gfx_activity_pct", health.busy_percent);
    field("/details/processes", health.processes);
    field("/details/gemm_tflops", gemm_tflops);
    field("/details/hbm_gbs", copy_gbs);
    field("/details/low_level/pci_bdf", health.bus_id);
    field("/details/low_level/hbm_total_bytes", memory_bytes);
    field("/details/low_level/under_load", was_loaded);
    field("/details/low_level/pcie_link_width", health.link.width);
    field("/details/low_level/pcie_max_link_width", health.link.max_width);
    field("/details/low_level/pcie_generation", health.link.generation);
    field("/details/low_level/pcie_max_generation", health.link.max_generation);
    field("/details/low_level/ecc_uncorrectable_total", health.uncorrected_errors);
    field("/details/low_level/ecc_correctable_total", health.corrected_errors);
    field("/details/low_level/memory_repairs", health.repairs);
    field("/details/low_level/slowdowns", health.slowdowns);
    field("/details/low_level/temperature_c", health.temperature_c);
    field("/details/low_level/power_avg_w", health.power_w);
    field("/details/low_level/gfx_clock_mhz", health.clock_mhz);
  }
};

struct PortResult {
  topology::net::RdmaPort port = {};
  std::string physical_state = {};
  bool is_selected = false;
  std::optional<std::uint64_t> mtu = {};
  int gids = 0;
  int roce_v2_gids = 0;
  std::optional<std::uint64_t> link_errors = {};

  void fields(auto& field) {
    field("device", port.device);
    field("port", port.port);
    field("selected", is_selected);
    field("link_layer", port.link_layer);
    field("state", port.state);
    field("phys_state", physical_state);
    field("rate_gbps", port.rate_gbps);
    field("ifname", port.interface);
    field("mtu", mtu);
    field("gid_count", gids);
    field("rocev2_gid_count", roce_v2_gids);
    field("link_errors", link_errors);
    field("link_downs", port.link_downs);
    field("pcie_link_width", port.pcie_width);
    field("pcie_link_gts", port.pcie_gts);
  }
};

struct AllReduceResult {
  std::string status = {};  ///< "PASS", "FAIL", "TIMEOUT", or "SKIP" if this build cannot run it.
  std::optional<double> gbs = {};
  std::string error = {};
  std::string library = {};

  void fields(auto& field) { field("status", status)("gbs", gbs)("error", error)("library", library); }
};

/// These are looked for on every node. Any other is listed only because it was required.
inline constexpr std::array<std::string_view, 4> kInventoryTools = {"amd-smi", "lsof", "nvidia-smi", "rocm-smi"};

struct Tool {
  std::string name;
  std::string path = {};                 ///< Empty if it is not on the PATH.
  std::optional<bool> is_required = {};  ///< A stored result may not say.

  void fields(auto& field) { field("name", name)("path", path)("required", is_required); }
};

struct ClockFacts {
  double unix_seconds = 0;
  std::optional<bool> is_synchronised = {};
  std::optional<double> ahead_seconds = {};  ///< Of the clock that stamps files in the dump path.
};

/// Of an even number, the upper of the middle two.
inline double upper_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

inline std::string reason_of(const Finding& failure) {
  return fmt::format("{}: {} ({})", name_of(failure.spec().topic), failure.message, failure.code);
}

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

  std::vector<std::string> fail_reasons() const {
    std::vector<std::string> reasons;
    for (const Finding& finding : findings) {
      if (finding.level == Level::kFail) reasons.push_back(reason_of(finding));
    }
    return reasons;
  }

  void fields(auto& field) {
    field("host", host);
    field("run_id", run_id);
    field("node_rank", node_rank);
    field("/launch/nodes", nodes);
    field("/launch/nodelist", node_list);
    field("duration_sec", seconds);
    field("findings", findings);
    field("/tier1/per_gpu", gpus);
    field("/tier1/gpu_visibility/expected_gpus", expected_gpus);
    field("/tier1/fingerprint", fingerprint);
    field("/tier1/nics/ports", ports);
    field("/tier1/host_limits/memlock_soft_bytes", locked_bytes);
    field("/tier1/host_limits/shm_avail_bytes", shm_free_bytes);
    field("/tier1/tooling/latency_sec", driver_seconds);
    field("/tier1/tooling_inventory/tools", tools);
    field("/tier1/clock/wall_time_unix", clock.unix_seconds);
    field("/tier1/clock/synchronised", clock.is_synchronised);
    field("/tier1/clock/ahead_of_storage_sec", clock.ahead_seconds);
    field("/tier2/rccl", all_reduce);
    field("checks", checks);
  }
};

}  // namespace rw::tool::smoke
