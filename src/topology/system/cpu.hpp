#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {

struct NumaNode {
  int id = 0;
  std::string cpus;  ///< Such as "0-15,32-47".
  std::uint64_t memory_bytes = 0;

  void fields(auto& field) { field("id", id)("cpus", cpus)("memory_bytes", memory_bytes); }
};

/// The whole host's processors, including those that this job may not use.
struct CpuFacts {
  std::string model;
  int sockets = 0;
  int cores = 0;
  int threads = 0;
  std::vector<NumaNode> numa_nodes;

  void fields(auto& field) {
    field("model", model)("sockets", sockets)("cores", cores)("threads", threads)("numa_nodes", numa_nodes);
  }
};

/// Asks hwloc. A redirected root supplies /hwloc.xml, as `lstopo` writes it: hwloc's own redirection is an environment
/// variable, which would affect the whole process.
std::optional<CpuFacts> read_cpu(const SystemRoot& root);

}  // namespace rw::topology::system
