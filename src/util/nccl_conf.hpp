// The files from which NCCL takes the variables that its environment lacks.
#pragma once

#include <optional>
#include <string>

namespace rw {

struct NcclConfEntry {
  std::string value;
  std::string file;
};

/// The first line for `name` in NCCL_CONF_FILE, or else ~/.nccl.conf, and then in `etc`/nccl.conf. Nothing if the
/// environment has the variable, even with an empty value.
std::optional<NcclConfEntry> find_in_nccl_conf(const std::string& name, const std::string& etc = "/etc");

}  // namespace rw
