#include "dropin/rank.hpp"

#include <unistd.h>

#include <shared_mutex>
#include <unordered_map>

#include "util/thread.hpp"

namespace rw::dropin {
namespace {

using namespace std::chrono_literals;

/// vLLM gives an abort 5 s. Freeing goes on after this, as does relaying for the ranks that are still at work.
constexpr Duration kMaxWaitForFreeing = 3s;
constexpr Duration kGraceAtExit = 1s;

/// NCCL numbers the operations that it makes from here on.
constexpr int kFirstMadeOp = vendor::ncclAvg + 1;

struct Table {
  const pid_t process = ::getpid();
  std::shared_mutex mutex;
  std::unordered_map<ncclComm_t, std::shared_ptr<Rank>> ranks;
  std::atomic<int> being_freed = 0;
};

Table& table() {
  static auto* const one = new Table;  // never destroyed: exit handlers call NCCL too
  return *one;
}

void await_all_freeing() {
  for (const Deadline deadline = Deadline::after(kMaxWaitForFreeing); table().being_freed != 0 && !deadline.passed();)
    std::this_thread::sleep_for(1ms);
}

}  // namespace

Rank::Rank(Setup setup, ncclComm_t nccls_handle, std::unique_ptr<NcclStart> nccl_start)
    : setup_(std::move(setup)),
      handle_(nccls_handle != nullptr ? nccls_handle : reinterpret_cast<ncclComm_t>(blank_.data())),
      nccl_start_(std::move(nccl_start)),
      uses_nccl_(nccls_handle != nullptr && nccl_start_ == nullptr) {}

std::shared_ptr<Rank> Rank::open(Setup setup, ncclComm_t nccls_handle, std::unique_ptr<NcclStart> nccl_start) {
  // CUDA has been started by now, so its own handlers run after this one.
  [[maybe_unused]] static const int kLeavesAtExit = ::on_exit(leave_at_exit, nullptr);
  auto rank = std::make_shared<Rank>(std::move(setup), nccls_handle, std::move(nccl_start));
  const std::lock_guard lock(table().mutex);
  table().ranks[rank->handle()] = rank;
  return rank;
}

std::shared_ptr<Rank> Rank::find(ncclComm_t handle) {
  const std::shared_lock lock(table().mutex);
  const auto found = table().ranks.find(handle);
  return found != table().ranks.end() ? found->second : nullptr;
}

std::vector<std::shared_ptr<Rank>> Rank::all() {
  const std::shared_lock lock(table().mutex);
  std::vector<std::shared_ptr<Rank>> ranks;
  for (const auto& [handle, rank] : table().ranks) ranks.push_back(rank);
  return ranks;
}

void Rank::in_background(std::function<ncclResult_t()> step) {
  const std::lock_guard lock(mutex_);
  start_thread("rw-dropin", [self = shared_from_this(), turn = steps_begun_, step = std::move(step)] {
    std::unique_lock waiting(self->mutex_);
    self->step_ended_.wait(waiting, [&] { return self->steps_ended_ == turn; });
    waiting.unlock();
    vendor::cuda::ignore_captures(self->setup_.device->driver());
    const ncclResult_t result = guarded(step);
    waiting.lock();
    self->outcome_ = result;
    ++self->steps_ended_;
    self->step_ended_.notify_all();
  }).detach();
  ++steps_begun_;
}

ncclResult_t Rank::outcome() {
  std::unique_lock lock(mutex_);
  if (setup_.is_blocking) step_ended_.wait(lock, [&] { return steps_ended_ == steps_begun_; });
  return steps_ended_ == steps_begun_ ? outcome_ : vendor::ncclInProgress;
}

std::shared_ptr<Session> Rank::session() {
  std::unique_lock lock(mutex_);
  step_ended_.wait(lock, [&] { return steps_ended_ == steps_begun_; });
  return session_;
}

std::shared_ptr<Session> Rank::session_so_far() {
  const std::lock_guard lock(mutex_);
  return session_;
}

void Rank::set_session(std::shared_ptr<Session> session) {
  const std::lock_guard lock(mutex_);
  session_.swap(session);
}

void Rank::start_nccl() {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return;
  uses_nccl_ = true;
  nccl_start_->go();
}

ncclResult_t Rank::nccl_state() {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return vendor::ncclInternalError;
  ncclResult_t state = nccl_start_ ? nccl_start_->ended().value_or(vendor::ncclInProgress) : vendor::ncclSuccess;
  if (has_failed(state) || setup_.is_blocking || (nccl_start_ && !nccl_start_->ended())) return state;
  const ncclResult_t asked = call_nccl(RW_ncclCommGetAsyncError, handle_, &state);
  return worse(asked, state);
}

ncclResult_t Rank::await_nccl() {
  for (;; std::this_thread::sleep_for(1ms)) {
    if (const ncclResult_t state = nccl_state(); state != vendor::ncclInProgress) return state;
  }
}

void Rank::add_factor(int op, const reduce::Factor& factor) {
  const std::lock_guard lock(mutex_);
  factors_[op] = factor;
}

int Rank::add_factor(const reduce::Factor& factor) {
  const std::lock_guard lock(mutex_);
  int op = kFirstMadeOp;
  while (!factors_.try_emplace(op, factor).second) ++op;
  return op;
}

std::optional<reduce::Factor> Rank::factor_of(int op) {
  const std::lock_guard lock(mutex_);
  const auto found = factors_.find(op);
  return found != factors_.end() ? std::optional(found->second) : std::nullopt;
}

bool Rank::remove_factor(int op) {
  const std::lock_guard lock(mutex_);
  return factors_.erase(op) != 0;
}

void Rank::release(Duration grace) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Session> session = session_;
  const bool is_in_a_step = steps_ended_ != steps_begun_;
  lock.unlock();
  if (!session) return;
  session->release(grace);
  if (is_in_a_step) session->abort("gave up the creation of a communicator");
}

void Rank::close(std::optional<Duration> grace) {
  if (grace) {
    release(*grace);
  } else if (const std::shared_ptr<Session> finishing = session()) {
    finishing->finish();
  }
  {
    const std::scoped_lock lock(mutex_, table().mutex);
    is_closed_ = true;
    table().ranks.erase(handle_);
  }
  // NCCL must have begun the creation that it is about to be told to end. That does not wait for other ranks.
  while (nccl_start_ && nccl_start_->has_gone() && !setup_.is_blocking && !nccl_start_->ended())
    std::this_thread::sleep_for(1ms);
}

void Rank::free_in_background() {
  in_background([this] {
    std::unique_lock lock(mutex_);
    std::shared_ptr<Session> session = std::move(session_);
    lock.unlock();
    // A thread of the program must not be the one that waits.
    while (session.use_count() > 1) std::this_thread::sleep_for(1ms);
    session.reset();
    --table().being_freed;
    return vendor::ncclSuccess;
  });
  ++table().being_freed;
}

void Rank::await_freeing() const {
  const auto is_sibling = [&](const std::shared_ptr<Rank>& rank) {
    return rank->setup_.communicator == setup_.communicator;
  };
  if (std::ranges::none_of(all(), is_sibling)) await_all_freeing();
}

/// NCCL lets a program end without destroying anything. The handles stay, for the exit handlers that do.
void Rank::leave_at_exit(int status, void* /*context*/) {
  if (::getpid() != table().process) return;
  guarded([&] {
    const Deadline grace = Deadline::after(status == 0 ? kGraceAtExit : Duration());
    for (const std::shared_ptr<Rank>& rank : all()) rank->release(grace.left());
    if (status != 0) return vendor::ncclSuccess;  // With no goodbye, the others name this rank.
    for (const std::shared_ptr<Rank>& rank : all()) rank->free_in_background();
    await_all_freeing();
    return vendor::ncclSuccess;
  });
}

}  // namespace rw::dropin
