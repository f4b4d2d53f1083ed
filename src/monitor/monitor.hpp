// The control thread of a communicator, and its one sticky failure record.
//
// Each rank keeps a connection to its neighbours: all other ranks in a small job, and those at distances of a power
// of two in a large one. There is no leader, so the loss of rank 0 is like any other. A failure is passed on by
// everyone who hears of it, and always ahead of that rank's own hang-up, so a rank that quits because of a failure is
// not taken for its cause.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "monitor/activity.hpp"
#include "monitor/blame.hpp"
#include "monitor/gossip.hpp"
#include "monitor/neighbour.hpp"
#include "monitor/roster.hpp"

namespace rw::monitor {

/// What a rank can tell about the network under a communicator. No function waits.
class NetworkWatch {
 public:
  virtual ~NetworkWatch() = default;

  /// Whether a link has given up, so that there is no point in waiting for a deadline. It is asked often.
  virtual bool has_broken_link() = 0;

  /// Asks the relays that are not in the communicator, or have left it, and so answer no roll call. What they say joins
  /// cuts().
  virtual void ask_outside_relays(const std::vector<int>& departed) = 0;

  virtual std::vector<Cut> cuts() = 0;

  /// The ranks of the communicator that carry the data between two others, both ways.
  virtual std::vector<int> relays_between(int one, int other) = 0;
};

class Monitor {
 public:
  struct Setup {
    int rank = 0;
    std::vector<std::uint64_t> processes;  ///< Each rank's process_id().
    Duration timeout;
    std::map<int, Neighbour> neighbours;    ///< Those that can be reached.
    std::shared_ptr<NetworkWatch> network;  ///< Null if all ranks share a host.
    RankNumbers numbers = {};
    std::shared_ptr<const Roster> roster = std::make_shared<Roster>();
    std::string name = {};  ///< Empty for the whole job's.
    bool waits_for_late_ranks = false;
    /// Takes what a neighbour has post()ed, on the monitor's thread. It must not call the monitor.
    std::function<void(int neighbour, std::string letter)> mailbox = {};
  };

  /// What this rank is waiting for, and for how long it has made no progress.
  struct Waits {
    Wait on_host;
    Duration host_waited;
    int blocked_thread;   ///< Its id in /proc, if on_host.is_blocking.
    Duration gpu_waited;  ///< Zero unless the GPU waits.

    Duration longest() const { return std::max(on_host.occupies_caller() ? host_waited : Duration(), gpu_waited); }
  };

  /// The neighbours, by what their connections show.
  struct Contacts {
    std::vector<int> connected;
    std::vector<int> stopped;  ///< Those of the connected that are stopped unless they answer.
    std::vector<int> left;
    std::vector<int> dead;
  };

  static std::vector<int> neighbours(int rank, int size);

  /// If it cannot, it tells the neighbours why.
  static Result<std::unique_ptr<Monitor>> start(Setup setup);
  explicit Monitor(Setup setup);

  /// Says goodbye, so that the hang-up is not taken for a death.
  ~Monitor();

  CallLog& log() { return log_; }
  Activity& activity() { return activity_; }

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(processes_.size()); }
  const RankNumbers& numbers() const { return numbers_; }
  bool waits_for_late_ranks() const { return waits_for_late_ranks_; }

  std::string name();
  void set_name(std::string name);

  /// For the end of a message: where these ranks run, and which group this is.
  std::string whereabouts(const std::vector<int>& ranks);

  /// Acquire; its partner is the release in record_failure, and it protects failure().
  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }

  /// Requires has_failed().
  const Error& failure() const { return failure_; }

  /// Fails the communicator on all ranks, unless it has failed already.
  void fail(Error error);

  /// From now on a neighbour's death is no failure by itself. The caller must end the waits for it.
  void tolerate_deaths();

  /// Counts a collective that was refused here as a call, so that the next one is not matched with the others' last.
  void record_refusal(std::string reason);

  /// Publishes what this rank is waiting for; `{}` once it moves again.
  void set_wait(const Wait& wait);

  /// The same for this rank's GPU.
  void set_gpu_progress(const GpuProgress& progress);
  /// The same for calls that the GPU does not show. Their waits count only while it shows none.
  void set_inferred_progress(const GpuProgress& progress);
  /// Keeps what the GPU has done, which peers may still ask about.
  void clear_gpu_waits();

  Waits waits();
  Contacts contacts();
  /// The latest of each neighbour.
  std::map<int, Heartbeat> heartbeats();
  /// The relays between this rank and those that it waits for.
  std::vector<int> awaited_relays();
  /// With the cuts as they are now, if this rank waits.
  Heartbeat report();

  /// Sends bytes to the mailbox of `rank` or, if that is no neighbour, of one that is nearer to it. Unless they
  /// `must_arrive`, they are dropped if the neighbour has stopped reading.
  void post(int rank, std::string letter, bool must_arrive);

  /// Asks every rank to say what it is doing.
  void call_roll();

  /// Ends the published wait with a failure that names whoever, by the answers to call_roll(), is holding it up.
  void time_out(Duration timeout);

  /// The same for one of the GPU's published waits.
  void time_out(const GpuWait& wait, Duration timeout);

  /// Whether, by those answers, only ranks that are alive and have not made the call are holding it up.
  bool is_held_by_late_ranks(const GpuWait* on_gpu);

  bool has_left(int rank);

  /// Says that this rank has let go of the others' device memory, which they may then free. It works after a failure
  /// too.
  void announce_unmapped();
  bool has_unmapped(int rank);

  /// Whether it is a neighbour that has not hung up.
  bool is_connected_to(int rank);

  /// The neighbours that are proven to have exited or left, and that had not joined a shrink without us.
  std::vector<int> exits();

  /// Says that this rank is in a shrink that excludes those ranks, or with nothing that it no longer is.
  void set_shrinking(std::optional<std::vector<int>> excluded);
  /// A neighbour whose shrink waits for this rank.
  std::optional<int> awaited_in_shrink_by();

  /// Says which ranks this one is about to go on with. To the others, its exit no longer frees its vote.
  void pledge(std::span<const int> survivors);
  bool has_pledged_elsewhere(int rank);

  /// Says that a shrink has succeeded. A stopped rank gets the message when it resumes, even if this one has exited.
  void announce_successor(std::uint64_t job);
  /// The id of that job.
  std::optional<std::uint64_t> successor();
  const std::atomic<bool>& has_successor() const { return has_successor_; }

 private:
  struct Message;

  void run();
  void hear_all(int rank, ControlPath& path);
  Error verdict(const GpuWait* on_gpu, Duration timeout);
  std::string locate(const std::vector<int>& ranks) const;
  std::vector<int> relays_of_waits() const;
  void raise(Error error);
  void hear(int neighbour, Message message);
  bool note_heartbeat(const Heartbeat& heartbeat, bool is_first_hand);
  bool gossips() const;
  void ask_for_answers();
  void tell_answers(int neighbour, const Gossip::Ranks& known);
  void judge();
  void look_for_broken_link();
  void start_roll_call();
  void open_roll_call(std::uint64_t number);
  Heartbeat own_heartbeat() const;
  int rank_awaited_elsewhere() const;
  void publish_gpu_progress();
  void note_blocked_on_gpu() const;
  void send_heartbeat(bool is_relayed);
  void answer_roll();
  void tell_neighbours(const Message& message, int except = -1);
  void record_failure(Error error);

  const int rank_;
  const std::vector<std::uint64_t> processes_;
  const Duration timeout_;
  const std::shared_ptr<NetworkWatch> network_;
  const RankNumbers numbers_;
  const std::shared_ptr<const Roster> roster_;
  const bool waits_for_late_ranks_;
  const std::function<void(int, std::string)> mailbox_;
  Fd wake_;
  Activity activity_;
  CallLog log_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> has_successor_ = false;
  Error failure_;

  std::mutex mutex_;  ///< Guards all that follows.
  std::map<int, Neighbour> neighbours_;
  std::string name_;
  std::set<int> pledged_elsewhere_;
  std::map<int, std::uint64_t> pledges_heard_;
  std::uint64_t pledges_ = 0;
  std::optional<std::vector<int>> shrinks_without_;
  std::vector<RollEntry> roll_;
  Wait wait_;
  Clock::time_point waiting_since_;
  int blocked_thread_ = 0;
  GpuProgress seen_on_gpu_;
  GpuProgress inferred_;
  GpuProgress gpu_;  ///< Those two together.
  Clock::time_point gpu_waiting_since_;
  bool has_unmapped_ = false;
  std::string refusal_;
  std::vector<Cut> cuts_;
  std::optional<Deadline> inquest_ends_;  ///< Set once a link has broken, while the others say what they see.
  bool wait_is_news_ = false;
  bool is_leaving_ = false;
  bool tolerates_deaths_ = false;
  std::uint64_t successor_ = 0;
  std::uint64_t version_ = 0;
  std::uint64_t calls_told_ = 0;
  std::uint64_t roll_calls_ = 0;  ///< The number of the latest roll call that we made or heard of.
  Deadline latest_roll_call_ends_ = Deadline::after({});
  Gossip gossip_;
  Deadline gossip_ends_ = Deadline::after({});
  Deadline next_question_ = Deadline::after({});
  int asked_ = -1;  ///< The neighbour that the latest question went to.
  std::thread thread_;
};

}  // namespace rw::monitor
