#include "rankwire/preflight/analysis/incident.hpp"

#include <set>

#include "rankwire/model/units.hpp"

namespace rw::tool::preflight::analysis {
namespace {

bool has(const std::vector<int>& ranks, int rank) { return std::ranges::count(ranks, rank) > 0; }

}  // namespace

std::vector<std::string> hosts_of(const Diagnosis& diagnosis, const std::vector<int>& ranks) {
  std::set<std::string> hosts;
  for (const int rank : ranks) {
    if (const int node = node_of(diagnosis.nodes, rank); node >= 0) {
      hosts.insert(diagnosis.nodes[node].host.name);
    } else if (rank < std::ssize(diagnosis.expected_hosts)) {
      hosts.insert(diagnosis.expected_hosts[rank]);
    }
  }
  return {hosts.begin(), hosts.end()};
}

Finding describe_failure(const Diagnosis& diagnosis, const Error& error, const std::vector<int>& lost,
                         const std::vector<int>& survivors) {
  // A host that is left on its own may be the one that was cut off.
  const bool blames_lost = !lost.empty() && (error.code != RW_ERROR_LINK || hosts_of(diagnosis, survivors).size() > 1);
  const std::vector<std::string> hosts = hosts_of(diagnosis, blames_lost ? lost : error.ranks);
  std::vector<int> ranks = error.ranks;
  if (blames_lost) std::erase_if(ranks, [&](int rank) { return !has(lost, rank); });
  std::string message = error.message;
  if (!lost.empty()) message += ". The tests went on without " + name_hosts(hosts_of(diagnosis, lost));
  const auto name = [&](Code code, const char* remedy) { return make_finding(code, hosts, message, remedy, ranks); };
  const bool absent = (error.code == RW_ERROR_TIMEOUT || error.code == RW_ERROR_PEER_FAILED) && !error.ranks.empty();
  if (error.code == RW_ERROR_LINK && !blames_lost) return name(Code::kDeadLink, "Check the path between these ranks.");
  if (error.code == RW_ERROR_LINK)
    return name(Code::kDeadRank, "See whether the host is up, and then check its cables.");
  if (diagnosis.start_failure && absent) {
    if (!hosts.empty()) message += fmt::format("; absent: {}", name_hosts(hosts));
    return name(Code::kMissingRank,
                "Check that it was started, and that it has the same MASTER_ADDR and MASTER_PORT and can reach them. "
                "If it is only slow to start, raise --dist-timeout-sec.");
  }
  if (diagnosis.start_failure) return name(Code::kStartFailed, "Correct the launch or the setting, and run again.");
  if (absent && error.code == RW_ERROR_TIMEOUT)
    return name(Code::kStalledRank, "See whether its process is stopped, swapping or starved of CPU time.");
  if (absent) return name(Code::kDeadRank, "Read its output, and look in dmesg for the out-of-memory killer.");
  if (error.code == RW_ERROR_ABORTED && error.ranks.empty())
    return name(Code::kInterrupted, "Run it again for a verdict. The results so far are in the report.");
  return name(Code::kJobFailed, "Remove the cause that the message names, and run again.");
}

std::vector<int> ranks_to_leave_out(const Diagnosis& diagnosis, const std::vector<int>& present, const Error& error) {
  if (error.code == RW_ERROR_LINK) return {};
  std::set<int> nodes;
  for (const int rank : error.ranks) nodes.insert(node_of(diagnosis.nodes, rank));
  std::vector<int> ranks = present;
  std::erase_if(ranks, [&](int rank) { return !nodes.contains(node_of(diagnosis.nodes, rank)); });
  return ranks;
}

bool is_survivable(const Error& error) { return !error.ranks.empty() && error.code != RW_ERROR_MISMATCH; }

std::optional<int> reporting_rank(const Diagnosis& diagnosis, const std::vector<int>& present, const Error& error) {
  if (diagnosis.start_failure && (error.ranks.empty() || has(error.ranks, 0))) return std::nullopt;
  const std::vector<int> left_out = ranks_to_leave_out(diagnosis, present, error);
  return *std::ranges::min_element(present, {},
                                   [&](int rank) { return std::pair(has(error.ranks, rank), has(left_out, rank)); });
}

}  // namespace rw::tool::preflight::analysis
