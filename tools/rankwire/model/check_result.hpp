#pragma once

#include <optional>
#include <string>
#include <utility>

#include "rankwire/model/finding.hpp"

namespace rw::tool {

/// What a rule makes of a host. With a code it is also a finding: a failure, a warning, or else information.
struct CheckResult {
  Outcome outcome;
  std::string detail;
  const char* code = nullptr;
  std::string remedy = {};

  static CheckResult passed(std::string detail) { return {Outcome::kPassed, std::move(detail)}; }
  static CheckResult skipped(std::string detail) { return {Outcome::kSkipped, std::move(detail)}; }
  static CheckResult unknown(std::string detail) { return {Outcome::kUnknown, std::move(detail)}; }
  static CheckResult warned(const char* code, std::string detail, std::string remedy) {
    return {Outcome::kWarned, std::move(detail), code, std::move(remedy)};
  }
  static CheckResult failed(const char* code, std::string detail, std::string remedy) {
    return {Outcome::kFailed, std::move(detail), code, std::move(remedy)};
  }

  std::optional<Finding> finding(const std::string& host) const {
    if (code == nullptr) return std::nullopt;
    const Level level = outcome == Outcome::kFailed   ? Level::kFail
                        : outcome == Outcome::kWarned ? Level::kWarn
                                                      : Level::kInfo;
    return Finding{code, level, {host}, detail, remedy};
  }
};

}  // namespace rw::tool
