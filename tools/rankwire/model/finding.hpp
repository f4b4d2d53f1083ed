#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "rankwire/model/lists.hpp"

namespace rw::tool {

enum class Level : std::uint8_t { kInfo, kWarn, kFail };

enum class Code : std::uint8_t {
#define RW_FINDING(id, ...) id,
#include "rankwire/model/catalogue.def"
#undef RW_FINDING
};

/// The word that starts a reason in smoke's results, as in Primus's. It also chooses the section of smoke's report.
enum class Topic : std::uint8_t {
  kNode,
  kGpuVisibility,
  kGpuProcesses,
  kGpuLink,
  kGpu,
  kXgmi,
  kRccl,
  kDmesg,
  kNic,
  kHostLimits,
  kTooling,
  kToolingInventory,
  kDrift
};

/// What a command may demand of a node. A finding that breaks a demand fails, whatever its usual level.
enum class Requirement : std::uint8_t {
  kNone,
  kGpus,
  kExclusiveGpus,  ///< No other program holds one.
  kRdma,
  kFullSpeed,
  kCoverage,  ///< Every check ran, and could tell.
};

struct FindingSpec {
  std::string_view code;
  Level level = Level::kInfo;
  Topic topic = Topic::kNode;
  Requirement breaks = Requirement::kNone;
};

inline constexpr FindingSpec kCatalogue[] = {
#define RW_FINDING(id, code, level, topic, breaks) {code, Level::level, Topic::topic, Requirement::breaks},
#include "rankwire/model/catalogue.def"
#undef RW_FINDING
};

constexpr const FindingSpec& spec_of(Code code) { return kCatalogue[static_cast<int>(code)]; }

/// One cause of trouble.
struct Finding {
  std::string code;  ///< Text, because a stored result may come from a version with other codes.
  Level level = Level::kInfo;
  std::vector<std::string> hosts;
  std::string message;  ///< The evidence.
  std::string remedy;
  std::vector<int> ranks = {};  ///< The ranks at fault, where a host is too coarse.
  std::string direction = {};   ///< Of a slow link: "a->b", or "both".

  void fields(auto& field) {
    field("code", code)("level", level)("hosts", hosts)("ranks", ranks);
    field("message", message)("remedy", remedy)("direction", direction);
  }

  bool is(std::same_as<Code> auto... any) const { return ((code == spec_of(any).code) || ...); }

  FindingSpec spec() const {
    const auto* const found = std::ranges::find(kCatalogue, code, &FindingSpec::code);
    return found != std::end(kCatalogue) ? *found : FindingSpec();
  }
};

inline Finding make_finding(Code code, Level level, std::vector<std::string> hosts, std::string message,
                            std::string remedy, std::vector<int> ranks = {}) {
  return {std::string(spec_of(code).code),
          level,
          std::move(hosts),
          std::move(message),
          std::move(remedy),
          std::move(ranks)};
}

/// At the catalogue's level.
inline Finding make_finding(Code code, std::vector<std::string> hosts, std::string message, std::string remedy,
                            std::vector<int> ranks = {}) {
  return make_finding(code, spec_of(code).level, std::move(hosts), std::move(message), std::move(remedy),
                      std::move(ranks));
}

/// How a check or a test ended. Skipped: it did not run. Unknown: it ran and could not tell.
enum class Outcome : std::uint8_t { kPassed, kWarned, kFailed, kSkipped, kUnknown };

inline const char* name_of(Level level) { return std::array{"info", "warn", "fail"}.at(static_cast<int>(level)); }

inline const char* name_of(Topic topic) {
  return std::array{"node", "gpu_visibility", "gpu_processes", "gpu_link",          "gpu",  "xgmi", "rccl", "dmesg",
                    "nic",  "host_limits",    "tooling",       "tooling_inventory", "drift"}
      .at(static_cast<int>(topic));
}

inline const char* name_of(Outcome outcome) {
  return std::array{"passed", "warned", "failed", "skipped", "unknown"}.at(static_cast<int>(outcome));
}

inline Outcome outcome_of(Level level) {
  return std::array{Outcome::kPassed, Outcome::kWarned, Outcome::kFailed}.at(static_cast<int>(level));
}

/// The status of a job or a host whose worst finding has this level.
inline const char* status_name(Level level) { return std::array{"OK", "WARN", "FAIL"}.at(static_cast<int>(level)); }

inline Level worst_level(const std::vector<Finding>& findings) {
  Level worst = Level::kInfo;
  for (const Finding& finding : findings) worst = std::max(worst, finding.level);
  return worst;
}

}  // namespace rw::tool
