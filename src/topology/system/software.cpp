#include "topology/system/software.hpp"

#include <fmt/format.h>

#include <filesystem>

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
      return fmt::format("a file of {} bytes", file_size(path, error));  // A plain copy has no more in its name.
    }
    return "";
  };
  return {version_of("libnccl.so.2"), version_of("librccl.so.1"), root.text("/opt/rocm/.info/version"),
          version_of("libibverbs.so.1")};
}

}  // namespace rw::topology::system
