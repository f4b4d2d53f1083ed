#include "host/engine.hpp"

#include "host/one_shot_fast_path.hpp"
#include "reduce/types.hpp"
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

/// Each message takes a slot at least.
constexpr std::uint8_t kMaxSendsAhead = transport::Channel::kSlots;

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

class Blocked {
 public:
  explicit Blocked(monitor::Activity& activity) : activity_(activity) { activity_.set_blocked(true); }
  Blocked(const Blocked&) = delete;
  Blocked& operator=(const Blocked&) = delete;
  ~Blocked() { activity_.set_blocked(false); }

 private:
  monitor::Activity& activity_;
};

}  // namespace

Engine::Engine(Workspace workspace, Duration timeout)
    : work_(std::move(workspace)),
      activity_(work_.monitor.activity()),
      watchdog_(work_.rank, work_.monitor, timeout),
      spins_(work_.tuning.crowded ? 0 : kSpins),
      timeout_(timeout),
      pool_(kFirstRequests),
      queues_(1 + 2 * work_.peers.size()),
      matcher_(work_.peers.size()) {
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
  monitor::Activity& activity = work_.monitor.activity();  // from a pointer that is at hand
  activity.note_caller();
  activity.set_blocked(true);
  const int steps_done = task.has_fast_path ? one_shot_fast_path(work_, task, number, spins_) : 0;
  Status status = steps_done == std::ssize(work_.peers) ? Status() : interpret(task, number, steps_done);
  activity.set_blocked(false);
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
    if (!caught_up) rest(stall_of(operation, timeout_), true);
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
  return work_.monitor.has_failed() ? failure_of(request->parts_[0].call()) : Status();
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
  RW_TRY(start_background());
  const auto lock = take_over();
  RW_ASSIGN(Request* const request, enqueue(tasks));
  return hand_over(*request);
}

Result<Request*> Engine::hand_over(Request& request) {
  if (work_.monitor.has_failed() && request.first_open() != nullptr) return finish(request);
  request.holder_ = this;
  ++requests_held_;
  if (group_depth_ == 0) advance_queues();
  if (is_parked_) wake_.notify_one();
  return &request;
}

Status Engine::check_held(const Request* request) const {
  if (request == nullptr || request->holder_ != this)
    return invalid_argument("request is not an open request of this communicator");
  return {};
}

Status Engine::wait(Request* request) {
  RW_TRY(check_held(request));
  const auto lock = take_over();
  return finish(*request);
}

Status Engine::wait_for(Request* request, Duration patience, bool& done) {
  RW_TRY(check_held(request));
  const auto lock = take_over();
  if (patience > Duration()) {
    drive(*request, Deadline::after(patience));
    request->was_awaited_ = !work_.monitor.has_failed();
  }
  const bool stalled = !work_.monitor.has_failed() && !advance_queues() && request->first_open() != nullptr;
  polling_ends_ = Deadline::after(stalled ? kMaxPollInterval : Duration());
  activity_.set_polled_until(stalled ? RunClock::now() + monitor::Stall::kNotable : Clock::time_point());
  if (stalled && !work_.monitor.has_failed()) note_stall(stall_of(*request->first_open()), false);
  done = request->first_open() == nullptr || work_.monitor.has_failed();
  return done ? finish(*request) : Status();
}

Status Engine::then(Request* request, Continuation continuation) {
  if (request != nullptr) RW_TRY(check_held(request));
  const auto lock = take_over();
  const bool is_over = request != nullptr && request->first_open() == nullptr;
  if (has_given_up_ && !is_over) return work_.monitor.failure();
  if (const Part* const last = queues_[kCollectiveQueue].tail; request == nullptr && last != nullptr)
    request = last->request;
  if (request == nullptr || is_over) {
    continuation.function(continuation.context);
  } else {
    request->continuations_.push_back(continuation);
  }
  return {};
}

void Engine::set_timeout(Duration timeout) {
  const auto lock = take_over();
  timeout_ = timeout;
}

std::size_t Engine::queue_of(const Task& task) const { return algorithms::line_of(task.kind(), task.peer); }

std::uint64_t Engine::take_number(const Task& task) {
  const std::size_t queue = queue_of(task);
  if (queue == kCollectiveQueue) return work_.monitor.log().record(task.signature);
  const std::uint64_t number = activity_.start(static_cast<int>(queue));
  activity_.note_transfer({number, task.peer, task.kind() == algorithms::Collective::kSend},
                          work_.monitor.log().count());
  return number;
}

Request& Engine::new_request() {
  if (spare_.empty()) spare_.push_back(&pool_.emplace_back());
  Request& request = *spare_.back();
  spare_.pop_back();
  ++requests_in_use_;
  activity_.note_caller();
  watchdog_.note_end_of_wait();  // or the call's timeout would count from before it was made
  return request;
}

Part& Engine::fill(Request& request, std::size_t index, const Task& task, std::size_t queue, bool is_alone) {
  Part& part = request.parts_[index];
  part.task = task;
  part.request = &request;
  part.queue = queue;
  part.group = is_in_group() ? groups_ : 0;
  part.timeout = timeout_;
  part.factor = task.factor != nullptr ? std::optional(*task.factor) : std::nullopt;
  const std::size_t size = work_.peers.size();
  if (task.out_blocks.table != nullptr) request.tables_.resize(2 * size);
  Extent* own_table = request.tables_.data();
  for (Blocks* blocks : {&part.task.in_blocks, &part.task.out_blocks}) {
    if (blocks->table != nullptr) blocks->table = std::exchange(own_table, std::copy_n(blocks->table, size, own_table));
  }
  if (!is_alone) note_buffers(part, index);
  return part;
}

/// After a failure only a call that was started before it may still run.
void Engine::join_queue(Part& part, bool was_started) {
  part.operation.emplace(part.task, take_number(part.task), work_);
  part.next = nullptr;
  if (work_.monitor.has_failed() && !was_started) return;
  if (Part* previous = std::exchange(queues_[part.queue].tail, &part)) {
    previous->next = &part;
  } else {
    heads_.push_back(&part);
  }
}

Result<Request*> Engine::enqueue(std::span<const Task> tasks, bool is_alone) {
  for (const Task& task : tasks) {
    if (requests_in_use_ != 0 && !work_.monitor.has_failed()) RW_TRY(prevent_races(task, queue_of(task)));
  }
  // An all-reduce's products go to its output. This may throw, so it comes before anything is changed.
  const bool keeps_products =
      tasks[0].factor != nullptr && tasks[0].signature.collective() != algorithms::Collective::kAllReduce;
  std::vector<std::byte> products(keeps_products ? tasks[0].in_blocks.total : 0);

  Request& request = new_request();
  request.parts_[0].copied_input = std::move(products);
  for (std::size_t i = 0; i < tasks.size(); ++i)
    join_queue(fill(request, i, tasks[i], queue_of(tasks[i]), is_alone), false);
  if (tasks.size() == 2 && tasks[0].in == tasks[1].out)
    request.parts_[1].operation->trail(*request.parts_[0].operation);
  return &request;
}

/// Waits until the request is over or has failed. With `until`, other threads of the application may yet make calls.
void Engine::drive(Request& request, std::optional<Deadline> until) {
  const Team::Scope with_workers(work_.team);
  FailureGrace grace(work_.monitor, !work_.monitor.has_failed() || (request.was_awaited_ && !has_given_up_));
  activity_.note_caller();
  const Blocked blocked(activity_);
  for (int idle_passes = 0; const Part* open = request.first_open();) {
    if (!grace.lasts()) return;
    if (advance_queues()) {
      idle_passes = 0;
    } else if (idle_passes < spins_) {
      ++idle_passes;
      cpu_relax();
    } else if (until && until->passed() && !work_.monitor.has_failed()) {
      return;
    } else {
      if (until) polling_ends_ = Deadline::after(kMaxPollInterval);
      work_.monitor.has_failed() ? rest_after_failure() : rest(stall_of(*open), !until);
    }
  }
}

/// Waits for the request and releases it.
Status Engine::finish(Request& request) {
  Status status;
  drive(request, std::nullopt);
  if (const Part* const open = request.first_open()) {
    status = failure_of(open->is_unmatched ? stall_of_unmatched(*open).call : open->call());
    watchdog_.note_end_of_wait();
    // An earlier collective may have this one's buffers, and may never be waited for.
    for (Part* head : heads_) head->operation->give_up();
    heads_.clear();  // they point into requests that are about to be released
    has_given_up_ = true;
  }
  release(request);
  return status;
}

void Engine::release(Request& request) {
  for (Part& part : request.parts_) {
    if (std::exchange(part.is_unmatched, false)) matcher_.withdraw(part);
    if (std::exchange(part.is_listener, false)) activity_.count_listener(part.source, -1);
    part.operation.reset();
    for (const OpenBuffers::Entry& entry : part.buffers) open_buffers_.remove(entry);
    part.buffers.clear();
    part.copied_input = std::vector<std::byte>();
  }

  activity_.set_polled_until({});
  request.continuations_.clear();
  request.was_awaited_ = false;
  if (std::exchange(request.holder_, nullptr) != nullptr) --requests_held_;
  --requests_in_use_;
  spare_.push_back(&request);
}

/// Gives the head of each queue a turn. True if anything moved.
bool Engine::advance_queues() {
  const std::uint64_t steps_before = work_.steps_done;
  if (matcher_.has_receives() && !has_given_up_) match_receives();
  for (Part*& head : heads_) {
    while (head != nullptr && advance(*head)) {
      ++work_.steps_done;
      if (head->next == nullptr) queues_[head->queue].tail = nullptr;
      const Part& done = *std::exchange(head, head->next);
      done.request != nullptr ? go_on_after(*done.request) : set_aside(done);
    }
  }
  if (work_.steps_done == steps_before) return false;
  std::erase(heads_, nullptr);
  watchdog_.note_end_of_wait();
  return true;
}

bool Engine::advance(Part& head) {
  if (head.factor && !work_.awaits_sources) [[unlikely]] {
    Task& task = head.task;
    const bool has_room = task.signature.collective() == algorithms::Collective::kAllReduce;
    std::byte* const products = has_room ? task.out : head.copied_input.data();
    const rw_dtype type = task.signature.type();
    reduce::scale(type, *std::exchange(head.factor, std::nullopt), task.in, products,
                  task.in_blocks.total / reduce::kTypeBytes[type]);
    task.in = products;
  }
  return head.factor ? head.operation->await_sources() && advance(head) : head.operation->advance(0);
}

void Engine::go_on_after(Request& request) {
  if (request.continuations_.empty() || request.first_open() != nullptr) return;
  for (const Continuation& continuation : request.continuations_) continuation.function(continuation.context);
  request.continuations_.clear();
}

Engine::Stall Engine::stall_of(const Operation& stuck, Duration timeout) {
  return {stuck.awaited_peer(), stuck.call(), stuck.needs_matching_call(), timeout};
}

/// That of the head of the queue in which an open part stands.
Engine::Stall Engine::stall_of(const Part& open) const {
  if (open.is_unmatched) return stall_of_unmatched(open);
  const Part& head = **std::ranges::find(heads_, open.queue, &Part::queue);
  return stall_of(*head.operation, head.timeout);
}

Duration Engine::note_stall(const Stall& stall, bool caller_is_blocked) {
  // A peer may be unable to serve us until we have taken what it sent for a later call.
  for (const int peer : work_.unmapped_peers) work_.peers[peer].collectives.link().progress(nullptr);
  // While a tagged receive waits for a peer, all that the peer sends is taken.
  const std::uint64_t receives = matcher_.wants(stall.peer) ? UINT64_MAX : started(receive_queue(stall.peer));
  const bool is_send = stall.call.signature.collective() == algorithms::Collective::kSend;
  const monitor::Wait wait{stall.peer,
                           stall.call,
                           caller_is_blocked,
                           caller_is_blocked && stall.needs_matching_call,
                           started(send_queue(stall.peer)),
                           receives,
                           !polling_ends_.passed(),
                           stall.is_from_anyone,
                           is_send ? kMaxSendsAhead : std::uint8_t{0}};
  watchdog_.set_timeout(stall.timeout);
  return watchdog_.note_stall(wait, work_.peers[stall.peer].collectives.link());
}

void Engine::rest_after_failure() {
  work_.team.rest();
  std::this_thread::sleep_for(kMaxSleep / 8);
}

void Engine::rest(const Stall& stall, bool caller_is_blocked) {
  if (work_.monitor.has_failed()) return rest_after_failure();
  const Duration waited = note_stall(stall, caller_is_blocked);
  const Clock::time_point start = Clock::now();
  if (waited >= kWorkersWaitFor) work_.team.rest();
  if (waited >= (work_.tuning.share.is_rationed ? kRationedYieldFor : kYieldFor) || start < no_yield_until_) {
    return work_.peers[stall.peer].collectives.link().sleep(sleep_after(waited));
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

/// The other ranks would wait for a call that this one could not start, so they hear the cause.
Status Engine::start_background() try {
  if (!background_.joinable()) background_ = start_thread("rw-progress", [this] { work_in_background(); });
  return {};
} catch (const NoThread& limit) {
  const int rank = work_.rank;
  work_.monitor.fail({RW_ERROR_SYSTEM, fmt::format("rank {} {}", work_.monitor.numbers()(rank), limit.what()), {rank}});
  return work_.monitor.failure();
}

void Engine::work_in_background() {
  for (int idle_naps = 0;;) {
    Duration nap = kMaxSleep;
    // If the lock is taken, the caller is driving.
    if (std::unique_lock lock(mutex_, std::try_to_lock); lock) {
      if (is_stopping_) return;
      while (requests_held_ != 0 && (!heads_.empty() || matcher_.has_receives()) && !work_.monitor.has_failed() &&
             !caller_wants_lock_.load(std::memory_order_relaxed)) {
        if (advance_queues() || work_.monitor.has_failed()) continue;
        if (!heads_.empty()) {
          nap = sleep_after(note_stall(stall_of(**std::ranges::min_element(heads_, {}, &Part::timeout)), false));
        } else if (polling_ends_.passed()) {
          watchdog_.note_end_of_wait();  // A tagged receive may be a listener, and is late only if it is waited for.
        }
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
