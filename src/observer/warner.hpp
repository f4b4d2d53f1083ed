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
  Warner(const monitor::Roster& roster, int rank, Log log, Duration warn_after, Surveyor& surveyor);

  Warning warning() const { return warning_; }

  /// `waited` is this rank's longest wait.
  void review(Duration waited, Clock::time_point now);

  void hear(const Letter& letter, Clock::time_point now);
  void conclude(const Survey& survey, Clock::time_point now);

 private:
  const int rank_;
  const Log log_;
  const Duration warn_after_;
  const Duration delay_;
  Surveyor& surveyor_;
  Warning warning_ = Warning::kNone;
  Duration waited_ = {};
  bool is_asking_ = false;
  Clock::time_point quiet_until_;
};

}  // namespace rw::observer
