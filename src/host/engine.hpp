// The host executor: it orders a communicator's operations, drives them, and waits.
//
// Collectives form one queue, and so do the sends to each peer and the receives from each. The head of every queue
// may run. The caller's thread drives them while it is inside a call; between calls a background thread does, from the
// first non-blocking call on. A blocking call with no request outstanding bypasses queues, thread and lock.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "host/matcher.hpp"
#include "host/watchdog.hpp"

namespace rw::host {

class Engine {
 public:
  Engine(Workspace workspace, Duration timeout);
  ~Engine();

  /// Runs a call to its end; inside a group, only queues it.
  Status run(const Task& task) {
    if (requests_in_use_ != 0 || group_depth_ != 0 || task.factor != nullptr) return run_queued({&task, 1});
    return run_alone(task);
  }
  Status run_queued(std::span<const Task> tasks);

  Result<Request*> start(std::span<const Task> tasks);
  Status wait(Request* request);
  Status wait_for(Request* request, Duration patience, bool& done);

  /// With no request, after the collectives so far.
  Status then(Request* request, Continuation continuation);

  Result<Request*> start_tagged_receive(const Task& task, int source, int* sender);
  Status cancel(Request* request, bool& cancelled);
  bool has_tagged_receives() const { return !inboxes_.empty(); }

  /// For the calls that follow.
  void set_timeout(Duration timeout);

  void start_group() { groups_ += group_depth_++ == 0 ? 1 : 0; }
  Status end_group();
  bool is_in_group() const { return group_depth_ != 0; }

  /// Stops the background thread. False if that leaves work undone.
  bool shut_down();

 private:
  struct Queue {
    Part* tail = nullptr;
  };

  /// Why a call makes no progress.
  struct Stall {
    int peer;
    monitor::Call call;
    bool needs_matching_call;
    Duration timeout;
    bool is_from_anyone = false;
  };

  /// What tagged receives need for one peer.
  struct Inbox {
    algorithms::Schedule schedule;
    std::unique_ptr<Part> part = {};  ///< Receives the message that is being set aside, into `bytes`.
    std::vector<std::byte> bytes = {};
  };

  static constexpr std::size_t kCollectiveQueue = algorithms::kCollectivesLine;
  static constexpr std::size_t kNoQueue = SIZE_MAX;
  static std::size_t send_queue(int peer) { return algorithms::line_of(algorithms::Collective::kSend, peer); }
  static std::size_t receive_queue(int peer) { return algorithms::line_of(algorithms::Collective::kRecv, peer); }

  Status run_alone(const Task& task);
  Status interpret(const Task& task, std::uint64_t number, int steps_done);
  std::size_t queue_of(const Task& task) const;
  std::uint64_t take_number(const Task& task);
  std::uint64_t started(std::size_t queue) const { return activity_.started(static_cast<int>(queue)); }
  Request& new_request();
  Part& fill(Request& request, std::size_t index, const Task& task, std::size_t queue, bool is_alone);
  void join_queue(Part& part, bool was_started);
  Result<Request*> enqueue(std::span<const Task> tasks, bool is_alone = false);
  Result<Request*> hand_over(Request& request);
  Status check_held(const Request* request) const;
  void drive(Request& request, std::optional<Deadline> until);
  Status finish(Request& request);
  void release(Request& request);

  bool advance_queues();
  bool advance(Part& head);
  static void go_on_after(Request& request);
  static Stall stall_of(const Operation& stuck, Duration timeout);
  Stall stall_of(const Part& open) const;
  Duration note_stall(const Stall& stall, bool caller_is_blocked);
  void rest(const Stall& stall, bool caller_is_blocked);
  void rest_after_failure();
  Status failure_of(const monitor::Call& call) const;

  // See races.cpp.
  void note_buffers(Part& part, std::size_t index);
  Status prevent_races(const Task& task, std::size_t queue);

  // See tagged.cpp.
  void match_receives();
  Part* make_room(Inbox& inbox, int peer, const monitor::Signature& message);
  void set_aside(const Part& part);
  void deliver(const Matcher::Message& message, Part& receive);
  Stall stall_of_unmatched(const Part& receive) const;

  std::unique_lock<std::mutex> take_over();
  Status start_background();
  void work_in_background();

  Workspace work_;
  monitor::Activity& activity_;
  Watchdog watchdog_;
  const int spins_;
  Duration timeout_;
  OpenBuffers open_buffers_;

  // Used by the caller's thread only.
  Clock::time_point no_yield_until_;
  int group_depth_ = 0;
  std::uint64_t groups_ = 0;
  std::size_t requests_in_use_ = 0;
  std::deque<Request> pool_;
  std::vector<Request*> spare_;
  std::vector<Request*> group_;

  /// Once the background thread exists, this guards all that follows and, while a queue has work, all above too.
  std::mutex mutex_;
  std::vector<Queue> queues_;
  std::vector<Part*> heads_;
  Matcher matcher_;
  std::vector<std::unique_ptr<Inbox>> inboxes_;  ///< By peer, from the first tagged receive on.
  bool has_given_up_ = false;                    ///< After a failure: the queues have been emptied.
  std::size_t requests_held_ = 0;
  Deadline polling_ends_ = Deadline::after({});
  bool is_parked_ = false;
  bool is_stopping_ = false;
  std::atomic<bool> caller_wants_lock_ = false;
  std::condition_variable wake_;
  std::thread background_;
};

}  // namespace rw::host
