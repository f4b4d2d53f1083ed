#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "topology/system/system_root.hpp"

namespace rw::topology::system {

inline constexpr std::uint64_t kUnlimited = UINT64_MAX;

/// What this process may use, which inside a job is often far less than the host has. An empty value is unknown.
struct Limits {
  std::vector<int> allowed_cpus;    ///< The affinity mask.
  std::optional<double> cpu_quota;  ///< In CPUs: the tightest of this cgroup and those above it. Empty if none is set.
  std::uint64_t memory_bytes = kUnlimited;  ///< Likewise from the cgroups.
  std::optional<std::uint64_t> locked_bytes;
  std::optional<std::uint64_t> open_files;
  std::optional<std::uint64_t> shm_free_bytes;  ///< In /dev/shm.

  void fields(auto& field) {
    field("allowed_cpus", allowed_cpus)("cpu_quota", cpu_quota)("memory_bytes", memory_bytes);
    field("locked_bytes", locked_bytes)("open_files", open_files)("shm_free_bytes", shm_free_bytes);
  }
};

Limits read_limits(const SystemRoot& root);

/// The memlock limit as it binds this process: kUnlimited also where a capability lifts it.
std::uint64_t lockable_bytes();

/// The CPU time that all the processes in one cgroup, and below it, may use between them.
struct CpuQuota {
  std::uint64_t cgroup = 0;  ///< From its inode, which unlike its path is the same in every container of a machine.
  double cpus = 0;

  void fields(auto& archive) { archive(cgroup, cpus); }
};

/// Those of this process's cgroup and of all above it.
std::vector<CpuQuota> read_cpu_quotas(const SystemRoot& root);

/// "0-2,8" gives 0, 1, 2 and 8.
std::vector<int> parse_cpu_list(std::string_view list);

}  // namespace rw::topology::system
