#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace rw {

/// The whole of `text` as a number, whatever the locale.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional<Number>(value) : std::nullopt;
}

}  // namespace rw
