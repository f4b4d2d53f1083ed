// What every JSON output has in common.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/finding.hpp"
#include "rankwire/model/json_archive.hpp"

namespace rw::tool::report {

using Json = JsonFormat::Json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

template <class T, class Convert>
Json each(const std::vector<T>& items, Convert convert) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

inline Json finding_json(const Finding& finding) {
  Json json = to_json(finding);
  if (finding.direction.empty()) json.erase("direction");
  return json;
}

/// Names come from the system and from users, so bytes that are not UTF-8 are replaced rather than refused.
inline std::string json_text(const Json& document, int indent = 2) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace rw::tool::report
