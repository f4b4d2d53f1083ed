#include "rankwire/files/name_claim.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "util/digest.hpp"
#include "util/fd.hpp"

namespace rw::tool::files {

NameClaim::NameClaim(const std::string& stem, const std::vector<std::string>& files) {
  std::filesystem::path marker = stem;
  marker.replace_filename(fmt::format(".{:016x}.claim", digest_of(marker.filename().string())));
  const Fd file(::open(marker.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file && errno == EEXIST) return;  // Any other error will stop the reports too, which then name it.
  if (file) own_marker_ = marker;
  is_granted_ = std::ranges::none_of(files, [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; });
}

NameClaim::~NameClaim() {
  if (!own_marker_.empty()) ::unlink(own_marker_.c_str());
}

}  // namespace rw::tool::files
