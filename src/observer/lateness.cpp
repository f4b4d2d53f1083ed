// Ranks that work in step share their step's length, so the one that is last to arrive is the one that waits least. A
// slow link lengthens every rank's calls alike, and so makes nobody late. No clocks are compared.
#include <cmath>
#include <numeric>

#include "observer/picture.hpp"

namespace rw::observer {
namespace {

constexpr double kMinShare = 0.1;

/// A GPU's waits are sampled least often.
constexpr double kSamplesPerSecond = 100;

/// In standard errors: of the sampling, and of the spread between the spans.
constexpr double kMinOverNoise = 4;
constexpr double kMinOverSpread = 4.5;

/// With fewer CPUs than ranks, this much more CPU time than the others' shows that a rank has more to do.
constexpr double kMinCpuRatio = 1.15;

using Shares = std::array<double, kSpans>;

double mean_of(const Shares& shares) { return std::reduce(shares.begin(), shares.end()) / kSpans; }

/// One figure of a group's ranks, at one scale.
class Figures {
 public:
  Figures(const std::vector<const BySpan*>& of_rank, std::size_t scale) : own_(of_rank.size()) {
    for (std::size_t span = 0; span < kSpans; ++span) {
      const std::size_t place = scale * kSpans + span;
      for (std::size_t rank = 0; rank < own_.size(); ++rank) {
        own_[rank][span] = place < of_rank[rank]->size() ? (*of_rank[rank])[place] / 100.0 : 0;
        sorted_[span].push_back(own_[rank][span]);
      }
      std::ranges::sort(sorted_[span]);
    }
  }

  const Shares& own(std::size_t rank) const { return own_[rank]; }

  /// The median without that rank.
  Shares others(std::size_t rank) const {
    const std::size_t middle = (own_.size() - 1) / 2;
    Shares medians{};
    for (std::size_t span = 0; span < kSpans; ++span)
      medians[span] = sorted_[span][own_[rank][span] <= sorted_[span][middle] ? middle + 1 : middle];
    return medians;
  }

 private:
  std::vector<Shares> own_;
  std::array<std::vector<double>, kSpans> sorted_;
};

/// How much less of its time the rank waits than the others, if that is steady and more than chance. Otherwise 0.
double steady_lead(const Figures& waited, std::size_t rank, double seconds) {
  const Shares others = waited.others(rank);
  Shares leads{};
  std::ranges::transform(others, waited.own(rank), leads.begin(), std::minus<>());
  const double lead = mean_of(leads);
  double squares = 0;
  for (const double each : leads) squares += (each - lead) * (each - lead);
  const double spread = std::sqrt(squares / (kSpans - 1) / kSpans);
  const auto variance = [](double share) { return share * (1 - share); };
  const double noise =
      std::sqrt((variance(mean_of(others)) + variance(mean_of(waited.own(rank)))) / (seconds * kSamplesPerSecond));
  return lead >= std::max({kMinShare, kMinOverNoise * noise, kMinOverSpread * spread}) ? lead : 0;
}

bool moves_throughout(const GroupReport& report, std::size_t scale) {
  return report.moved.size() >= (scale + 1) * kSpans &&
         std::ranges::count(std::span(report.moved).subspan(scale * kSpans, kSpans), 0) == 0;
}

void add_late_ranks(const Picture& picture, const Picture::Group& group, std::size_t scale,
                    std::map<int, LateRank>& late) {
  std::vector<const GroupReport*> in_group;
  std::vector<const RankReport*> in_job;
  std::map<int, int> awaited;
  for (std::size_t place = 0; place < group.members.size(); ++place) {
    const GroupReport* const report = group.reports[place];
    if (report == nullptr || !(moves_throughout(*report, scale) || report->has_graphs)) continue;
    in_group.push_back(report);
    in_job.push_back(picture.report(group.members[place]));
    if (moves_throughout(*report, scale)) ++awaited[report->mostly_awaits];
  }
  if (in_group.size() < 2) return;
  const auto figures = [&](const auto& reports, auto member) {
    std::vector<const BySpan*> of_rank;
    of_rank.reserve(reports.size());
    for (const auto* report : reports) of_rank.push_back(&(report->*member));
    return Figures(of_rank, scale);
  };
  const Figures waited_here = figures(in_group, &GroupReport::waited);
  const Figures waited = figures(in_job, &RankReport::waited);
  const Figures running = figures(in_job, &RankReport::running);
  const Figures starved = figures(in_job, &RankReport::starved);
  const double seconds = to_seconds(kTick) * static_cast<double>(kTicksPerSpan[scale] * kSpans);

  for (std::size_t i = 0; i < in_job.size(); ++i) {
    const int rank = in_job[i]->rank;
    if (late.contains(rank) || (!awaited.contains(GroupReport::kCollectives) && !awaited.contains(rank))) continue;
    // A rank that comes late from a wait in another group has no lead over all.
    const double share = std::min(steady_lead(waited_here, i, seconds), steady_lead(waited, i, seconds));
    const double without_cpu = mean_of(starved.own(i));
    const double cpu = mean_of(running.own(i));
    const double usual_cpu = mean_of(running.others(i));
    const bool has_more_to_do = cpu >= std::max(kMinCpuRatio * usual_cpu, usual_cpu + kMinShare / 2);
    const bool only_queues = picture.survey().is_crowded && share - without_cpu < kMinShare && !has_more_to_do;
    if (share == 0 || only_queues) continue;
    std::string message =
        fmt::format("{} is steadily last to arrive in {}, which has cost {:.0f}% of the job's time in the last {:g} s",
                    picture.name({rank}), in_group[i]->name, 100 * share, seconds);
    if (without_cpu >= share / 2) message += fmt::format("; it waits for a CPU {:.0f}% of the time", 100 * without_cpu);
    late.emplace(rank, LateRank{rank, share, std::move(message)});
  }
}

}  // namespace

std::vector<LateRank> find_late_ranks(const Picture& picture) {
  std::map<int, LateRank> by_rank;
  for (std::size_t scale = 0; scale < kTicksPerSpan.size(); ++scale) {
    for (const auto& [id, group] : picture.groups()) add_late_ranks(picture, group, scale, by_rank);
  }
  std::vector<LateRank> late;
  late.reserve(by_rank.size());
  for (auto& [rank, each] : by_rank) late.push_back(std::move(each));
  std::ranges::stable_sort(late, std::greater<>(), &LateRank::share);
  return late;
}

}  // namespace rw::observer
