#include "rankwire/paste/glued_words.hpp"

#include <algorithm>
#include <array>

namespace rw::tool::paste {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t kMaxParts = 1 << 16;
constexpr std::array kNumbered = {"GPU"sv, "NIC"sv, "NV"sv, "mlx5_"sv, "mlx4_"sv};
constexpr std::array kPlain = {"SYS"sv, "NODE"sv, "PHB"sv, "PXB"sv,  "PIX"sv,      "X"sv,
                               "N/A"sv, "GPU"sv,  "CPU"sv, "NUMA"sv, "Affinity"sv, "ID"sv};

/// Zero if `text` starts with no word of a table.
std::size_t length_of_first(std::string_view text) {
  const auto span_of = [&](std::string_view letters, std::size_t from) {
    return std::min(text.find_first_not_of(letters, from), text.size());
  };
  for (const std::string_view stem : kNumbered) {
    if (!text.starts_with(stem)) continue;
    if (const std::size_t end = span_of("0123456789", stem.size()); end > stem.size()) return end;
  }
  for (const std::string_view word : kPlain) {
    if (text.starts_with(word)) return word.size();
  }
  // Not so the rest of "NV180-51", in which the two numbers cannot be told apart.
  return text[0] == '-' || text[0] == ',' ? 0 : span_of("0123456789,-", 0);
}

}  // namespace

void part_glued_words(const std::vector<std::string_view>& words, std::vector<std::string_view>& parted) {
  parted.clear();
  for (const std::string_view word : words) {
    const std::size_t before = parted.size();
    std::string_view rest = word;
    while (!rest.empty() && parted.size() < kMaxParts) {
      const std::size_t length = length_of_first(rest);
      if (length == 0) break;
      parted.push_back(rest.substr(0, length));
      rest.remove_prefix(length);
    }
    if (rest.empty()) continue;
    parted.resize(before);
    parted.push_back(word);
  }
}

}  // namespace rw::tool::paste
