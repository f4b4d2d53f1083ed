#include "util/nccl_conf.hpp"

#include <cstdlib>
#include <fstream>

namespace rw {
namespace {

std::string users_nccl_conf() {
  if (const char* named = std::getenv("NCCL_CONF_FILE"); named != nullptr && *named != '\0') return named;
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::string(home) + "/.nccl.conf" : "";
}

}  // namespace

/// NCCL trims nothing, and knows no quotes and no "export".
std::optional<NcclConfEntry> find_in_nccl_conf(const std::string& name, const char* system_file) {
  if (!name.starts_with("NCCL_") || std::getenv(name.c_str()) != nullptr) return std::nullopt;
  for (const std::string& path : {users_nccl_conf(), std::string(system_file)}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (line.starts_with(name + '=')) return NcclConfEntry{line.substr(name.size() + 1), path};
    }
  }
  return std::nullopt;
}

}  // namespace rw
