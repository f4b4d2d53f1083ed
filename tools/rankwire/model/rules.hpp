// What the sets of rules have in common. Rules read facts and touch nothing.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/finding.hpp"

namespace rw::tool {

/// What a rule makes of a host. With a code it is also a finding: a failure, a warning, or else information.
struct CheckResult {
  Outcome outcome;
  std::string detail;
  std::optional<Code> code = {};
  std::string remedy = {};
  bool follows_policy = false;  ///< Otherwise the rule has chosen the level from its evidence.

  static CheckResult passed(std::string detail) { return {Outcome::kPassed, std::move(detail)}; }
  static CheckResult skipped(std::string detail) { return {Outcome::kSkipped, std::move(detail)}; }
  static CheckResult unknown(std::string detail) { return {Outcome::kUnknown, std::move(detail)}; }
  /// At the catalogue's level, which a policy may raise.
  static CheckResult found(Code code, std::string detail, std::string remedy) {
    return {outcome_of(spec_of(code).level), std::move(detail), code, std::move(remedy), true};
  }

  std::optional<Finding> finding(const std::string& host) const {
    if (!code) return std::nullopt;
    const Level level = outcome == Outcome::kFailed   ? Level::kFail
                        : outcome == Outcome::kWarned ? Level::kWarn
                                                      : Level::kInfo;
    return make_finding(*code, level, {host}, detail, remedy);
  }
};

struct NamedCheckResult {
  const char* rule;
  CheckResult check_result;
};

using CheckResults = std::vector<NamedCheckResult>;

}  // namespace rw::tool
