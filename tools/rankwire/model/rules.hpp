// What the sets of rules have in common. Rules read facts and touch nothing.
#pragma once

#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "rankwire/model/check_result.hpp"

namespace rw::tool {

struct NamedCheckResult {
  const char* rule;
  CheckResult check_result;
};

using CheckResults = std::vector<NamedCheckResult>;

/// "a, b", or with another separator.
std::string listed(const auto& items, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(items, separator));
}

}  // namespace rw::tool
