#include "report/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <filesystem>

#include "base/fd.hpp"
#include "base/random.hpp"
#include "report/reports.hpp"

namespace rw {
namespace {

constexpr const char* kInfoSuffix = ".md";
constexpr const char* kPerfSuffix = "_perf.md";
constexpr const char* kJsonSuffix = ".json";

/// False leaves the cause in errno.
bool write_and_sync(const Fd& file, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = ::write(file.get(), contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return ::fsync(file.get()) == 0 || errno == EINVAL;  // Some file systems cannot sync.
}

}  // namespace

Status write_whole_file(const std::string& path, std::string_view contents) {
  const std::string temporary = std::filesystem::path(path).replace_filename("." + random_name() + ".tmp");
  const Fd file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file && write_and_sync(file, contents) && std::rename(temporary.c_str(), path.c_str()) == 0) return {};
  const int cause = errno;
  ::unlink(temporary.c_str());
  return system_error("write " + path, cause);
}

Status prepare_report_directory(const std::string& directory, const std::string& name) {
  const std::size_t longest = NAME_MAX - std::string_view(kPerfSuffix).size();
  if (name.empty() || name.size() > longest || name.find('/') != std::string::npos) {
    return invalid_argument(
        "--report-file-name is '{}'; it must have 1 to {} bytes and no '/' (--dump-path sets the directory)", name,
        longest);
  }
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (error) return system_error(fmt::format("create the --dump-path '{}'", directory), error.value());
  if (::access(directory.c_str(), W_OK | X_OK) != 0) {
    const int cause = errno;
    return system_error(fmt::format("write in the --dump-path '{}'", directory), cause);
  }
  return {};
}

Status start_reports(const Diagnosis& diagnosis, const std::string& stem) {
  ::unlink((stem + kJsonSuffix).c_str());
  if (!diagnosis.tests.empty()) ::unlink((stem + kPerfSuffix).c_str());
  if (diagnosis.sections.empty()) return {};
  Diagnosis so_far = diagnosis;
  so_far.notes.emplace_back("the run has not finished. This is what rank 0 saw before it met the other ranks.");
  return write_whole_file(stem + kInfoSuffix, render_markdown(info_report(so_far)));
}

Result<std::vector<std::string>> write_reports(const Diagnosis& diagnosis, const std::string& stem) {
  std::vector<std::string> paths;
  const auto write = [&](const char* suffix, const std::string& contents) {
    return write_whole_file(paths.emplace_back(stem + suffix), contents);
  };
  if (!diagnosis.sections.empty() || diagnosis.start_failure) {
    RW_TRY(write(kInfoSuffix, render_markdown(info_report(diagnosis))));
  }
  if (!diagnosis.tests.empty()) RW_TRY(write(kPerfSuffix, render_markdown(perf_report(diagnosis))));
  RW_TRY(write(kJsonSuffix, json_report(diagnosis)));
  return paths;
}

Result<WrittenReports> write_reports(const Diagnosis& diagnosis, const std::string& stem, const ReportOptions&) {
  WrittenReports written;
  RW_ASSIGN(written.paths, write_reports(diagnosis, stem));
  return written;
}

}  // namespace rw
