#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace rw::tool {

enum class Level : std::uint8_t { kInfo, kWarn, kFail };

/// One cause of trouble. docs/findings.md lists the codes.
struct Finding {
  std::string code;  ///< Stable, for scripts.
  Level level = Level::kInfo;
  std::vector<std::string> hosts;
  std::string message;  ///< The evidence.
  std::string remedy;
  std::vector<int> ranks = {};  ///< The ranks at fault, where a host is too coarse.
  std::string direction = {};   ///< Of a slow link: "a->b", or "both".

  void fields(auto& archive) { archive(code, level, hosts, message, remedy, ranks, direction); }
};

/// How a check or a test ended. Skipped: it did not run. Unknown: it ran and could not tell.
enum class Outcome : std::uint8_t { kPassed, kWarned, kFailed, kSkipped, kUnknown };

inline const char* name_of(Level level) { return std::array{"info", "warn", "fail"}.at(static_cast<int>(level)); }

inline const char* name_of(Outcome outcome) {
  return std::array{"passed", "warned", "failed", "skipped", "unknown"}.at(static_cast<int>(outcome));
}

/// The status of a job or a host whose worst finding has this level.
inline const char* status_name(Level level) { return std::array{"OK", "WARN", "FAIL"}.at(static_cast<int>(level)); }

inline Level worst_level(const std::vector<Finding>& findings) {
  Level worst = Level::kInfo;
  for (const Finding& finding : findings) worst = std::max(worst, finding.level);
  return worst;
}

}  // namespace rw::tool
