#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "topology/system/limits.hpp"

#include "rankwire/model/shell_word.hpp"

namespace rw::tool {

/// The "MB" of the size flags and of the reports' columns. Rates are in 10^9 bytes a second.
inline constexpr std::uint64_t kMebibyte = 1 << 20;

inline std::string show_bytes(std::uint64_t bytes) {
  if (bytes == topology::system::kUnlimited) return "unlimited";
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024; amount /= 1024) ++unit;
  return fmt::format("{:.4g} {}", amount, kUnits.at(unit));
}

/// A rate that is given in 10^9 bytes a second.
inline std::string show_gbs(double gbs) {
  return gbs < 1 ? fmt::format("{:.3g} MB/s", std::min(gbs * 1e3, 999.0)) : fmt::format("{:.3g} GB/s", gbs);
}

/// "a, b", and after a few, how many more there are.
inline std::string name_some(const std::vector<std::string>& items) {
  constexpr std::size_t kMaxNamed = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), kMaxNamed); ++i) text += (i == 0 ? "" : ", ") + items[i];
  return items.size() > kMaxNamed ? fmt::format("{} and {} more", text, items.size() - kMaxNamed) : text;
}

inline std::string name_hosts(std::vector<std::string> hosts) {
  for (std::string& host : hosts) host = shell_word(host);
  return name_some(hosts);
}

/// "1 rank", "2 ranks".
std::string count_of(auto count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace rw::tool
