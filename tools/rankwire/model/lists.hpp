// Small operations on lists, for code that runs once and should read as a sentence.
#pragma once

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

namespace rw::tool {

/// `convert` may be a pointer to a member.
auto mapped(const auto& items, const auto& convert) {
  std::vector<std::remove_cvref_t<decltype(std::invoke(convert, *items.begin()))>> values;
  values.reserve(items.size());
  for (const auto& item : items) values.push_back(std::invoke(convert, item));
  return values;
}

template <class T>
std::vector<T> filtered(std::vector<T> items, const auto& is_kept) {
  std::erase_if(items, [&](const T& item) { return !std::invoke(is_kept, item); });
  return items;
}

template <class Projection = std::identity>
bool has(const auto& items, const auto& value, Projection projection = {}) {
  return std::ranges::find(items, value, projection) != std::ranges::end(items);
}

template <class T>
void append(std::vector<T>& items, std::vector<T> more) {
  items.insert(items.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

/// "a, b", or with another separator.
std::string listed(const auto& items, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(items, separator));
}

}  // namespace rw::tool
