#pragma once

#include <memory>

#include "util/environment.hpp"
#include "comm/connections/rail_trial.hpp"
#include "comm/init/startup.hpp"
#include "comm/task_builder.hpp"
#include "host/engine.hpp"

namespace rw {

/// One rank's end of a group: its proven links, the engine that runs on them, and the monitor that watches them.
class Communicator {
 public:
  /// The bootstrap address is on the host of rank `opener`.
  static Result<std::unique_ptr<Communicator>> create(const rw_options* options, const Environment& environment,
                                                      int opener = 0);

  Communicator(CommSetup comm_setup, std::unique_ptr<Monitor> monitor);
  ~Communicator();

  /// Null for a negative color.
  Result<std::unique_ptr<Communicator>> split(int color, int key);

  /// Ends this communicator, and starts a job of its own with the ranks that are left.
  Result<std::unique_ptr<Communicator>> shrink(std::span<const int> excluded);
  /// A rank's number before shrink(), or -1 if this communicator did not come from one.
  int former_rank(int rank) const { return former_ranks_.empty() ? -1 : former_ranks_[rank]; }

  Result<RailOutcome> time_rail(const RailOrder& order);

  Result<void*> alloc(std::size_t bytes);
  Status free(void* buffer);

  int rank() const { return self_.rank; }
  int size() const { return self_.size; }
  const Settings& settings() const { return job_->settings; }
  /// The whole job's plan, by which its routes also number the ranks.
  const Plan& plan() const { return *job_->plan; }
  const Route& route(int peer) const;
  /// For a communicator that came from a split: a remark that says who these ranks are in the whole job.
  std::string in_job_numbers(std::vector<int> ranks) const;

  /// A caller's list of this communicator's ranks.
  Result<std::vector<int>> read_ranks(const int* ranks, int count, const char* name) const;

  Monitor& monitor() const { return *monitor_; }
  TaskBuilder& tasks() { return tasks_; }
  Engine& engine() { return engine_; }

 private:
  static Result<std::unique_ptr<Communicator>> establish(CommSetup comm_setup);

  /// An all-gather of `own` on behalf of `collective`.
  template <class T>
  Result<std::vector<T>> share(Collective collective, const T& own);

  /// Tells all ranks whether any of them failed, and why.
  Status agree(Collective collective, const Status& own);

  /// Bootstrap::vote, for a split.
  Result<std::vector<std::string>> vote(const Result<std::string>& ballot);

  /// For the waits that are not the engine's.
  Wait wait_after_last_call(int peer) const;

  Status map_peers_buffers(const Fd& own_file, SharedBuffer& buffer);

  RankInfo self_;
  Members members_;
  bool is_from_split_ = false;
  mutable std::mutex routes_mutex_;
  mutable std::map<int, Route> routes_;  ///< Those that have been asked for.
  std::vector<int> former_ranks_;
  /// Of the communicators that this one was shrunk from. They tell a latecomer that the job has gone on, if a cut
  /// cable kept the monitor's word from it.
  std::vector<std::shared_ptr<ConnectionManager>> forwarding_addresses_;
  // The monitor goes before the links do, so that peers hear our goodbye before they see a hang-up. The site goes
  // last, because it may wait for others to finish with our relays.
  std::shared_ptr<const JobContext> job_;
  std::shared_ptr<PendingConnections> pending_;
  std::vector<std::unique_ptr<Link>> links_;
  std::unique_ptr<Monitor> monitor_;
  SharedBuffers shared_;
  TaskBuilder tasks_;
  Engine engine_;
};

}  // namespace rw
