#pragma once

#include <optional>

namespace rw {

/// "And" over yes, no and unknown: one no settles it, and an unknown never turns into a yes.
inline std::optional<bool> logical_and(std::optional<bool> a, std::optional<bool> b) {
  if (a == false || b == false) return false;
  return a && b ? std::optional(true) : std::nullopt;
}

}  // namespace rw
