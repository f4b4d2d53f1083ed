#include "topology/system/limits.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>

#include "util/digest.hpp"
#include "util/text.hpp"

namespace rw::topology::system {
namespace {

/// The directories of this process's cgroup for `controller` and of all above it, in cgroup v1 and v2. A container may
/// have its own group mounted as the top, and the walk ends there.
std::vector<std::string> cgroup_directories(const SystemRoot& root, const std::string& controller) {
  std::vector<std::string> directories;
  const std::string memberships = root.text("/proc/self/cgroup");
  for (std::string_view line : split(memberships, '\n')) {  // "id:controllers:path"
    line.remove_prefix(line.find(':') + 1);
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    const std::vector<std::string_view> controllers = split(line.substr(0, colon), ',');
    const bool unified = colon == 0;
    if (!unified && std::find(controllers.begin(), controllers.end(), controller) == controllers.end()) continue;
    directories.push_back(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller);
    for (const std::string_view part : split(line.substr(colon + 1), '/')) {
      directories.push_back(directories.back() + "/" + std::string(part));
    }
  }
  return directories;
}

std::uint64_t read_memory_limit(const SystemRoot& root) {
  constexpr std::uint64_t kNoLimitInV1 = std::uint64_t{1} << 62;  // It shows as nearly 2^63.
  std::uint64_t tightest = kUnlimited;
  for (const std::string& directory : cgroup_directories(root, "memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      tightest = std::min(tightest, root.number(directory + file).value_or(kUnlimited));
    }
  }
  return tightest >= kNoLimitInV1 ? kUnlimited : tightest;
}

std::optional<std::uint64_t> soft_limit(std::string_view table, std::string_view name) {
  const std::string columns = value_after(table, name);
  return columns.starts_with("unlimited") ? kUnlimited : leading_number(columns);
}

}  // namespace

std::vector<int> parse_cpu_list(std::string_view list) {
  constexpr std::uint64_t kMaxCpus = 1 << 16;
  std::vector<int> cpus;
  for (const std::string_view range : split(list, ',')) {
    const auto first = leading_number(range);
    const auto last = leading_number(range.substr(range.find('-') + 1));
    if (!first || !last || *last >= kMaxCpus) return {};
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

std::uint64_t lockable_bytes() {
  // The kernel honours the capability only in the first user namespace.
  constexpr std::string_view kFirstNamespace = "user:[4026531837]";
  const SystemRoot root;
  const std::string capabilities = value_after(root.text("/proc/thread-self/status"), "CapEff:");
  const bool is_exempt = (std::strtoull(capabilities.c_str(), nullptr, 16) >> CAP_IPC_LOCK & 1) != 0 &&
                         root.link_name("/proc/self/ns/user") == kFirstNamespace;
  rlimit limit{};
  return is_exempt || ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ? kUnlimited
                                                                                                  : limit.rlim_cur;
}

std::vector<CpuQuota> read_cpu_quotas(const SystemRoot& root) {
  std::vector<CpuQuota> quotas;
  for (const std::string& directory : cgroup_directories(root, "cpu")) {
    const auto consider = [&](std::optional<std::uint64_t> quota, std::optional<std::uint64_t> period) {
      struct stat place {};
      if (!quota || period.value_or(0) == 0 || ::stat(root.locate(directory).c_str(), &place) != 0) return;
      quotas.push_back(
          {mix(mix(0, place.st_dev), place.st_ino), static_cast<double>(*quota) / static_cast<double>(*period)});
    };
    const std::string both = root.text(directory + "/cpu.max");  // "150000 100000", or "max 100000"
    consider(leading_number(both), leading_number(both.substr(both.find(' ') + 1)));
    consider(root.number(directory + "/cpu.cfs_quota_us"), root.number(directory + "/cpu.cfs_period_us"));
  }
  return quotas;
}

Limits read_limits(const SystemRoot& root) {
  Limits limits;
  limits.allowed_cpus = parse_cpu_list(value_after(root.text("/proc/self/status"), "Cpus_allowed_list:"));
  for (const CpuQuota& quota : read_cpu_quotas(root))
    limits.cpu_quota = std::min(quota.cpus, limits.cpu_quota.value_or(quota.cpus));
  limits.memory_bytes = read_memory_limit(root);
  const std::string table = root.text("/proc/self/limits");
  limits.locked_bytes = soft_limit(table, "Max locked memory");
  limits.open_files = soft_limit(table, "Max open files");
  if (struct statvfs shm = {}; ::statvfs(root.locate("/dev/shm").c_str(), &shm) == 0) {
    limits.shm_free_bytes = shm.f_blocks == 0 ? kUnlimited : shm.f_bavail * shm.f_frsize;
  }
  return limits;
}

}  // namespace rw::topology::system
