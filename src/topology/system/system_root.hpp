#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "util/fd.hpp"

namespace rw::topology::system {

/// The tree that holds /sys, /proc and /etc: the live one, or a copy. Paths are written as on the live system.
/// Kernels and containers differ in what they show, so what cannot be read is empty rather than an error.
class SystemRoot {
 public:
  explicit SystemRoot(std::string directory = "") : directory_(std::move(directory)) {}

  bool is_live() const { return directory_.empty(); }
  std::string locate(const std::string& path) const { return directory_ + path; }
  bool exists(const std::string& path) const;

  /// A file's contents, without the white space around them.
  std::string text(const std::string& path) const;

  /// The number that a file starts with. Empty if there is none or it is negative, which is how sysfs says "unknown".
  std::optional<std::uint64_t> number(const std::string& path) const;

  /// The names in a directory, sorted.
  std::vector<std::string> list(const std::string& path) const;

  /// The last part of a symbolic link's target.
  std::string link_name(const std::string& path) const;

 private:
  std::string directory_;
};

/// The little-endian number at an offset of a file. Empty if the file ends sooner, as sysfs makes it for some users.
template <class Number>
std::optional<Number> number_at(const SystemRoot& root, const std::string& path, off_t offset) {
  const Fd file(::open(root.locate(path).c_str(), O_RDONLY | O_CLOEXEC));
  Number value{};
  return ::pread(file.get(), &value, sizeof value, offset) == sizeof value ? std::optional(value) : std::nullopt;
}

/// The decimal or 0x number that `text` starts with.
std::optional<std::uint64_t> leading_number(std::string_view text);

/// The rest of the first line of `text` that starts with `key`, trimmed.
std::string value_after(std::string_view text, std::string_view key);

}  // namespace rw::topology::system
