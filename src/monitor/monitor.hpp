// The control thread of a communicator, and its one sticky failure record.
//
// Each rank keeps a connection to its neighbours: all other ranks in a small job, and those at distances of a power
// of two in a large one. There is no leader, so the loss of rank 0 is like any other. A failure is passed on by
// everyone who hears of it, and always ahead of that rank's own hang-up, so a rank that quits because of a failure is
// not taken for its cause.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "monitor/blame.hpp"
#include "monitor/gossip.hpp"
#include "monitor/neighbour.hpp"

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
};

class Monitor {
 public:
  struct Setup {
    int rank = 0;
    std::vector<std::uint64_t> processes;  ///< Each rank's process_id().
    Duration timeout;
    std::map<int, Neighbour> neighbours;    ///< Those that can be reached.
    std::shared_ptr<NetworkWatch> network;  ///< Null if all ranks share a host.
  };

  static std::vector<int> neighbours(int rank, int size);

  static Result<std::unique_ptr<Monitor>> start(Setup setup);
  Monitor(Setup setup, Fd wake);

  /// Says goodbye, so that the hang-up is not taken for a death.
  ~Monitor();

  CallLog& log() { return log_; }

  /// Acquire; its partner is the release in record_failure, and it protects failure().
  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }

  /// Requires has_failed().
  const Error& failure() const { return failure_; }

  /// Fails the communicator on all ranks, unless it has failed already.
  void fail(Error error);

  /// Counts a collective that was refused here as a call, so that the next one is not matched with the others' last.
  void record_refusal(std::string reason);

  /// Publishes what this rank is waiting for; `{}` once it moves again.
  void set_wait(const Wait& wait);

  /// The same for this rank's GPU.
  void set_gpu_progress(const GpuProgress& progress);

  /// Asks every rank to say what it is doing.
  void call_roll();

  /// Ends the published wait with a failure that names whoever, by the answers to call_roll(), is holding it up.
  void time_out(Duration timeout);

  /// The same for one of the GPU's published waits.
  void time_out(const GpuWait& wait, Duration timeout);

  bool has_left(int rank);

  /// Says that this rank has let go of the others' device memory, which they may then free. It works after a failure
  /// too.
  void announce_unmapped();
  bool has_unmapped(int rank);

  /// Whether it is a neighbour that has not hung up.
  bool is_connected_to(int rank);

  /// The neighbours that are proven to have exited or left, and that had not joined a shrink without us.
  std::vector<int> exits();

  /// Says which ranks this one is about to go on with. To the others, its exit no longer frees its vote.
  void pledge(std::span<const int> survivors);
  bool has_pledged_elsewhere(int rank);

  /// Says that a shrink has succeeded. A stopped rank gets the message when it resumes, even if this one has exited.
  void announce_successor();
  bool has_heard_of_successor();

 private:
  struct Message;

  void run();
  void hear_all(int rank, Neighbour& neighbour);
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
  void note_blocked_on_gpu() const;
  void send_heartbeat(bool is_relayed);
  void answer_roll();
  void tell_neighbours(const Message& message, int except = -1);
  void record_failure(Error error);

  const int rank_;
  const std::vector<std::uint64_t> processes_;
  const Duration timeout_;
  const std::shared_ptr<NetworkWatch> network_;
  const Fd wake_;
  CallLog log_;
  std::atomic<bool> has_failed_ = false;
  Error failure_;

  std::mutex mutex_;  ///< Guards all that follows.
  std::map<int, Neighbour> neighbours_;
  std::set<int> pledged_elsewhere_;
  std::vector<RollEntry> roll_;
  Wait wait_;
  GpuProgress gpu_;
  bool has_unmapped_ = false;
  std::string refusal_;
  std::vector<Cut> cuts_;
  std::optional<Deadline> inquest_ends_;  ///< Set once a link has broken, while the others say what they see.
  bool wait_is_news_ = false;
  bool is_leaving_ = false;
  bool has_successor_ = false;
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
