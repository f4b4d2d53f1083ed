// Warns of a long wait, once for the job.
//
// A rank whose wait is long says that it considers a warning, and then surveys the job. Of two that do so at once, at
// least one sees the other, and the higher gives way. The one that warns tells all whose waits that has covered.
#pragma once

#include "observer/surveyor.hpp"
#include "util/log.hpp"

namespace rw::observer {

class Warner {
 public:
  Warner(const monitor::Roster& roster, int rank, Surveyor& surveyor);

  const Log& log() const { return log_; }
  void log_as_well(Log log, Duration warn_after);

  Warning warning() const;

  /// A review notes each wait that this rank has.
  void begin_review();
  void note_wait(Duration waited, Clock::time_point now);
  void end_review(Clock::time_point now);

  void hear(const Letter& letter, Clock::time_point now);
  void conclude(const Survey& survey, Clock::time_point now);

 private:
  void cover_waits(Clock::time_point now);

  const int rank_;
  const Duration delay_;
  Surveyor& surveyor_;
  Log log_;
  Duration warn_after_ = Duration::max() / 2;
  Clock::time_point covered_until_;  ///< The waits that began before it have had their warning.
  bool has_covered_wait_ = false;
  Duration longest_ = {};  ///< Of the other waits.
  bool considers_ = false;
  bool is_asking_ = false;
  Clock::time_point quiet_until_;
};

}  // namespace rw::observer
