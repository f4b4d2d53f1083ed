#include "util/nccl_conf.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <vector>

namespace rw {
namespace {

/// NCCL takes the account's, whatever HOME says. A directory service could hang, so for its accounts HOME stands in.
std::string home_directory(const std::string& etc) {
  std::ifstream accounts(etc + "/passwd");
  for (std::string line; std::getline(accounts, line);) {
    std::vector<std::string> fields;
    std::istringstream stream(line);
    for (std::string field; std::getline(stream, field, ':');) fields.push_back(field);
    if (fields.size() > 5 && fields[2] == std::to_string(::getuid())) return fields[5];
  }
  const char* home = std::getenv("HOME");
  return home != nullptr ? home : "";
}

std::string users_nccl_conf(const std::string& etc) {
  if (const char* named = std::getenv("NCCL_CONF_FILE"); named != nullptr && *named != '\0') return named;
  const std::string home = home_directory(etc);
  return home.empty() ? "" : home + "/.nccl.conf";
}

}  // namespace

/// NCCL trims nothing, and knows no quotes and no "export".
std::optional<NcclConfEntry> find_in_nccl_conf(const std::string& name, const std::string& etc) {
  if (!name.starts_with("NCCL_") || std::getenv(name.c_str()) != nullptr) return std::nullopt;
  for (const std::string& path : {users_nccl_conf(etc), etc + "/nccl.conf"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      if (line.ends_with('\r')) line.pop_back();
      if (line.starts_with(name + '=')) return NcclConfEntry{line.substr(name.size() + 1), path};
    }
  }
  return std::nullopt;
}

}  // namespace rw
