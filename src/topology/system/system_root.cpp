#include "topology/system/system_root.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "util/text.hpp"

namespace rw::topology::system {

bool SystemRoot::exists(const std::string& path) const {
  std::error_code ignored;
  return std::filesystem::exists(locate(path), ignored);
}

std::string SystemRoot::text(const std::string& path) const {
  // Some sysfs files open but fail to read, such as the speed of a link that is down. This form does not throw then.
  std::ostringstream contents;
  contents << std::ifstream(locate(path)).rdbuf();
  return std::string(trim(contents.str()));
}

std::optional<std::uint64_t> SystemRoot::number(const std::string& path) const { return leading_number(text(path)); }

std::vector<std::string> SystemRoot::list(const std::string& path) const {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(locate(path), error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string SystemRoot::link_name(const std::string& path) const {
  std::error_code ignored;
  return std::filesystem::read_symlink(locate(path), ignored).filename();
}

std::optional<std::uint64_t> leading_number(std::string_view text) {
  const bool hex = text.starts_with("0x");
  if (hex) text.remove_prefix(2);
  std::uint64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value, hex ? 16 : 10).ec != std::errc()) return {};
  return value;
}

std::string value_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(key)) return std::string(trim(line.substr(key.size())));
  }
  return {};
}

}  // namespace rw::topology::system
