// Amounts and names, as messages show them.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rankwire/model/lists.hpp"
#include "topology/system/limits.hpp"

namespace rw::tool {

/// Names come from hosts, snapshots and users, and end up in lines that people paste into a shell. This is `text` as
/// one word in which a shell finds nothing to run or expand. An ordinary name is left as it is.
inline std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || (c & 0x80) != 0 ||
           std::string_view("_-.,:/=+@%^").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  // Not the usual backslash, which Markdown would double.
  for (const char c : text) word += c == '\'' ? R"('"'"')" : std::string(1, c);
  return word + "'";
}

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

/// Three digits or more, with no exponent: "0.00123", "12.3", "1234".
inline std::string show_figure(double value) {
  const int decimals = std::isnormal(value) ? 2 - static_cast<int>(std::floor(std::log10(std::abs(value)))) : 0;
  return fmt::format("{:.{}f}", value, std::clamp(decimals, 0, 6));
}

/// Every measured rate has this unit, 10^9 bytes a second, so that a finding can be compared with a picture.
inline std::string show_gbs(double gbs) { return show_figure(gbs) + " GB/s"; }

/// "a, b", and after a few, how many more there are.
inline std::string name_some(const std::vector<std::string>& items) {
  constexpr std::size_t kMaxNamed = 8;
  if (items.size() <= kMaxNamed) return listed(items);
  return fmt::format("{} and {} more", listed(std::span(items).first(kMaxNamed)), items.size() - kMaxNamed);
}

inline std::string name_hosts(const std::vector<std::string>& hosts) { return name_some(mapped(hosts, shell_word)); }

/// "1 rank", "2 ranks".
std::string count_of(auto count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace rw::tool
