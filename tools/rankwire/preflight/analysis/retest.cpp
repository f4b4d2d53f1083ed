#include "rankwire/preflight/analysis/retest.hpp"

#include <map>
#include <numeric>
#include <set>

namespace rw::tool::preflight::analysis {
namespace {

/// About a minute.
constexpr int kMaxRailTrials = 450;

/// A larger size is judged only if there is no other, because its retest would take minutes.
constexpr double kMaxJudgedUs = 250e3;

class RailRetests {
 public:
  RailRetests(std::vector<RailRate>& rails, double min_share_of_baseline, const RailTimer& time)
      : rails_(rails), min_share_of_baseline_(min_share_of_baseline), time_(time) {}

  Result<std::size_t> run() {
    std::map<std::string, std::vector<std::size_t>> networks;
    for (std::size_t i = 0; i < rails_.size(); ++i) {
      if (rails_[i].fault.empty()) networks[rails_[i].transport + rails_[i].network].push_back(i);
    }
    for (auto& [name, members] : networks) {
      std::ranges::stable_sort(members, {}, [&](std::size_t i) { return rails_[i].gbs; });
      members_ = members;
      reference_index_ = choose_reference();
      reference_ = {trial_of(reference_index_)};
      RW_TRY(judge_by_peers());
      RW_TRY(judge_by_baseline());
    }
    return left_over_;
  }

 private:
  /// The upper quartile of the senders' best rails. That of all rails would be slow once half of the hosts are.
  std::size_t choose_reference() const {
    std::set<std::string> senders;
    std::vector<std::size_t> best;
    for (auto index = members_.rbegin(); index != members_.rend(); ++index) {
      if (senders.insert(rails_[*index].from).second) best.push_back(*index);
    }
    return best[best.size() / 4];
  }

  Trial trial_of(std::size_t index, bool is_alone = true) {
    return [this, index, is_alone] { return (++trials_, time_(index, is_alone)); };
  }

  bool has_time() {
    left_over_ += trials_ < kMaxRailTrials ? 0 : 1;
    return trials_ < kMaxRailTrials;
  }

  Status judge_by_peers() {
    for (const std::size_t index : members_) {
      const bool is_suspect = rails_[index].gbs < kSuspectBelow * rails_[reference_index_].gbs;
      if (is_suspect && !rails_[index].retest && has_time()) RW_TRY(pursue(index, false));
    }
    return {};
  }

  bool is_below_baseline(std::size_t index) const {
    const RailRate& rail = rails_[index];
    return !rail.is_slow() && rail.baseline && rail.best_gbs() < min_share_of_baseline_ * *rail.baseline;
  }

  /// If most rails are low, a typical one is timed beside the others, as it was for the baseline. A loss in what they
  /// share shows only then.
  Result<bool> are_all_slow() {
    std::vector<std::size_t> judged =
        filtered(members_, [&](std::size_t i) { return !rails_[i].is_slow() && rails_[i].baseline; });
    if (judged.empty()) return false;
    std::ranges::stable_sort(judged, {}, [&](std::size_t i) { return rails_[i].best_gbs() / *rails_[i].baseline; });
    const std::size_t typical = judged[judged.size() / 2];
    if (!is_below_baseline(typical)) return false;
    RailRate& rail = rails_[typical];
    RW_ASSIGN(rail.retest, retest_against(trial_of(typical, false), *rail.baseline, min_share_of_baseline_));
    return rail.is_slow();
  }

  Status judge_by_baseline() {
    RW_ASSIGN(const bool all_are_slow, are_all_slow());
    for (const std::size_t index : members_) {
      if (!is_below_baseline(index)) continue;
      if (all_are_slow) {
        infer_slow(index, *rails_[index].baseline, true);
      } else if (has_time()) {
        RW_TRY(pursue(index, true));
      }
    }
    return {};
  }

  Status retest(std::size_t index, bool by_baseline) {
    RailRate& rail = rails_[index];
    RW_ASSIGN(rail.retest, by_baseline ? retest_against(trial_of(index), *rail.baseline, min_share_of_baseline_)
                                       : retest_against(trial_of(index), reference_));
    return {};
  }

  void infer_slow(std::size_t index, double expected, bool by_baseline) {
    rails_[index].retest = Retest{rails_[index].best_gbs(), expected, by_baseline, 0, true};
  }

  Status pursue(std::size_t index, bool by_baseline) {
    RW_TRY(retest(index, by_baseline));
    if (!rails_[index].is_slow()) return {};
    RW_TRY(try_end(index, &RailRate::from, &RailRate::from_port, by_baseline));
    return try_end(index, &RailRate::to, &RailRate::to_port, by_baseline);
  }

  Status try_end(std::size_t slow, std::string RailRate::*host, std::string RailRate::*port, bool by_baseline) {
    const std::vector<std::size_t> others = filtered(members_, [&](std::size_t i) {
      return i != slow && rails_[i].*host == rails_[slow].*host && rails_[i].*port == rails_[slow].*port;
    });
    if (others.empty()) return {};
    const std::size_t best = others.back();
    if (best == reference_index_ || (by_baseline && !rails_[best].baseline)) return {};
    if (!rails_[best].retest || (by_baseline && is_below_baseline(best))) RW_TRY(retest(best, by_baseline));
    if (!rails_[best].is_slow()) return {};
    for (const std::size_t other : others) {
      if (!rails_[other].retest) infer_slow(other, rails_[best].retest->expected, by_baseline);
    }
    return {};
  }

  std::vector<RailRate>& rails_;
  double min_share_of_baseline_;
  const RailTimer& time_;
  std::vector<std::size_t> members_;  ///< Of one network, the slowest first.
  std::size_t reference_index_ = 0;
  Reference reference_;
  int trials_ = 0;
  std::size_t left_over_ = 0;
};

/// For each measurement, the one at the upper quartile of its peers. That is itself if it has none.
std::vector<std::size_t> find_references(std::span<const Measurement> measurements,
                                         std::span<const std::string> class_of_group) {
  std::map<std::pair<std::uint64_t, std::string>, std::vector<std::size_t>> classes;
  for (std::size_t i = 0; i < measurements.size(); ++i) {
    const std::string& name = class_of_group[i % class_of_group.size()];
    if (!name.empty()) classes[{measurements[i].size, name}].push_back(i);
  }
  std::vector<std::size_t> references(measurements.size());
  std::iota(references.begin(), references.end(), 0);
  for (const auto& [key, peers] : classes) {
    const std::vector<double> rates = mapped(peers, [&](std::size_t peer) { return measurements[peer].rate(); });
    const std::size_t reference = peers[upper_quartile(rates)];
    for (const std::size_t peer : peers) references[peer] = reference;
  }
  return references;
}

constexpr const char* kAnywhere = "*";

}  // namespace

Result<Retest> retest_against(const Trial& suspect, Reference& reference) {
  Retest retest;
  std::vector<double> references;
  while (retest.trials < kMaxTrials) {
    RW_ASSIGN(const double rate, suspect());
    retest.best = std::max(retest.best, rate);
    ++retest.trials;
    retest.expected = reference.best;
    if (reference.best > 0 && retest.best >= kSuspectBelow * reference.best) return retest;

    RW_ASSIGN(const double others, reference.trial());
    reference.best = std::max(reference.best, others);
    references.insert(std::upper_bound(references.begin(), references.end(), others), others);
    if (references.size() < 2) continue;
    retest.expected = references[references.size() / 2];
    if (retest.best >= kSlowBelow * references[1]) return retest;
  }
  retest.is_slow = true;
  return retest;
}

Result<Retest> retest_against(const Trial& suspect, double baseline, double min_share) {
  Retest retest = {0, baseline, true, 0, true};
  for (; retest.trials < kMaxTrials && retest.is_slow; ++retest.trials) {
    RW_ASSIGN(const double rate, suspect());
    retest.best = std::max(retest.best, rate);
    retest.is_slow = retest.best < min_share * baseline;
  }
  return retest;
}

std::size_t upper_quartile(std::span<const double> rates) {
  std::vector<std::size_t> order(rates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return rates[i]; });
  return order[rates.size() / 4];
}

Result<std::size_t> retest_rails(std::vector<RailRate>& rails, double min_share_of_baseline, const RailTimer& time) {
  return RailRetests(rails, min_share_of_baseline, time).run();
}

std::vector<GroupSuspect> find_suspects(std::span<const Measurement> measurements,
                                        std::span<const std::string> class_of_group, double min_share_of_baseline) {
  const std::size_t groups = class_of_group.size();
  const std::vector<std::size_t> references = find_references(measurements, class_of_group);
  const auto share_of_peers = [&](std::size_t i) {
    return measurements[i].rate() / measurements[references[i]].rate();
  };
  // Of the least rate that raises no suspicion.
  const auto share = [&](std::size_t i) {
    const Measurement& own = measurements[i];
    return std::min(share_of_peers(i) / kSuspectBelow,
                    own.rate() / (min_share_of_baseline * own.baseline.value_or(own.rate())));
  };

  std::vector<GroupSuspect> suspects;
  for (std::size_t group = 0; group < groups; ++group) {
    std::vector<std::size_t> judged;
    for (std::size_t i = group; i < measurements.size(); i += groups) {
      if (judged.empty() || measurements[references[i]].time_us <= kMaxJudgedUs) judged.push_back(i);
    }
    const std::vector<std::size_t> low = filtered(judged, [&](std::size_t i) { return share(i) < 1; });
    // One low figure among the smaller sizes is noise.
    if (low.empty() || (low.back() != judged.back() && 2 * low.size() <= judged.size())) continue;
    const std::size_t index = low.back();
    suspects.push_back(
        {index, share_of_peers(index) < kSuspectBelow ? std::optional(references[index]) : std::nullopt});
  }
  std::ranges::stable_sort(suspects, {}, [&](const GroupSuspect& suspect) { return share(suspect.index); });
  return suspects;
}

BaselineRate rate_of_group(std::string_view test, std::string_view label, bool on_gpus, std::uint64_t bytes,
                           const std::vector<std::string>& hosts, std::size_t ranks, double rate) {
  return {fmt::format("{} {} {} {} {} {}", test, label, on_gpus, bytes, hosts.size(), ranks), listed(hosts, " "), rate};
}

BaselineRate rate_of_rail(const RailRate& rail) {
  // Not the transport: a cluster that has fallen back from verbs to TCP is slower than it was.
  return {"rail of " + rail.network, fmt::format("{} {} {} {}", rail.from, rail.from_port, rail.to, rail.to_port),
          rail.gbs};
}

Baseline::Baseline(const EarlierRun& earlier) : min_share_(1 - earlier.tolerance_percent / 100) {
  for (const BaselineRate& old : earlier.rates) {
    rates_[{old.kind, old.place}].push_back(old.rate);
    rates_[{old.kind, kAnywhere}].push_back(old.rate);
  }
  for (auto& [key, known] : rates_) std::ranges::sort(known);
}

std::optional<double> Baseline::expect(const BaselineRate& now) const {
  auto found = rates_.find({now.kind, now.place});
  if (found == rates_.end()) found = rates_.find({now.kind, kAnywhere});
  if (found == rates_.end()) return std::nullopt;
  return found->second[(found->second.size() - 1) / 2];
}

}  // namespace rw::tool::preflight::analysis
