#include "rankwire/files/whole_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "util/digest.hpp"
#include "util/random.hpp"

namespace rw::tool::files {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAclAttribute = "system.posix_acl_access";

struct Permissions {
  mode_t mode = 0;
  uid_t owner = 0;
  gid_t group = 0;
  std::string acl;

  bool operator==(const Permissions&) const = default;
};

std::optional<Permissions> permissions_of(const fs::path& file) {
  struct stat status {};
  if (::lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  std::string acl(std::max<ssize_t>(::getxattr(file.c_str(), kAclAttribute, nullptr, 0), 0), '\0');
  acl.resize(std::max<ssize_t>(::getxattr(file.c_str(), kAclAttribute, acl.data(), acl.size()), 0));
  return Permissions{status.st_mode & ACCESSPERMS, status.st_uid, status.st_gid, acl};
}

/// Only root can change a file's owner. If its group cannot be kept either, the new group gets only others' rights.
void grant(const Fd& file, const Permissions& old) {
  const bool keeps_group = ::fchown(file.get(), old.owner, old.group) == 0 || ::fchown(file.get(), -1, old.group) == 0;
  if (old.acl.empty()) {
    ::fremovexattr(file.get(), kAclAttribute);
  } else {
    ::fsetxattr(file.get(), kAclAttribute, old.acl.data(), old.acl.size(), 0);
  }
  ::fchmod(file.get(), keeps_group ? old.mode : (old.mode & ~S_IRWXG) | (old.mode & S_IRWXO) << 3);
}

bool is_open_as(int descriptor, const struct stat& file) {
  struct stat open {};
  return ::fstat(descriptor, &open) == 0 && open.st_dev == file.st_dev && open.st_ino == file.st_ino;
}

/// Where a write to `path` lands. That file need not exist.
Result<fs::path> target_of(const std::string& path) {
  // The kernel looks first, because it refuses loops, and links that a stranger has planted in a shared directory.
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    if (const int cause = errno; cause != ENOENT) return system_error("write " + path, cause);
  } else if (!S_ISREG(status.st_mode)) {
    return invalid_argument("cannot write {}: it is no regular file", path);
  } else if (is_open_as(STDOUT_FILENO, status) || is_open_as(STDERR_FILENO, status)) {
    return invalid_argument("cannot write {}: that would replace the file that standard output or error goes to", path);
  }
  fs::path target = path;
  for (std::error_code ignored; fs::is_symlink(target, ignored);) {
    target = target.parent_path() / fs::read_symlink(target, ignored);
  }
  return target;
}

/// The hidden, empty file in which retire_file() keeps a removed file's permissions.
fs::path keeper_of(fs::path target) {
  return target.replace_filename(fmt::format(".{:016x}.mode", digest_of(target.filename().string())));
}

Fd create_file(const fs::path& path, mode_t mode) {
  return Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
}

}  // namespace

bool write_all(const Fd& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

Status write_whole_file(const std::string& path, std::string_view contents) {
  RW_ASSIGN(const fs::path target, target_of(path));
  std::optional<Permissions> old = permissions_of(target);
  if (!old) old = permissions_of(keeper_of(target));
  const fs::path temporary = target.parent_path() / ("." + random_name() + ".tmp");
  const Fd file = create_file(temporary, old ? 0600 : 0666);
  if (file && old) grant(file, *old);
  // Some file systems cannot sync.
  const bool is_written = file && write_all(file, contents) && (::fsync(file.get()) == 0 || errno == EINVAL);
  if (is_written && std::rename(temporary.c_str(), target.c_str()) == 0) {
    if (old) ::unlink(keeper_of(target).c_str());
    return {};
  }
  const int cause = errno;
  ::unlink(temporary.c_str());
  return system_error("write " + path, cause);
}

void retire_file(const std::string& path) {
  const Result<fs::path> target = target_of(path);
  const std::optional<Permissions> old = target.ok() ? permissions_of(*target) : std::nullopt;
  if (!old) return;
  const fs::path keeper = keeper_of(*target);
  ::unlink(keeper.c_str());
  if (const Fd file = create_file(keeper, 0666); file && permissions_of(keeper) != old) {
    grant(file, *old);
  } else {
    ::unlink(keeper.c_str());
  }
  ::unlink(target->c_str());
}

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code error;
  if (fs::equivalent(first, second, error)) return true;
  const auto place_of = [&](const std::string& path) {
    const Result<fs::path> target = target_of(path);
    return target.ok() ? fs::weakly_canonical(fs::absolute(*target, error), error) : fs::path();
  };
  const fs::path place = place_of(first);
  return !place.empty() && place == place_of(second);
}

Status spare_input(std::string_view role, const std::string& input, std::span<const std::string> outputs) {
  for (const std::string& output : outputs) {
    if (!is_same_file(input == "-" ? "/proc/self/fd/0" : input, output)) continue;
    return invalid_argument("{} '{}' is the file {}, which this run would replace; give one of them another name", role,
                            input, output);
  }
  return {};
}

Status prepare_dump_path(const std::string& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return system_error(fmt::format("create the --dump-path '{}'", directory), error.value());
  if (::access(directory.c_str(), W_OK | X_OK) != 0) {
    const int cause = errno;
    return system_error(fmt::format("write in the --dump-path '{}'", directory), cause);
  }
  return {};
}

Status prepare_file(const std::string& path) {
  RW_ASSIGN(const fs::path target, target_of(path));
  if (!target.has_filename()) return invalid_argument("cannot write {}: it names a directory", path);
  const fs::path directory = fs::absolute(target).parent_path();
  std::error_code error;
  fs::create_directories(directory, error);
  if (!error && ::access(directory.c_str(), W_OK | X_OK) == 0) return {};
  const int cause = error ? error.value() : errno;
  return system_error("write " + path, cause);
}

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
