#pragma once

#include <cstdlib>
#include <functional>
#include <optional>
#include <string>

namespace rw {

/// Looks up an environment variable. Code takes one of these instead of calling getenv, so that tests supply their own.
using Environment = std::function<std::optional<std::string>(const char* name)>;

/// The process's environment. An empty value counts as unset.
inline std::optional<std::string> process_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace rw
