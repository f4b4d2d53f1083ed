#include "observer/picture.hpp"

#include <fmt/ranges.h>

namespace rw::observer {

Picture::Picture(const Survey& survey) : survey_(survey), reports_(size()), presence_(size(), Presence::kSilent) {
  const monitor::Roster& roster = survey.roster;
  const auto is_rank = [&](int rank) { return roster.has(rank); };

  for (const RankReport& report : survey.reports) {
    if (!is_rank(report.rank)) continue;
    reports_[report.rank] = &report;

    for (const GroupReport& group : report.groups) {
      if (!group.members.empty() && std::ranges::all_of(group.members, is_rank))
        groups_.try_emplace(group.id, Group{group.members, std::vector<const GroupReport*>(group.members.size())});
    }
  }

  // Each kind of evidence overrules those before it.
  const auto mark = [&](const std::vector<int>& ranks, Presence presence) {
    for (const int rank : ranks) {
      if (is_rank(rank)) presence_[rank] = presence;
    }
  };
  for (const RankReport& report : survey.reports) mark(report.left, Presence::kLeft);
  for (const RankReport& report : survey.reports) mark(report.stopped, Presence::kStopped);
  for (const RankReport& report : survey.reports) mark(report.dead, Presence::kDead);
  mark(survey.stopped, Presence::kStopped);
  for (const RankReport& report : survey.reports) {
    mark({report.rank}, Presence::kAnswers);
    for (const GroupReport& own : report.groups) {
      const auto group = groups_.find(own.id);
      const auto place = static_cast<std::size_t>(own.heartbeat.rank);
      if (group != groups_.end() && place < group->second.members.size() && group->second.members[place] == report.rank)
        group->second.reports[place] = &own;
    }
  }
}

const GroupReport* Picture::current(int rank) const {
  const auto merit = [](const GroupReport& group) {
    return std::tuple(group.is_in_call, !group.call.empty(), group.is_in_call ? group.seconds : -group.seconds);
  };
  if (reports_[rank] == nullptr || reports_[rank]->groups.empty()) return nullptr;
  const GroupReport& best = *std::ranges::max_element(reports_[rank]->groups, {}, merit);
  return best.call.empty() ? nullptr : &best;
}

std::string Picture::name(const std::vector<int>& ranks) const {
  constexpr std::size_t kMaxLocated = 4;
  if (ranks.size() > kMaxLocated) return name_ranks(ranks);
  std::vector<std::string> names;
  names.reserve(ranks.size());
  for (const int rank : ranks) names.push_back(fmt::format("rank {} ({})", rank, survey_.roster.place_of(rank)));
  return fmt::format("{}", fmt::join(names, " and "));
}

}  // namespace rw::observer
