#pragma once

#include <cstdint>
#include <string_view>

#include "util/status.hpp"

namespace rw::tool {

/// Who runs the calls on device memory.
enum class Backend : std::uint8_t { kRankwire, kNccl, kBoth };

inline Result<Backend> parse_backend(std::string_view text) {
  if (text == "rankwire") return Backend::kRankwire;
  if (text == "nccl") return Backend::kNccl;
  if (text == "both") return Backend::kBoth;
  return invalid_argument("--backend is '{}'; it must be one of rankwire, nccl, both", text);
}

}  // namespace rw::tool
