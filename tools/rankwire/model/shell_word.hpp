// Names come from hosts, snapshots and users, and end up in lines that people paste into a shell.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace rw::tool {

/// `text` as one word in which a shell finds nothing to run or expand. An ordinary name is left as it is.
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

}  // namespace rw::tool
