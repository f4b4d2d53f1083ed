#include "plan/name_filter.hpp"

#include "util/text.hpp"

namespace rw::plan {

NameFilter::NameFilter(std::string_view text) {
  const auto take = [&](char mark) {
    const bool is_there = text.starts_with(mark);
    text.remove_prefix(is_there ? 1 : 0);
    return is_there;
  };
  text = trim(text);
  excludes_ = take('^');
  is_exact_ = take('=');
  for (const std::string_view item : split(text, ',')) {
    const std::string_view bare = item.substr(item.starts_with('=') ? 1 : 0);
    const std::size_t colon = std::min(bare.find(':'), bare.size());
    const std::string_view rest = bare.substr(std::min(colon + 1, bare.size()));  // NCCL allows more after the port
    entries_.push_back({std::string(item), std::string(bare.substr(0, colon)),
                        parse_number<int>(rest.substr(0, rest.find(':'))).value_or(0), is_exact_ || bare != item});
  }
}

bool NameFilter::matches(const Entry& entry, std::string_view name, int port) const {
  return (entry.is_exact ? name == entry.name : name.starts_with(entry.name)) &&
         (entry.port == 0 || port == 0 || entry.port == port);
}

bool NameFilter::allows(std::string_view name, int port) const {
  const bool is_listed =
      std::any_of(entries_.begin(), entries_.end(), [&](const Entry& entry) { return matches(entry, name, port); });
  return entries_.empty() || is_listed != excludes_;
}

}  // namespace rw::plan
