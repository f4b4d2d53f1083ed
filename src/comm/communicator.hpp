#pragma once

#include <memory>

#include "calls/checker.hpp"
#include "comm/connections/rail_trial.hpp"
#include "comm/init/startup.hpp"
#include "host/engine.hpp"
#include "host/scheduler.hpp"
#include "util/settings.hpp"

namespace rw::comm {

/// One rank's end of a group: its proven links, the engine that runs on them, and the monitor that watches them.
class Communicator {
 public:
  /// The bootstrap address is on the host of rank `server_rank`.
  static Result<std::unique_ptr<Communicator>> create(const rw_options* options, const Environment& environment,
                                                      int server_rank = 0);

  /// For ranks that have their own way to meet.
  using Meet = std::function<Result<std::unique_ptr<bootstrap::Bootstrap>>()>;
  static Result<std::unique_ptr<Communicator>> create(int rank, int size, const Settings& settings, const Meet& meet);

  Communicator(init::CommSetup comm_setup, std::unique_ptr<monitor::Monitor> monitor, bool is_whole);
  ~Communicator();

  /// Null for a negative color.
  Result<std::unique_ptr<Communicator>> split(int color, int key);

  /// Ends this communicator, and starts a job of its own with the ranks that are left.
  Result<std::unique_ptr<Communicator>> shrink(std::span<const int> excluded);
  /// A rank's number before shrink(), or -1 if this communicator did not come from one.
  int former_rank(int rank) const { return former_ranks_.empty() ? -1 : former_ranks_[rank]; }

  Result<connections::RailOutcome> time_rail(const connections::RailOrder& order);

  /// Collective, on behalf of the kind of call named. Every rank's value, in rank order.
  template <class T>
  Result<std::vector<T>> gather(const T& own, algorithms::Collective collective = algorithms::Collective::kAllGather) {
    RW_ASSIGN(const std::vector<std::string> messages, gather_bytes(collective, encode(own)));
    std::vector<T> values;
    for (const std::string& message : messages) {
      const int sender = static_cast<int>(values.size());
      std::optional<T> value = decode<T>(message);
      if (!value)
        return Error{
            RW_ERROR_MISMATCH, fmt::format("rank {} sent data that cannot be read", numbers()(sender)), {sender}};
      values.push_back(std::move(*value));
    }
    return values;
  }

  struct Veto {
    int rank;
    Error error;
  };

  /// Collective. The failure that best explains the others; nothing if no rank failed.
  Result<std::optional<Veto>> vote(const Status& own,
                                   algorithms::Collective collective = algorithms::Collective::kAllGather);

  /// Collective. Every rank's `own` file, mapped, by rank. Those of ranks that share no memory with this one are empty.
  Result<std::vector<Mapping>> map_files(const Fd& own, algorithms::Collective collective);

  /// A link for the GPU's proxy. Its arena may outlive it.
  struct ProxyLink {
    std::unique_ptr<transport::Link> link;
    std::shared_ptr<const void> arena_owner;
  };

  /// Collective. Proven links, by rank, on the routes to `peers`. They are watched and relayed as the host's are.
  Result<std::vector<ProxyLink>> open_proxy_links(std::span<const int> peers, std::size_t arena_bytes);

  Result<void*> alloc(std::size_t bytes);
  Status free(void* buffer);

  int rank() const { return self_.rank; }
  int size() const { return self_.size; }
  const Settings& settings() const { return job_->settings; }
  /// The whole job's plan, by which its routes also number the ranks.
  const plan::Plan& plan() const { return *job_->plan; }
  std::shared_ptr<const plan::Plan> shared_plan() const { return job_->plan; }
  const plan::Route& route(int peer) const;
  /// The plan's number of each rank.
  std::span<const int> members() const { return members_; }
  const RankNumbers& numbers() const { return monitor_->numbers(); }
  observer::Job& whole_job() const { return *whole_; }

  /// A caller's list of this communicator's ranks.
  Result<std::vector<int>> read_ranks(const int* ranks, int count, const char* name) const;

  monitor::Monitor& monitor() const { return *monitor_; }
  calls::Checker& checker() { return checker_; }
  const host::Scheduler& scheduler() const { return scheduler_; }
  host::Engine& engine() { return engine_; }

 private:
  static Result<std::unique_ptr<Communicator>> establish(init::CommSetup comm_setup, std::string name = {});

  Result<std::vector<std::string>> gather_bytes(algorithms::Collective collective, std::string_view own);

  /// Tells all ranks whether any of them failed, and why.
  Status agree(algorithms::Collective collective, const Status& own);

  void log_event(const char* verb) const;

  /// For the waits that are not the engine's.
  monitor::Wait wait_after_last_call(int peer) const;

  Status map_peers_files(const Fd& own_file, std::vector<Mapping>& of_rank);

  algorithms::RankInfo self_;
  connections::Members members_;
  int splits_ = 0;
  std::uint32_t proxy_link_sets_ = 0;
  mutable std::mutex routes_mutex_;
  mutable std::map<int, plan::Route> routes_;  ///< Those that have been asked for.
  std::vector<int> former_ranks_;
  /// Of the communicators that this one was shrunk from. They tell a latecomer that the job has gone on, if a cut
  /// cable kept the monitor's word from it.
  std::vector<std::shared_ptr<connections::ConnectionManager>> forwarding_addresses_;
  // The monitor goes before the links do, so that peers hear our goodbye before they see a hang-up. The job goes
  // last, because it may wait for others to finish with our relays.
  std::shared_ptr<observer::Job> whole_;
  std::shared_ptr<const connections::JobContext> job_;
  std::shared_ptr<connections::PendingConnections> pending_;
  std::vector<std::unique_ptr<transport::Link>> links_;
  std::unique_ptr<monitor::Monitor> monitor_;
  observer::Group group_;
  host::SharedBuffers shared_;
  calls::Checker checker_;
  host::Scheduler scheduler_;
  host::Engine engine_;
};

}  // namespace rw::comm
