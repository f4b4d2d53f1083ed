#include "topology/system/software.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>

#include "util/text.hpp"

namespace rw::topology::system {
namespace {

std::vector<std::string> library_directories(const SystemRoot& root, const std::string& library_path) {
  const std::string configuration = "/etc/ld.so.conf.d/";
  std::vector<std::string> directories;
  for (const std::string_view directory : split(library_path, ':')) directories.emplace_back(directory);
  for (const std::string& file : root.list(configuration)) {
    const std::string lines = root.text(configuration + file);
    for (const std::string_view line : split(lines, '\n')) {
      if (line.starts_with('/')) directories.emplace_back(line);
    }
  }
  directories.insert(directories.end(), {"/usr/lib64", "/usr/lib", "/opt/rocm/lib"});
  return directories;
}

/// NCCL and RCCL hold the line that they print at start-up, such as "NCCL version 2.28.9+cuda13.0", among their first
/// constants. Hundreds of megabytes of kernels follow.
std::string version_inside(const std::filesystem::path& library) {
  constexpr std::string_view kLead = "CCL version ";
  constexpr std::size_t kMaxBytes = std::size_t{16} << 20;
  constexpr std::size_t kOverlap = 64;
  std::ifstream file(library, std::ios::binary);
  std::string block(std::size_t{1} << 18, '\0');
  for (std::size_t start = 0; start < kMaxBytes && file; start += block.size() - kOverlap) {
    file.seekg(static_cast<std::streamoff>(start)).read(block.data(), std::ssize(block));
    std::string_view rest(block.data(), file.gcount());
    for (std::size_t at = 0; (at = rest.find(kLead)) != std::string_view::npos;) {
      rest.remove_prefix(at + kLead.size());
      const std::size_t end = rest.find_first_not_of("0123456789.");
      if (end != std::string_view::npos && std::ranges::count(rest.substr(0, end), '.') == 2)
        return std::string(rest.substr(0, end));
    }
  }
  return "";
}

}  // namespace

Software read_software(const SystemRoot& root, const std::string& library_path) {
  const std::vector<std::string> directories = library_directories(root, library_path);
  const auto version_of = [&](const std::string& library) -> std::string {  // libnccl.so.2 leads to libnccl.so.2.28.9
    for (const std::string& directory : directories) {
      std::error_code error;
      const auto path = std::filesystem::canonical(root.locate(fmt::format("{}/{}", directory, library)), error);
      if (error) continue;
      const std::string file = path.filename();
      if (file.starts_with(library + ".")) return file.substr(library.rfind('.') + 1);
      // A plain copy has no more in its name. Its size at least shows whether two hosts have the same.
      if (std::string version = version_inside(path); !version.empty()) return version;
      return fmt::format("unknown ({} bytes)", file_size(path, error));
    }
    return "";
  };
  return {version_of("libnccl.so.2"), version_of("librccl.so.1"), root.text("/opt/rocm/.info/version"),
          version_of("libibverbs.so.1")};
}

}  // namespace rw::topology::system
