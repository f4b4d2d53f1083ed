// One rank's place in a job, as the observer sees it.
//
// A job here is all the communicators of one set of processes: its first, the splits of that, and any that some of
// those processes create later, as PyTorch does for each group. They all go by the ranks of the first.
#pragma once

#include "observer/endpoint.hpp"
#include "observer/group.hpp"
#include "observer/observer.hpp"
#include "observer/warner.hpp"

namespace rw::observer {

class Job final : public std::enable_shared_from_this<Job>, private Surveyor::Post {
 public:
  struct Setup {
    Card card;
    int rank;
    bool is_crowded;
    Log log;
  };

  Job(std::shared_ptr<Observer> observer, const Setup& setup);
  ~Job() override;

  // ---- For the application's threads ----

  const std::shared_ptr<const monitor::Roster>& roster() const { return roster_; }
  int rank() const { return rank_; }

  void add(Group& group);
  void remove(Group& group);

  /// For the monitor of that group, in which this rank has that number.
  std::function<void(int, std::string)> mailbox(std::uint64_t group, int rank) const;

  /// Keeps those that are news. One of the ranks that found them `speaks`.
  void note(const std::vector<Notice>& notices, bool speaks);

  /// A later communicator may ask for more of the log than the first did.
  void log_as_well(Log log, Duration warn_after);

  /// Takes a client from another host.
  void admit(bootstrap::Connection client);

  // ---- For the observer, under its lock ----

  const std::vector<Group*>& groups() const { return groups_; }
  void add_events(std::vector<pollfd>& events) const { endpoint_.add_events(events); }
  /// True if the job has moved lately, or is being surveyed.
  bool sample(Clock::time_point now);
  void review(Clock::time_point now);
  void hear(const Group& group, int neighbour, Letter letter, Clock::time_point now);
  void serve(bool has_events, Clock::time_point now);

 private:
  void tell_neighbours(const Letter& letter, int except) override;
  void tell(int neighbour, const Letter& letter) override;
  RankReport own_report() override;

  struct Neighbour {
    monitor::Monitor* monitor;
    int rank;
  };
  std::map<int, Neighbour> neighbours() const;

  bool has_whole_group() const;
  void tick();
  void release_for_shrink() const;

  const std::shared_ptr<Observer> observer_;
  const std::shared_ptr<const monitor::Roster> roster_;
  const int rank_;

  const bool is_crowded_;
  const Fd schedule_;  ///< The kernel's account of the thread that made the job.
  std::vector<Group*> groups_;
  std::vector<Notice> notices_;
  std::vector<Notice> own_notices_;
  Endpoint endpoint_;
  Surveyor surveyor_;
  Warner warner_;
  Clock::time_point sampled_ = RunClock::now();
  Clock::time_point next_tick_ = sampled_;
  Trace time_;
  Trace waited_;
  Trace running_;
  Trace starved_;
};

}  // namespace rw::observer
