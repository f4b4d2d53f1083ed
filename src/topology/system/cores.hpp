#pragma once

#include <cstdint>
#include <vector>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {

/// What the planner needs to know of a host's processors. It comes from sysfs, since the library does without hwloc.
struct Cores {
  std::vector<int> core_of = {};  ///< By CPU: the lowest CPU of its core. A CPU beyond the end is a core of its own.
  int last_caches = 0;            ///< How many caches the last level has. This and the sizes are 0 if unknown.
  std::uint64_t last_cache_bytes = 0;  ///< Of unlike caches the smallest, as is the next.
  std::uint64_t l1_bytes = 0;
  bool claiming_pays = true;  ///< See util/cache_lines.hpp.

  int core(int cpu) const { return static_cast<std::size_t>(cpu) < core_of.size() ? core_of[cpu] : cpu; }
  void fields(auto& archive) { archive(core_of, last_caches, last_cache_bytes, l1_bytes, claiming_pays); }
};

Cores read_cores(const SystemRoot& root);

}  // namespace rw::topology::system
