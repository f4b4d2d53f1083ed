#include "rankwire/status/job_status.hpp"

#include <numeric>
#include <set>

namespace rw::tool::status {
namespace {

using observer::Holdup;

constexpr double kStalledAfterSeconds = 5;
constexpr std::size_t kMaxLateRanks = 16;

constexpr const char* kCheckTheLink = "Check the cable and its two ports. `rankwire plan` probes each link again.";
constexpr const char* kReadItsOutput = "Read its output, and look in dmesg for the out-of-memory killer.";

RankStatus status_of_rank(const observer::Picture& picture, int rank) {
  const monitor::Roster& roster = picture.survey().roster;
  RankStatus status{rank, roster.host_of(rank), roster.ranks[rank].pid};
  const observer::RankReport* const report = picture.report(rank);
  constexpr std::array kByPresence = {RankState::kOutside, RankState::kStopped, RankState::kSilent, RankState::kLeft,
                                      RankState::kDead};
  status.state = kByPresence.at(static_cast<std::size_t>(picture.presence(rank)));
  if (report == nullptr) return status;
  if (report->meeting_size != 0) {
    status.state = RankState::kInCall;
    status.call = "rw_comm_create";
    status.seconds = report->meeting_seconds;
  } else if (const observer::GroupReport* const group = picture.current(rank)) {
    if (group->is_in_call) status.state = RankState::kInCall;
    status.call = group->call;
    status.group = group->name;
    status.seconds = group->seconds;
  } else if (!report->groups.empty()) {
    status.seconds = report->groups.back().seconds;
  }
  if (report->waited.size() >= observer::kSpans)
    status.waiting_share =
        std::reduce(report->waited.begin(), report->waited.begin() + observer::kSpans, 0) / (100.0 * observer::kSpans);
  return status;
}

std::pair<Code, const char*> remedy_for(Holdup::Cause cause) {
  switch (cause) {
    case Holdup::Cause::kStopped:
      return {Code::kStalledRank, "Continue it with `kill -CONT`, or find the debugger or the cgroup that holds it."};
    case Holdup::Cause::kSilent: return {Code::kStalledRank, "See whether its host is up, and then check its cables."};
    case Holdup::Cause::kGone: return {Code::kDeadRank, kReadItsOutput};
    case Holdup::Cause::kOutside: return {Code::kStalledRank, "Take its stack, with `py-spy dump` or `gdb -p`."};
    case Holdup::Cause::kOutsideOnGpu:
      return {Code::kStalledRank, "See what its stream is running, and look in dmesg for an Xid."};
    case Holdup::Cause::kOtherCall:
    case Holdup::Cause::kCycle:
      return {Code::kStalledRank,
              "The ranks took different branches, or call their groups in different orders. Compare their stacks."};
    case Holdup::Cause::kInTheCall: return {Code::kStalledRank, kCheckTheLink};
    case Holdup::Cause::kCut: break;
  }
  return {Code::kDeadLink, kCheckTheLink};
}

std::pair<Code, const char*> remedy_for(const Error& failure) {
  switch (failure.code) {
    case RW_ERROR_PEER_FAILED: return {Code::kDeadRank, kReadItsOutput};
    case RW_ERROR_TIMEOUT:
      return {Code::kStalledRank, "Take its stack if it still runs, or raise RANKWIRE_TIMEOUT if it is only slow."};
    case RW_ERROR_LINK: return {Code::kDeadLink, kCheckTheLink};
    default: return {Code::kJobFailed, "Remove the cause that the message names, and start the job again."};
  }
}

std::pair<Code, const char*> remedy_for(const observer::Notice& notice) {
  switch (notice.kind) {
    case observer::Notice::Kind::kDeadLink: return {Code::kDeadLink, kCheckTheLink};
    case observer::Notice::Kind::kTcp:
      return {Code::kSlowTransport, "`rankwire preflight` says what keeps the job from the faster link."};
    case observer::Notice::Kind::kGpuPath: break;
  }
  return {Code::kGpuPathFailed, "`rankwire topo --probe` tests each pair of GPUs."};
}

}  // namespace

JobStatus status_of(const observer::Survey& survey) {
  const observer::Picture picture(survey);
  JobStatus job{fmt::format("{:016x}", survey.roster.id)};
  for (int rank = 0; rank < picture.size(); ++rank) job.ranks.push_back(status_of_rank(picture, rank));
  const auto add = [&](std::pair<Code, const char*> kind, Level level, std::vector<int> ranks, std::string message) {
    std::erase_if(ranks, [&](int rank) { return !survey.roster.has(rank); });
    std::set<std::string> hosts;
    for (const int rank : ranks) hosts.insert(survey.roster.host_of(rank));
    job.findings.push_back(make_finding(kind.first, level, {hosts.begin(), hosts.end()}, std::move(message),
                                        kind.second, std::move(ranks)));
  };

  // Many ranks and groups may tell of one failure in their own words.
  std::set<std::pair<rw_status, std::vector<int>>> failures;
  for (const observer::RankReport& report : survey.reports) {
    for (const observer::GroupReport& group : report.groups) {
      const Error& failure = group.failure;
      if (failure.code != RW_OK && failures.emplace(failure.code, failure.ranks).second)
        add(remedy_for(failure), Level::kFail, failure.ranks, failure.message);
    }
  }
  for (const Holdup& holdup : observer::find_holdups(picture, kStalledAfterSeconds))
    add(remedy_for(holdup.cause), Level::kFail, holdup.ranks, holdup.message);
  if (survey.reports.empty()) {
    add({Code::kStalledRank, "Resume the job if it is suspended. Otherwise ask on another of its hosts."}, Level::kFail,
        survey.stopped,
        survey.stopped.empty() ? "no rank answers"
                               : fmt::format("no rank answers, and {} {} stopped", picture.name(survey.stopped),
                                             survey.stopped.size() == 1 ? "is" : "are"));
  }
  job.state = !failures.empty() ? JobState::kFailed : !job.findings.empty() ? JobState::kStalled : JobState::kRunning;

  const std::vector<observer::LateRank> late = observer::find_late_ranks(picture);
  for (std::size_t i = 0; i < late.size(); ++i) {
    job.ranks[late[i].rank].late_share = late[i].share;
    if (i >= kMaxLateRanks) continue;
    add({Code::kLateRank,
         "Compare its share of the work, its data loading, and its GPU's and CPU's clocks with the others'."},
        Level::kWarn, {late[i].rank}, late[i].message);
  }
  std::vector<observer::Notice> notices = survey.notices;
  for (const observer::RankReport& report : survey.reports)
    notices.insert(notices.end(), report.notices.begin(), report.notices.end());
  std::set<std::string> subjects;
  for (const observer::Notice& notice : notices) {
    if (subjects.insert(notice.subject).second) add(remedy_for(notice), Level::kWarn, notice.ranks, notice.text);
  }
  return job;
}

}  // namespace rw::tool::status
