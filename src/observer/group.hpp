#pragma once

#include "monitor/monitor.hpp"
#include "observer/trace.hpp"

namespace rw::observer {

class Job;

/// One communicator of this process, which the observer watches for as long as this lives. Only the observer's thread
/// calls it.
class Group {
 public:
  /// `id` is the same on all of its ranks. The job's first communicator `is_whole`.
  Group(Job& job, monitor::Monitor& monitor, std::uint64_t id, bool is_whole);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  Job& job() const { return job_; }
  monitor::Monitor& monitor() const { return monitor_; }
  std::uint64_t id() const { return id_; }
  bool is_whole() const { return is_whole_; }

  /// Counts `elapsed` for what the caller is doing now. True if it waits.
  bool sample(Clock::time_point now, double elapsed);
  void tick();
  Clock::time_point latest_change() const { return changed_; }
  GroupReport report(const Trace& time, Clock::time_point now) const;

  // See cycles.cpp.
  Clock::time_point next_search;
  std::optional<Error> verdict;
  Clock::time_point verdict_due;

 private:
  std::string latest_call(const monitor::Heartbeat& heartbeat) const;

  Job& job_;
  monitor::Monitor& monitor_;
  const std::uint64_t id_;
  const bool is_whole_;
  Trace waited_;
  Trace moves_;
  std::uint64_t moves_seen_ = 0;
  bool is_waiting_ = false;
  Clock::time_point changed_ = RunClock::now();
  int mostly_awaits_ = GroupReport::kCollectives;
  int majority_ = 0;
};

}  // namespace rw::observer
