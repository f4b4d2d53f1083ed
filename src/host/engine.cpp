#include "host/engine.hpp"

#include "host/one_shot_fast_path.hpp"
#include "util/thread.hpp"

namespace rw::host {
namespace {

using namespace std::chrono_literals;

/// Some tens of microseconds: longer than a peer that is running needs for one chunk.
constexpr int kSpins = 2000;

/// A caller that tests a request at least this often is waiting for it.
constexpr Duration kMaxPollInterval = std::chrono::milliseconds(250);

/// Longer than any sleep below, so that two ranks cannot keep each other sleeping.
constexpr Duration kYieldFor = 2ms;
constexpr Duration kMaxSleep = 1ms;

/// A yield with nothing else to run returns at once, so under a quota it costs as much as a spin. This is still longer
/// than the shortest sleep, with its timer's slack.
constexpr Duration kRationedYieldFor = 100us;

/// Workers go to sleep once a peer is later than one thread's time for a wide chunk.
constexpr Duration kWorkersWaitFor = 200us;

constexpr Duration kSlowYield = 500us;
constexpr Duration kNoYieldFor = 200ms;

/// The background thread naps between looks, so that starting a request needs no system call to wake it. After this
/// many naps with no request it parks.
constexpr int kNapsBeforeParking = 1000;

constexpr std::size_t kFirstRequests = 8;
constexpr std::size_t kCollectiveQueue = 0;

std::size_t send_queue(int peer) { return 1 + 2 * peer; }
std::size_t receive_queue(int peer) { return 2 + 2 * peer; }

/// Calls `visit(role, bytes)` for each range of memory that the task uses.
template <class Visit>
void for_each_buffer(const Task& task, std::size_t ranks, Visit visit) {
  using Role = OpenBuffers::Role;
  const auto visit_blocks = [&](const std::byte* buffer, const Blocks& blocks, auto visit_block) {
    const Extent whole{0, blocks.total};
    for (const Extent extent : blocks.table != nullptr ? std::span(blocks.table, ranks) : std::span(&whole, 1)) {
      if (buffer != nullptr && extent.bytes != 0) visit_block(OpenBuffers::Bytes(buffer + extent.offset, extent.bytes));
    }
  };
  const algorithms::Collective kind = task.signature.collective();
  const Role reader = algorithms::is_point_to_point(kind) ? Role::kSent : Role::kCollectiveInput;
  const Role writer = algorithms::is_point_to_point(kind) ? Role::kReceived : Role::kCollectiveOutput;
  visit_blocks(task.in, task.in_blocks, [&](OpenBuffers::Bytes block) { visit(reader, block); });

  // In place, a broadcast, gather or scatter does not write the part of its output that is its input.
  const bool keeps_input = !algorithms::traits_of(kind).has_op && kind != algorithms::Collective::kAllToAll &&
                           kind != algorithms::Collective::kAllToAllV;
  const std::size_t kept_bytes = keeps_input && task.in != nullptr ? task.in_blocks.total : 0;
  visit_blocks(task.out, task.out_blocks, [&](OpenBuffers::Bytes block) {
    const auto offset_in_block = [&](std::size_t offset_in_input) {
      const auto start = reinterpret_cast<std::uintptr_t>(block.data());
      return std::clamp(reinterpret_cast<std::uintptr_t>(task.in) + offset_in_input, start, start + block.size()) -
             start;
    };
    for (const auto part : {block.first(offset_in_block(0)), block.subspan(offset_in_block(kept_bytes))}) {
      if (!part.empty()) visit(writer, part);
    }
  });
}

/// Collectives run one at a time, and reads do not disturb each other.
bool may_race(OpenBuffers::Role a, OpenBuffers::Role b) {
  using Role = OpenBuffers::Role;
  const auto [low, high] = std::minmax(a, b);
  return a == Role::kReceived || b == Role::kReceived || (low == Role::kSent && high == Role::kCollectiveOutput);
}

/// A sleep adds at most a sixteenth to the time already waited.
Duration sleep_after(Duration waited) { return std::clamp<Duration>(waited / 16, 1us, kMaxSleep); }

/// Says whether a wait should go on. A rank may die right after a call that the others are still finishing, so a wait
/// that began before the failure gets a moment more.
class FailureGrace {
 public:
  FailureGrace(const monitor::Monitor& monitor, bool began_before_failure)
      : monitor_(monitor), ends_(began_before_failure ? Clock::time_point::max() : Clock::time_point::min()) {}

  bool lasts() {
    if (!monitor_.has_failed()) return true;
    const Clock::time_point now = Clock::now();
    ends_ = std::min(ends_, now + 100ms);
    return now < ends_;
  }

 private:
  const monitor::Monitor& monitor_;
  Clock::time_point ends_;
};

}  // namespace

const Operation* Request::first_unfinished() const {
  for (const Part& part : parts_) {
    if (part.operation && !part.operation->is_done()) return &*part.operation;
  }
  return nullptr;
}

Engine::Engine(Workspace workspace, Duration timeout)
    : work_(std::move(workspace)),
      watchdog_(work_.rank, work_.monitor, timeout),
      spins_(work_.tuning.crowded ? 0 : kSpins),
      pool_(kFirstRequests),
      queues_(1 + 2 * work_.peers.size()) {
  heads_.reserve(queues_.size());
  group_.reserve(kFirstRequests);
  for (Request& request : pool_) spare_.push_back(&request);
}

Engine::~Engine() { shut_down(); }

bool Engine::shut_down() {
  if (background_.joinable()) {
    {
      const auto lock = take_over();
      is_stopping_ = true;
    }
    wake_.notify_one();
    background_.join();
  }
  return heads_.empty();
}

[[gnu::flatten]] Status Engine::run_alone(const Task& task) {
  const std::uint64_t number = take_number(task);
  if (work_.monitor.has_failed()) [[unlikely]]
    return failure_of({number, task.signature});
  open_buffers_.set_blocking_call(task.in, task.out);
  const int steps_done = task.has_fast_path ? one_shot_fast_path(work_, task, number, spins_) : 0;
  Status status = steps_done == std::ssize(work_.peers) ? Status() : interpret(task, number, steps_done);
  open_buffers_.set_blocking_call(nullptr, nullptr);
  return status;
}

[[gnu::noinline]] Status Engine::interpret(const Task& task, std::uint64_t number, int steps_done) {
  Operation operation(task, number, work_);
  operation.skip(steps_done);
  const Team::Scope with_workers(work_.team);
  FailureGrace grace(work_.monitor, true);
  for (int spins = spins_; grace.lasts();) {
    const std::uint64_t steps_before = work_.steps_done;
    if (operation.advance(spins)) {
      watchdog_.note_end_of_wait();
      return {};
    }
    if (work_.steps_done != steps_before) watchdog_.note_end_of_wait();
    // If there was progress after a rest, spin again before the next rest.
    const bool caught_up = spins != spins_ && work_.steps_done != steps_before;
    spins = caught_up ? spins_ : 0;
    if (!caught_up) rest(operation);
  }
  watchdog_.note_end_of_wait();
  return failure_of(operation.call());
}

Status Engine::run_queued(std::span<const Task> tasks) {
  const auto lock = take_over();
  const bool is_alone = requests_in_use_ == 0 && group_depth_ == 0;
  RW_ASSIGN(Request* const request, enqueue(tasks, is_alone));
  if (is_alone) {
    open_buffers_.set_blocking_call(tasks.front().in, tasks.back().out);
    Status status = finish(*request);
    open_buffers_.set_blocking_call(nullptr, nullptr);
    return status;
  }
  if (group_depth_ == 0) return finish(*request);
  group_.push_back(request);
  return work_.monitor.has_failed() ? failure_of(request->parts_[0].operation->call()) : Status();
}

Status Engine::end_group() {
  if (group_depth_ == 0) return invalid_argument("rw_group_end has no matching rw_group_start");
  if (--group_depth_ != 0) return work_.monitor.has_failed() ? work_.monitor.failure() : Status();
  const auto lock = take_over();
  Status first_failure;
  for (Request* request : group_) {
    if (Status status = finish(*request); first_failure.ok()) first_failure = std::move(status);
  }
  group_.clear();
  return first_failure;
}

Result<Request*> Engine::start(std::span<const Task> tasks) {
  if (!background_.joinable()) background_ = start_thread("rw-progress", [this] { work_in_background(); });
  const auto lock = take_over();
  RW_ASSIGN(Request* const request, enqueue(tasks));
  if (work_.monitor.has_failed()) return finish(*request);
  request->holder_ = this;
  ++requests_held_;
  if (group_depth_ == 0) advance_queues();
  if (is_parked_) wake_.notify_one();
  return request;
}

Status Engine::wait(Request* request) {
  if (request == nullptr || request->holder_ != this)
    return invalid_argument("request is not an open request of this communicator");
  const auto lock = take_over();
  return finish(*request);
}

Status Engine::test(Request* request, bool& done) {
  if (request == nullptr || request->holder_ != this)
    return invalid_argument("request is not an open request of this communicator");
  const auto lock = take_over();
  const bool stalled = !work_.monitor.has_failed() && !advance_queues() && request->first_unfinished() != nullptr;
  polling_ends_ = Deadline::after(stalled ? kMaxPollInterval : Duration());
  if (stalled && !work_.monitor.has_failed()) note_stall(blocker_of(*request->first_unfinished()), false);
  done = request->first_unfinished() == nullptr || work_.monitor.has_failed();
  return done ? finish(*request) : Status();
}

std::size_t Engine::queue_of(const Task& task) const {
  if (!algorithms::is_point_to_point(task.signature.collective())) return kCollectiveQueue;
  const int peer = task.schedule->steps.front().peer;
  return task.signature.collective() == algorithms::Collective::kSend ? send_queue(peer) : receive_queue(peer);
}

std::uint64_t Engine::take_number(const Task& task) {
  const std::size_t queue = queue_of(task);
  return queue == kCollectiveQueue ? work_.monitor.log().record(task.signature) : ++queues_[queue].started;
}

Status Engine::prevent_races(const Task& task) {
  const std::size_t queue = queue_of(task);
  const Operation* rival = nullptr;
  const auto look_at = [&](const OpenBuffers::Use& use) {
    Request::Part& other = use.request->parts_[use.part];
    if (other.queue == queue) return false;
    if (other.task.signature.collective() != algorithms::Collective::kSend) {
      // A group's calls run together, however far the background thread has got with them.
      if (!other.operation->is_done() || (is_in_group() && other.group == groups_)) rival = &*other.operation;
    } else if (!other.operation->is_done() && other.copied_input.empty()) {
      other.copied_input.assign(other.task.in, other.task.in + use.bytes);
      other.task.in = other.copied_input.data();
      work_.awaits_sources = true;
    }
    return rival != nullptr;
  };
  for_each_buffer(task, work_.peers.size(), [&](OpenBuffers::Role role, OpenBuffers::Bytes memory) {
    for (const OpenBuffers::Role other : OpenBuffers::kRoles) {
      if (rival == nullptr && may_race(role, other)) open_buffers_.any_of(other, memory, look_at);
    }
  });
  if (rival == nullptr) return {};
  return invalid_argument(
      "its buffer overlaps that of {}, which has not finished, and one of them writes it; wait for that call first, or "
      "use rw_send_recv to exchange in place",
      monitor::label(rival->call()));
}

Result<Request*> Engine::enqueue(std::span<const Task> tasks, bool is_alone) {
  for (const Task& task : tasks) {
    if (requests_in_use_ != 0 && !work_.monitor.has_failed()) RW_TRY(prevent_races(task));
  }
  if (spare_.empty()) spare_.push_back(&pool_.emplace_back());
  Request& request = *spare_.back();
  const std::size_t size = work_.peers.size();
  if (tasks[0].out_blocks.table != nullptr) request.tables_.resize(2 * size);
  spare_.pop_back();
  ++requests_in_use_;

  for (std::size_t i = 0; i < tasks.size(); ++i) {
    Request::Part& part = request.parts_[i];
    part.task = tasks[i];
    Extent* own_table = request.tables_.data();
    for (Blocks* blocks : {&part.task.in_blocks, &part.task.out_blocks}) {
      if (blocks->table != nullptr)
        blocks->table = std::exchange(own_table, std::copy_n(blocks->table, size, own_table));
    }
    part.operation.emplace(part.task, take_number(part.task), work_);
    part.queue = queue_of(part.task);
    part.next = nullptr;
    part.group = is_in_group() ? groups_ : 0;
    for_each_buffer(part.task, size, [&](OpenBuffers::Role role, OpenBuffers::Bytes memory) {
      if (!is_alone) part.buffers.push_back(open_buffers_.add(role, memory.data(), {memory.size(), &request, i}));
    });
    if (work_.monitor.has_failed()) continue;
    if (Request::Part* previous = std::exchange(queues_[part.queue].tail, &part)) {
      previous->next = &part;
    } else {
      heads_.push_back(&part);
    }
  }
  if (tasks.size() == 2 && tasks[0].in == tasks[1].out)
    request.parts_[1].operation->trail(*request.parts_[0].operation);
  return &request;
}

/// Waits for the request and releases it.
Status Engine::finish(Request& request) {
  Status status;
  const Team::Scope with_workers(work_.team);
  FailureGrace grace(work_.monitor, !work_.monitor.has_failed());
  for (int idle_passes = 0; const Operation* unfinished = request.first_unfinished();) {
    if (!grace.lasts()) {
      status = failure_of(unfinished->call());
      watchdog_.note_end_of_wait();
      // An earlier collective may have this one's buffers, and may never be waited for.
      for (Request::Part* head : heads_) head->operation->give_up();
      heads_.clear();  // they point into requests that are about to be released
      break;
    }
    if (advance_queues()) {
      idle_passes = 0;
    } else if (idle_passes < spins_) {
      ++idle_passes;
      cpu_relax();
    } else {
      rest(blocker_of(*unfinished));
    }
  }
  release(request);
  return status;
}

void Engine::release(Request& request) {
  for (Request::Part& part : request.parts_) {
    part.operation.reset();
    for (const OpenBuffers::Entry& entry : part.buffers) open_buffers_.remove(entry);
    part.buffers.clear();
    part.copied_input = std::vector<std::byte>();
  }
  if (std::exchange(request.holder_, nullptr) != nullptr) --requests_held_;
  --requests_in_use_;
  spare_.push_back(&request);
}

/// Gives the head of each queue a turn. True if anything moved.
bool Engine::advance_queues() {
  const std::uint64_t steps_before = work_.steps_done;
  for (Request::Part*& head : heads_) {
    while (head != nullptr && head->operation->advance(0)) {
      ++work_.steps_done;
      if (head->next == nullptr) queues_[head->queue].tail = nullptr;
      head = head->next;
    }
  }
  if (work_.steps_done == steps_before) return false;
  std::erase(heads_, nullptr);
  watchdog_.note_end_of_wait();
  return true;
}

/// The head of the queue in which an unfinished operation stands.
const Operation& Engine::blocker_of(const Operation& operation) const {
  const std::size_t queue = queue_of(operation.task());
  return *(*std::find_if(heads_.begin(), heads_.end(), [&](const Request::Part* head) {
            return head->queue == queue;
          }))->operation;
}

Duration Engine::note_stall(const Operation& stuck, bool caller_is_blocked) {
  // A peer may be unable to serve us until we have taken what it sent for a later call.
  for (const int peer : work_.unmapped_peers) work_.peers[peer].collectives.link().progress(nullptr);
  const int peer = stuck.awaited_peer();
  const monitor::Wait wait{peer,
                           stuck.call(),
                           caller_is_blocked,
                           caller_is_blocked && stuck.needs_matching_call(),
                           queues_[send_queue(peer)].started,
                           queues_[receive_queue(peer)].started,
                           !polling_ends_.passed()};
  return watchdog_.note_stall(wait, work_.peers[peer].collectives.link());
}

void Engine::rest(const Operation& stuck) {
  if (work_.monitor.has_failed()) {
    work_.team.rest();
    return std::this_thread::sleep_for(kMaxSleep / 8);
  }
  const Duration waited = note_stall(stuck, true);
  const Clock::time_point start = Clock::now();
  if (waited >= kWorkersWaitFor) work_.team.rest();
  if (waited >= (work_.tuning.share.is_rationed ? kRationedYieldFor : kYieldFor) || start < no_yield_until_) {
    return work_.peers[stuck.awaited_peer()].collectives.link().sleep(sleep_after(waited));
  }
  std::this_thread::yield();
  // With a CPU for each rank, a slow yield went to another program, which kept its whole time slice. A sleeper gets
  // the CPU back as soon as it wakes.
  if (spins_ != 0 && Clock::now() - start > kSlowYield) no_yield_until_ = start + kNoYieldFor;
}

[[gnu::noinline]] Status Engine::failure_of(const monitor::Call& call) const {
  Error error = work_.monitor.failure();
  if (error.operation != monitor::label(call)) error = in_context(monitor::label(call) + " failed: ", std::move(error));
  if (error.call == 0) error.call = call.number;
  return error;
}

std::unique_lock<std::mutex> Engine::take_over() {
  if (!background_.joinable()) return {};
  caller_wants_lock_.store(true, std::memory_order_relaxed);  // only a hint to let go; the mutex does the ordering
  std::unique_lock lock(mutex_);
  caller_wants_lock_.store(false, std::memory_order_relaxed);
  return lock;
}

void Engine::work_in_background() {
  for (int idle_naps = 0;;) {
    Duration nap = kMaxSleep;
    // If the lock is taken, the caller is driving.
    if (std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      if (is_stopping_) return;
      while (requests_held_ != 0 && !heads_.empty() && !work_.monitor.has_failed() &&
             !caller_wants_lock_.load(std::memory_order_relaxed)) {
        if (advance_queues() || work_.monitor.has_failed()) continue;
        nap = sleep_after(note_stall(*heads_.front()->operation, false));
        break;
      }
      idle_naps = requests_held_ == 0 ? idle_naps + 1 : 0;
      is_parked_ = idle_naps > kNapsBeforeParking;
      wake_.wait(lock, [&] { return !is_parked_ || requests_held_ != 0 || is_stopping_; });
      if (std::exchange(is_parked_, false)) continue;
    }
    std::this_thread::sleep_for(nap);
  }
}

}  // namespace rw::host
