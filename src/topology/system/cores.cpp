#include "topology/system/cores.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "topology/system/limits.hpp"
#include "util/cache_lines.hpp"

namespace rw::topology::system {
namespace {

void keep_smallest(std::uint64_t& smallest, std::uint64_t bytes) {
  if (bytes != 0) smallest = smallest == 0 ? bytes : std::min(smallest, bytes);
}

/// Notes the sizes of one CPU's caches, and returns the CPUs that share its last one.
std::vector<int> read_caches(const SystemRoot& root, const std::string& cpu_folder, Cores& cores) {
  std::string last;
  const auto bytes_of = [&](const std::string& cache) { return root.number(cache + "/size").value_or(0) * 1024; };
  for (int index = 0;; ++index) {  // They are listed by level.
    const std::string cache = cpu_folder + "/cache/index" + std::to_string(index);
    const std::optional<std::uint64_t> level = root.number(cache + "/level");
    if (!level) break;
    if (root.text(cache + "/type") == "Instruction") continue;
    if (level == 1) keep_smallest(cores.l1_bytes, bytes_of(cache));
    if (level > 1) last = cache;
  }
  if (last.empty()) return {};
  ++cores.last_caches;
  keep_smallest(cores.last_cache_bytes, bytes_of(last));
  return parse_cpu_list(root.text(last + "/shared_cpu_list"));
}

}  // namespace

Cores read_cores(const SystemRoot& root) {
  const std::string top = "/sys/devices/system/cpu/";
  const std::vector<int> online = parse_cpu_list(root.text(top + "online"));
  Cores cores{.claiming_pays = claiming_pays()};
  if (online.empty()) return cores;
  cores.core_of.resize(std::ranges::max(online) + 1);
  std::iota(cores.core_of.begin(), cores.core_of.end(), 0);

  std::set<int> under_a_known_cache;
  for (const int cpu : online) {
    if (cores.core_of[cpu] != cpu) continue;
    const std::string folder = top + "cpu" + std::to_string(cpu);
    for (const int sibling : parse_cpu_list(root.text(folder + "/topology/thread_siblings_list"))) {
      if (sibling < std::ssize(cores.core_of)) cores.core_of[sibling] = cpu;
    }
    if (under_a_known_cache.contains(cpu)) continue;
    for (const int sharer : read_caches(root, folder, cores)) under_a_known_cache.insert(sharer);
  }
  return cores;
}

}  // namespace rw::topology::system
