#pragma once

#include <fcntl.h>

#include <optional>
#include <string>

#include "topology/system/system_root.hpp"
#include "util/fd.hpp"

namespace rw::topology::system {

/// The little-endian number at an offset of a file. Empty if the file ends sooner, as sysfs makes it for some users.
template <class Number>
std::optional<Number> number_at(const SystemRoot& root, const std::string& path, off_t offset) {
  const Fd file(::open(root.locate(path).c_str(), O_RDONLY | O_CLOEXEC));
  Number value{};
  return ::pread(file.get(), &value, sizeof value, offset) == sizeof value ? std::optional(value) : std::nullopt;
}

}  // namespace rw::topology::system
