#include "comm/init/notices.hpp"

#include <set>

namespace rw::comm::init {
namespace {

monitor::Roster roster_of(const connections::JobContext& job) {
  const plan::Plan& plan = *job.plan;
  monitor::Roster roster{job.id, std::vector<std::string>(plan.hosts())};
  for (int rank = 0; rank < plan.size(); ++rank) {
    roster.hosts.at(plan.host_of(rank)) = plan.inputs().host_info_of(rank).host;
    roster.ranks.push_back({plan.host_of(rank), job.pids[rank], job.processes[rank]});
  }
  return roster;
}

/// A rank of each of the next few hosts, by the management network and by a cable.
std::vector<observer::Entrance> entrances_of(const connections::JobContext& job) {
  constexpr std::size_t kMaxHosts = 4;
  const plan::Plan& plan = *job.plan;
  std::vector<observer::Entrance> entrances;
  std::set<int> hosts = {plan.host_of(job.rank)};
  for (int step = 1; step < plan.size() && hosts.size() <= kMaxHosts; ++step) {
    const int peer = (job.rank + step) % plan.size();
    if (!hosts.insert(plan.host_of(peer)).second) continue;
    const std::string hello = connections::ConnectionManager::status_hello(peer);
    entrances.push_back({job.control_endpoint(peer), hello});
    if (const connections::Way way = job.spare_way(peer); way.size() == 1) entrances.push_back({way[0].address, hello});
  }
  return entrances;
}

/// Hosts that have no RDMA device, or were told to use none, have not fallen back.
std::optional<observer::Notice> tcp_between_hosts(const plan::Plan& plan) {
  const plan::PlanInputs& inputs = plan.inputs();
  const auto could_use_rdma = [](const plan::HostInfo& host) {
    return !host.machine.network.rdma_ports.empty() && !host.adapters.allows_none;
  };
  const auto able = std::ranges::find_if(inputs.host_infos, could_use_rdma);
  if (inputs.transport != Transport::kAuto || !plan.uses(Transport::kTcp) || able == inputs.host_infos.end())
    return std::nullopt;
  const int one = static_cast<int>(able - inputs.host_infos.begin());
  for (int other = 0; other < std::ssize(inputs.host_infos); ++other) {
    const int a = plan.first_rank_of(one);
    const int b = plan.first_rank_of(other);
    if (plan.host_of(a) == plan.host_of(b) || plan.transport(a, b) != Transport::kTcp) continue;
    return observer::Notice{observer::Notice::Kind::kTcp, "tcp between hosts",
                            fmt::format("the job falls back to TCP between {} and {}: {}", able->host,
                                        inputs.host_infos[other].host, plan::why_no_verbs(plan, one, other)),
                            inputs.numbers.of({a, b})};
  }
  return std::nullopt;
}

}  // namespace

std::shared_ptr<observer::Job> observe_job(const CommSetup& comm_setup) {
  const connections::JobContext& job = *comm_setup.job;

  auto whole = std::make_shared<observer::Job>(
      comm_setup.observer, observer::Job::Setup{{roster_of(job), job.connection_manager->key(), entrances_of(job)},
                                                job.rank,
                                                job.plan->crowded(),
                                                Log{job.settings.log}});
  job.connection_manager->on_status_client([weak = std::weak_ptr(whole)](bootstrap::Connection client) {
    if (const std::shared_ptr<observer::Job> running = weak.lock()) running->admit(std::move(client));
  });
  return whole;
}

std::vector<observer::Notice> notices_of(const plan::Plan& plan) {
  using observer::Notice;
  const plan::PlanInputs& inputs = plan.inputs();
  std::vector<Notice> notices;
  std::map<std::set<std::string>, std::size_t> by_hosts;
  for (const plan::DeadLink& link : plan.dead_links()) {
    // A cable has several rails, and one line says enough.
    const std::set<std::string> hosts = {inputs.host_info_of(link.hop.from).host,
                                         inputs.host_info_of(link.hop.to).host};
    const auto [entry, is_new] = by_hosts.try_emplace(hosts, notices.size());
    if (!is_new) {
      notices[entry->second].text += fmt::format("; so is the one from {}", link.hop.near.name());
      continue;
    }
    std::vector<int> ends = inputs.numbers.of({link.hop.from, link.hop.to});
    if (ends[0] == ends[1]) ends.pop_back();
    notices.push_back({Notice::Kind::kDeadLink, *hosts.begin() + '\n' + *hosts.rbegin(),
                       "the job takes a detour, because " + plan.describe(link), ends});
  }
  for (const plan::FailedLink& link : inputs.failed_links) {
    if (link.transport != Transport::kShm) continue;
    const std::string& host = inputs.host_info_of(link.from).host;
    notices.push_back({Notice::Kind::kTcp, "tcp within " + host,
                       fmt::format("the job falls back to TCP within {}: shared memory failed: {}", host, link.cause),
                       inputs.numbers.of({link.from, link.to})});
  }
  if (std::optional<Notice> tcp = tcp_between_hosts(plan)) notices.push_back(std::move(*tcp));
  return notices;
}

void log_plan(const connections::JobContext& job) {
  constexpr std::size_t kMaxRoutes = 32;
  const Log log{job.settings.log};
  if (!log.shows(LogLevel::kInfo)) return;
  const plan::Plan& plan = *job.plan;
  log.write(LogLevel::kInfo, fmt::format("the plan of job {:016x} has {} rank{} on {} host{}", job.id, plan.size(),
                                         plan.size() == 1 ? "" : "s", plan.hosts(), plan.hosts() == 1 ? "" : "s"));
  // One route stands for all between the same two hosts.
  std::set<std::pair<int, int>> told;
  for (int a = 0; a < plan.size() && told.size() < kMaxRoutes; ++a) {
    for (int b = a + 1; b < plan.size() && told.size() < kMaxRoutes; ++b) {
      if (!told.insert({std::min(plan.host_of(a), plan.host_of(b)), std::max(plan.host_of(a), plan.host_of(b))}).second)
        continue;
      const plan::Route route = plan.route(a, b);
      log.write(LogLevel::kInfo,
                fmt::format("rank {} on {} reaches rank {} on {} by {}: {}", a, plan.inputs().host_info_of(a).host, b,
                            plan.inputs().host_info_of(b).host, name_of(route.transport), route.reason));
    }
  }
}

}  // namespace rw::comm::init
