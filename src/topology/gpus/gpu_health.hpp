// The state of a GPU and its driver at one moment, from either vendor. An empty optional is unknown, and never healthy.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rw::topology::gpus {

enum class DriverState : std::uint8_t {
  kNotAsked,  ///< The facts are not those of a live host.
  kAnswered,
  kUnavailable,  ///< The library is absent, or does not start.
  kHung,
};

inline const char* name_of(DriverState state) {
  return std::array{"unknown", "ok", "unavailable", "hung"}.at(static_cast<int>(state));
}

struct MigInstance {
  std::string uuid;
  std::string name = {};
  std::optional<unsigned> gpu_instance = {};
  std::optional<unsigned> compute_instance = {};

  void fields(auto& field) {
    field("uuid", uuid)("name", name)("gpu_instance", gpu_instance)("compute_instance", compute_instance);
  }
};

struct GpuProcess {
  int pid = 0;  ///< As the driver sees it, outside any container.
  std::optional<std::uint64_t> bytes = {};
  std::string name = {};  ///< Empty if this process cannot see that one.

  void fields(auto& field) { field("pid", pid)("name", name)("hbm_bytes", bytes); }
};

/// An idle GPU may lower both figures to save power.
struct PcieLink {
  std::optional<unsigned> width = {};
  std::optional<unsigned> max_width = {};
  std::optional<unsigned> generation = {};
  std::optional<unsigned> max_generation = {};  ///< The best that both the card and its slot allow.

  void fields(auto& archive) { archive(width, max_width, generation, max_generation); }
};

struct GpuHealth {
  std::string bus_id;
  std::string firmware = {};
  std::optional<std::uint64_t> used_bytes = {};
  std::optional<std::uint64_t> free_bytes = {};
  std::optional<std::vector<GpuProcess>> processes = {};

  std::optional<std::uint64_t> uncorrected_errors = {};  ///< Since the driver was loaded, as are the corrected ones.
  std::optional<std::uint64_t> corrected_errors = {};
  std::optional<std::uint64_t> repairs = {};  ///< Rows remapped, or pages retired.
  std::optional<bool> repair_pending = {};
  std::optional<bool> repair_failed = {};
  std::string recovery = {};  ///< What the driver asks for, such as "a reset".

  /// What holds the clocks down, apart from idleness and the ordinary power cap.
  std::optional<std::vector<std::string>> slowdowns = {};
  std::optional<unsigned> temperature_c = {};
  std::optional<unsigned> power_w = {};
  std::optional<unsigned> clock_mhz = {};
  std::optional<unsigned> busy_percent = {};
  PcieLink link = {};

  void fields(auto& archive) {
    archive(bus_id, firmware, used_bytes, free_bytes, processes, uncorrected_errors, corrected_errors, repairs,
            repair_pending, repair_failed, recovery, slowdowns, temperature_c, power_w, clock_mhz, busy_percent, link);
  }
};

}  // namespace rw::topology::gpus
