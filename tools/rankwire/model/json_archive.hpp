// Writes and reads JSON by the keys that a type gives its fields; util/archive.hpp shows such a list.
//
// A key that starts with a slash is a JSON pointer. An enum goes by its name_of(), which must throw std::out_of_range
// past the last. A list of names with values is an object.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "topology/system/limits.hpp"
#include "util/archive.hpp"

namespace rw::tool {

/// The conventions of a kind of file. Each kind derives from these, the reports', and says where it differs.
struct JsonFormat {
  using Json = nlohmann::ordered_json;

  static constexpr bool kEmptyTextIsNull = false;
  static constexpr bool kOmitsNull = false;  ///< Otherwise reading demands every key.
  /// As 2^64 - 1, many readers could not hold it.
  static constexpr bool kUnlimitedIsMinusOne = true;

  static bool has_key(const auto& /*owner*/, std::string_view /*key*/) { return true; }

  /// Sees each value before it is read as a T, and may throw.
  template <class T>
  static void check(const auto& /*json*/) {}
};

template <class T>
concept NamedValues = requires(T list) {
  list.front().name = list.front().value;
};

template <class Format = JsonFormat, class T>
typename Format::Json to_json(const T& value);

template <class Format, class Owner>
struct JsonWriter {
  using Json = typename Format::Json;

  const Owner& owner;
  Json object = Json::object();

  void wire_only(const auto&... /*values*/) {}

  JsonWriter& operator()(const char* key, const auto& value) {
    Json json = to_json<Format>(value);
    if (!Format::has_key(owner, key) || (Format::kOmitsNull && json.is_null())) return *this;
    (*key == '/' ? object[typename Json::json_pointer(key)] : object[key]) = std::move(json);
    return *this;
  }
};

template <class Format, class T>
typename Format::Json to_json(const T& value) {
  using Json = typename Format::Json;
  if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (std::is_same_v<T, std::uint64_t> && Format::kUnlimitedIsMinusOne) {
    return value == topology::system::kUnlimited ? Json(-1) : Json(value);
  } else if constexpr (Scalar<T>) {
    return value;
  } else if constexpr (std::is_same_v<T, std::string>) {
    return Format::kEmptyTextIsNull && value.empty() ? Json() : Json(value);
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_json<Format>(*value) : Json();
  } else if constexpr (NamedValues<T>) {
    Json object = Json::object();
    for (const auto& [name, text] : value) object[name] = text;
    return object;
  } else if constexpr (requires { value.begin(); }) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(to_json<Format>(item));
    return array;
  } else {
    JsonWriter<Format, T> writer = {value};
    const_cast<T&>(value).fields(writer);  // `fields` serves both directions; this one only reads
    return std::move(writer.object);
  }
}

/// For a report that shows only some of an object's keys, in an order of its own.
inline JsonFormat::Json only(const JsonFormat::Json& object, std::initializer_list<const char*> keys) {
  JsonFormat::Json some;
  for (const char* key : keys) some[key] = object.at(key);
  return some;
}

/// Throws at the first value that is wrong, and leaves the path to it in `path`.
template <class Format, class T>
void from_json(const typename Format::Json& json, T& value, std::string& path);

template <class Format, class Owner>
struct JsonReader {
  using Json = typename Format::Json;

  const Owner& owner;
  const Json& object;
  std::string& path;

  void wire_only(const auto&... /*values*/) {}

  JsonReader& operator()(const char* key, auto& value) {
    if (!Format::has_key(owner, key)) return *this;
    static const Json kAbsent;
    const std::string step = *key == '/' ? key : std::string("/") + key;
    const typename Json::json_pointer pointer(step);
    path += step;
    from_json<Format>(object.contains(pointer) ? object.at(pointer) : kAbsent, value, path);
    path.resize(path.size() - step.size());
    return *this;
  }
};

template <class Format, class T>
void from_json(const typename Format::Json& json, T& value, std::string& path) {
  using Json = typename Format::Json;
  if (Format::kOmitsNull && json.is_null()) return;
  Format::template check<T>(json);
  if constexpr (std::is_enum_v<T>) {
    for (value = T(); json != name_of(value);) value = T(static_cast<int>(value) + 1);
  } else if constexpr (Scalar<T> || std::is_same_v<T, std::string>) {
    value = json.template get<T>();
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) from_json<Format>(json, value.emplace(), path);
  } else if constexpr (NamedValues<T>) {
    for (const auto& [name, text] : json.template get_ref<const typename Json::object_t&>())
      value.push_back({name, text});
  } else if constexpr (requires { value.begin(); }) {
    const std::size_t length = path.size();
    for (const Json& item : json.template get_ref<const typename Json::array_t&>()) {
      path += '/' + std::to_string(value.size());
      from_json<Format>(item, value.emplace_back(), path);
      path.resize(length);
    }
  } else {
    JsonReader<Format, T> reader = {value, json, path};
    value.fields(reader);
  }
}

}  // namespace rw::tool
