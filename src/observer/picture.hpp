// A survey, sorted by rank and by group, and what it shows: whom the job waits for, and who is steadily late.
#pragma once

#include <map>

#include "observer/survey.hpp"

namespace rw::observer {

enum class Presence : std::uint8_t { kAnswers, kStopped, kSilent, kLeft, kDead };

class Picture {
 public:
  struct Group {
    std::vector<int> members;
    std::vector<const GroupReport*> reports;  ///< By the group's ranks. Null for those that gave none.
  };

  /// `survey` must outlive it.
  explicit Picture(const Survey& survey);

  const Survey& survey() const { return survey_; }
  int size() const { return survey_.roster.size(); }
  Presence presence(int rank) const { return presence_[rank]; }
  /// Null unless the rank answers.
  const RankReport* report(int rank) const { return reports_[rank]; }
  const std::map<std::uint64_t, Group>& groups() const { return groups_; }

  /// The group that the rank is in a call of, or else that of its latest call. Null if it has made none.
  const GroupReport* current(int rank) const;

  /// "rank 2 (process 4711 on node7)", or only their numbers if they are many.
  std::string name(const std::vector<int>& ranks) const;

 private:
  const Survey& survey_;
  std::vector<const RankReport*> reports_;
  std::vector<Presence> presence_;
  std::map<std::uint64_t, Group> groups_;
};

/// Ranks that hold others up, all for the same reason.
struct Holdup {
  enum class Cause : std::uint8_t {
    kStopped,
    kSilent,
    kGone,
    kOutside,
    kOutsideOnGpu,
    kOtherCall,
    kInTheCall,
    kCycle,
    kCut
  };

  Cause cause;
  std::vector<int> ranks;
  std::vector<int> waiters;
  double seconds;  ///< The longest wait.
  std::string message;
};

/// Follows each wait of at least that long to the ranks that wait for nobody, from one group into another.
std::vector<Holdup> find_holdups(const Picture& picture, double min_seconds);

struct LateRank {
  int rank;
  double share;  ///< Of the job's time, from 0 to 1.
  std::string message;
};

/// The costliest first.
std::vector<LateRank> find_late_ranks(const Picture& picture);

}  // namespace rw::observer
