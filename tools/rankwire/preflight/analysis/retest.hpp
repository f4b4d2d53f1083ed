// From a low figure to a verdict. What runs beside a measurement can slow it, so a low figure only makes a *suspect*,
// which is then measured alone. The decisions rest on agreed figures only, so every rank asks for the same trials.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "util/status.hpp"

namespace rw::tool::preflight::analysis {

struct BaselineRate {
  std::string kind;   ///< Equal for rates that should be equal on equal hardware.
  std::string place;  ///< Which hardware it was.
  double rate = 0;

  void fields(auto& archive) { archive(kind, place, rate); }
};

BaselineRate rate_of_group(std::string_view test, std::string_view label, bool on_gpus, std::uint64_t bytes,
                           const std::vector<std::string>& hosts, std::size_t ranks, double rate);
BaselineRate rate_of_rail(const RailRate& rail);

inline constexpr double kDefaultTolerancePercent = 10;

/// What --baseline and --tolerance give.
struct EarlierRun {
  std::vector<BaselineRate> rates;
  double tolerance_percent = kDefaultTolerancePercent;

  void fields(auto& archive) { archive(rates, tolerance_percent); }
};

/// An earlier run's rates, to judge this run's against.
class Baseline {
 public:
  explicit Baseline(const EarlierRun& earlier = {});

  /// The median of the earlier rates of this kind: in the same place if it was measured, and otherwise anywhere.
  std::optional<double> expect(const BaselineRate& now) const;

  /// The share of an expected rate below which a rate is slow.
  double min_share() const { return min_share_; }

 private:
  std::map<std::pair<std::string, std::string>, std::vector<double>> rates_;  ///< Ascending.
  double min_share_;
};

/// Shares of a peer's rate.
inline constexpr double kSuspectBelow = 0.8;
inline constexpr double kSlowBelow = 0.75;

inline constexpr int kMaxTrials = 7;

/// Measures one thing alone, and gives its rate.
using Trial = std::function<Result<double>()>;

/// One of the best among its peers, to compare suspects with.
struct Reference {
  Trial trial;
  double best = 0;  ///< Of its trials so far.
};

/// Takes turns between the two, so that both meet the same noise. The suspect is slow only if its best trial is well
/// below all but one of the reference's.
Result<Retest> retest_against(const Trial& suspect, Reference& reference);

/// The suspect is slow only if every trial is below that share of the baseline.
Result<Retest> retest_against(const Trial& suspect, double baseline, double min_share);

/// The index of the rate at the upper quartile, which is still healthy when most are not.
std::size_t upper_quartile(std::span<const double> rates);

/// Times the rail of that index: alone, or beside the others of its round.
using RailTimer = std::function<Result<double>(std::size_t index, bool is_alone)>;

/// Sets the `retest` of every suspect rail. When one is slow, its ends are tried with their best partners; an end that
/// is slow with those too is slow with all. Gives the number of suspects that there was no time for.
Result<std::size_t> retest_rails(std::vector<RailRate>& rails, double min_share_of_baseline, const RailTimer& time);

struct GroupSuspect {
  std::size_t index = 0;
  std::optional<std::size_t> reference;  ///< Empty: only its baseline speaks against it.
};

/// At most one measurement of each group, the worst first. `measurements` hold every group for one size, then for the
/// next. Groups of one class are each other's peers; an empty class has none.
std::vector<GroupSuspect> find_suspects(std::span<const Measurement> measurements,
                                        std::span<const std::string> class_of_group, double min_share_of_baseline);

}  // namespace rw::tool::preflight::analysis
