#pragma once

#include <string>
#include <vector>

namespace rw {

/// Ascending numbers as "0-3,8".
inline std::string show_ranges(const std::vector<int>& numbers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    text += (first == 0 ? "" : ",") + std::to_string(numbers[first]);
    if (last != first) text += '-' + std::to_string(numbers[last]);
  }
  return text;
}

}  // namespace rw
