// What the sets of rules have in common. Rules read facts and touch nothing.
#pragma once

#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "diagnose/ruling.hpp"

namespace rw {

struct NamedRuling {
  const char* rule;
  Ruling ruling;
};

using Rulings = std::vector<NamedRuling>;

/// "a, b", or with another separator.
std::string listed(const auto& items, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(items, separator));
}

}  // namespace rw
