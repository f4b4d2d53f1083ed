#pragma once

#include <string>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {

/// The versions of what a job would load from the system. Each is empty if it is not installed. Copies inside a Python
/// environment are not seen.
struct Software {
  std::string nccl = {};
  std::string rccl = {};
  std::string rocm = {};
  std::string libibverbs = {};

  void fields(auto& archive) { archive(nccl, rccl, rocm, libibverbs); }
};

/// Takes a library's version from its file's name or contents, without loading it. `library_path` is LD_LIBRARY_PATH.
Software read_software(const SystemRoot& root, const std::string& library_path);

}  // namespace rw::topology::system
