// The host executor: it orders a communicator's operations, drives them, and waits.
//
// Collectives form one queue, and so do the sends to each peer and the receives from each. The head of every queue
// may run. The caller's thread drives them while it is inside a call; between calls a background thread does, from the
// first non-blocking call on. A blocking call with no request outstanding bypasses queues, thread and lock.
//
// Calls in different queues race, so neither may write what the other uses. A send whose bytes a later call would
// overwrite goes on from a copy; any other such call is refused.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "host/open_buffers.hpp"
#include "host/operation.hpp"
#include "host/watchdog.hpp"

namespace rw::host {

/// One call in the queues: a single task, or the send and the receive of an exchange.
class Request {
  friend class Engine;

  struct Part {
    Task task;
    std::optional<Operation> operation;
    std::size_t queue = 0;
    Part* next = nullptr;
    std::uint64_t group = 0;  ///< The number of the group that it was queued in; 0 for none.
    std::vector<OpenBuffers::Entry> buffers;
    std::vector<std::byte> copied_input;
  };

  const Operation* first_unfinished() const;

  std::array<Part, 2> parts_;
  std::vector<Extent> tables_;
  const class Engine* holder_ = nullptr;  ///< Set while the application holds the request.
};

class Engine {
 public:
  Engine(Workspace workspace, Duration timeout);
  ~Engine();

  /// Runs a call to its end; inside a group, only queues it.
  Status run(const Task& task) {
    if (requests_in_use_ != 0 || group_depth_ != 0) return run_queued({&task, 1});
    return run_alone(task);
  }
  Status run_queued(std::span<const Task> tasks);

  Result<Request*> start(std::span<const Task> tasks);
  Status wait(Request* request);
  Status test(Request* request, bool& done);

  void start_group() { groups_ += group_depth_++ == 0 ? 1 : 0; }
  Status end_group();
  bool is_in_group() const { return group_depth_ != 0; }

  /// Stops the background thread. False if that leaves work undone.
  bool shut_down();

 private:
  struct Queue {
    Request::Part* tail = nullptr;
    std::uint64_t started = 0;
  };

  Status run_alone(const Task& task);
  Status interpret(const Task& task, std::uint64_t number, int steps_done);
  std::size_t queue_of(const Task& task) const;
  std::uint64_t take_number(const Task& task);
  Status prevent_races(const Task& task);
  Result<Request*> enqueue(std::span<const Task> tasks, bool is_alone = false);
  Status finish(Request& request);
  void release(Request& request);

  bool advance_queues();
  const Operation& blocker_of(const Operation& operation) const;
  Duration note_stall(const Operation& stuck, bool caller_is_blocked);
  void rest(const Operation& stuck);
  Status failure_of(const monitor::Call& call) const;

  std::unique_lock<std::mutex> take_over();
  void work_in_background();

  Workspace work_;
  Watchdog watchdog_;
  const int spins_;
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
  std::vector<Request::Part*> heads_;
  std::size_t requests_held_ = 0;
  Deadline polling_ends_ = Deadline::after({});
  bool is_parked_ = false;
  bool is_stopping_ = false;
  std::atomic<bool> caller_wants_lock_ = false;
  std::condition_variable wake_;
  std::thread background_;
};

}  // namespace rw::host
