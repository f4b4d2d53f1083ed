// Who should be in a job, by the launcher's word, and how to join them when the bootstrap address cannot be reached.

#include <set>

#include "bootstrap/slurm.hpp"
#include "rankwire/preflight/rank.hpp"
#include "util/text.hpp"

namespace rw::tool::preflight {
namespace {

/// Enough for ranks that SLURM started together, and for finding a dead link.
constexpr Duration kBriefBootstrap = std::chrono::seconds(6);

}  // namespace

std::vector<std::string> expected_hosts(const Environment& environment, const bootstrap::Launch& launch) {
  const auto value = [&](const char* name) { return environment(name).value_or(""); };
  const auto hosts = bootstrap::slurm_hosts(value("SLURM_STEP_NODELIST"));
  const auto own = parse_number<int>(value("SLURM_NODEID"));
  const std::string distribution = value("SLURM_DISTRIBUTION");
  if (!hosts || !own || *own < 0 || *own >= std::ssize(*hosts)) return {};

  // Either each task is a rank, or each node has one task that started the node's ranks.
  const bool tasks_are_ranks = value("SLURM_STEP_NUM_TASKS") == std::to_string(launch.size);
  const bool one_task_each = value("SLURM_STEP_NUM_TASKS") == std::to_string(hosts->size());
  if (!one_task_each && !(tasks_are_ranks && (distribution.empty() || distribution.starts_with("block")))) return {};
  std::vector<std::string> of_rank;
  for (int node = 0; node < std::ssize(*hosts) && std::ssize(of_rank) <= launch.size; ++node) {
    const auto ranks =
        tasks_are_ranks ? bootstrap::slurm_tasks_on_node(value("SLURM_STEP_TASKS_PER_NODE"), node) : launch.local_size;
    of_rank.insert(of_rank.end(), std::clamp(ranks.value_or(0), 0, launch.size), (*hosts)[node]);
  }
  if (std::ssize(of_rank) != launch.size || of_rank[launch.rank] != (*hosts)[*own]) return {};
  return of_rank;
}

std::string name_numbered_nodes(const Environment& environment, const bootstrap::Launch& launch,
                                const std::vector<int>& ranks) {
  const int per_node = launch.local_size.value_or(0);
  const int count = parse_number<int>(environment("GROUP_WORLD_SIZE").value_or("")).value_or(0);
  if (ranks.empty() || count < 2 || launch.size % count != 0 || launch.size / count != per_node) return "";
  std::set<int> nodes;
  for (const int rank : ranks) nodes.insert(rank / per_node);
  return fmt::format("node{} {} of {}, counted from 0", nodes.size() == 1 ? "" : "s",
                     show_ranges(std::vector<int>(nodes.begin(), nodes.end())), count);
}

std::optional<Detour> bootstrap_elsewhere(const Error& failure, const std::vector<std::string>& hosts,
                                          const bootstrap::Launch& launch, Duration timeout) {
  if (failure.code != RW_ERROR_TIMEOUT || failure.ranks.empty() || hosts.empty() || launch.master_port == 0 ||
      hosts[failure.ranks.front()] != hosts[failure.ranks.back()]) {
    return std::nullopt;
  }
  const std::string& missing = hosts[failure.ranks.front()];
  const std::string& cut_off = missing == hosts.front() ? hosts[launch.rank] : missing;
  const auto third = std::ranges::find_if(hosts, [&](auto& host) { return host != hosts.front() && host != cut_off; });
  if (cut_off == hosts.front() || third == hosts.end()) return std::nullopt;

  const std::string master = fmt::format("{}:{}", *third, launch.master_port);
  const auto join = [&](Duration limit) {
    rw_options options = RW_OPTIONS_INIT;
    options.master = master.c_str();
    options.timeout = to_seconds(limit);
    return devices::Team::join(&options, static_cast<int>(third - hosts.begin()));
  };
  if (!join(std::min(timeout, kBriefBootstrap)).ok()) return std::nullopt;
  Result<devices::Team> job = join(timeout);  // The brief one's timeout would also apply to the tests.
  if (!job.ok()) return std::nullopt;
  return Detour{std::move(*job), cut_off, *third};
}

}  // namespace rw::tool::preflight
