// Who holds up a call on a GPU. A kernel of ours may wait for several ranks at once, and NCCL does not say for which,
// so the waits form a graph and not a chain.
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <set>

#include "monitor/blame.hpp"

namespace rw::monitor {
namespace {

bool is_transfer(const GpuWait& wait) { return algorithms::is_point_to_point(wait.call.signature.collective()); }

bool is_heard(const RollEntry& entry) { return entry.answered || entry.heartbeat.has_left; }

/// Whether `peer` has finished its part of the group of sends and receives that `waiter` is in.
bool has_served(const Heartbeat& peer, int waiter, const GpuWait& wait) {
  bool is_concerned = false;
  for (const GpuTransfer& awaited : wait.transfers) {
    if (awaited.peer != peer.rank) continue;
    const auto covers = [&](const GpuTransfer& begun) {
      return begun.peer == waiter && begun.is_send != awaited.is_send && begun.number >= awaited.number;
    };
    if (std::ranges::none_of(peer.gpu.begun, covers)) return false;
    is_concerned = true;
  }
  return is_concerned && !wait.is_replay && peer.gpu.waits.empty();
}

class Inquiry {
 public:
  Inquiry(std::span<const RollEntry> roll, const RankNumbers& numbers)
      : roll_(roll), numbers_(numbers), blames_(roll.size(), Blame::kNone), is_seen_(roll.size()) {}

  void follow(int rank, const GpuWait& wait) {
    is_seen_[rank] = true;
    note_gpu_wait(rank, wait);
    while (!open_.empty()) {
      const Lead lead = open_.back();
      open_.pop_back();
      blames_[lead.rank] = examine(lead);
    }
  }

  std::span<const Blame> blames() const { return blames_; }
  const std::vector<int>& waiters() const { return waiters_; }
  const std::vector<std::string>& waits() const { return waits_; }

 private:
  struct Lead {
    int rank;
    const GpuWait* awaited_in;  ///< Null if it is the host that waits for it.
  };

  void add(int rank, const GpuWait* awaited_in) {
    if (rank < 0 || rank >= std::ssize(roll_) || is_seen_[rank]) return;
    is_seen_[rank] = true;
    open_.push_back({rank, awaited_in});
  }

  void note_gpu_wait(int rank, const GpuWait& wait) {
    // Thousands of ranks may be in one call of NCCL's, and each has the same suspects.
    if (wait.peers.empty() && !followed_calls_.insert(wait.call.number).second) return;
    const std::vector<int> suspects = suspects_of(wait, rank, roll_);
    for (const int suspect : suspects) add(suspect, &wait);
    if (suspects.empty()) return;
    waiters_.push_back(rank);
    waits_.push_back(fmt::format("rank {} waits for {} in {}", numbers_(rank), numbers_.name(suspects), label(wait)));
  }

  Blame examine(const Lead& lead) {
    const Heartbeat& heartbeat = roll_[lead.rank].heartbeat;
    if (heartbeat.has_left) return Blame::kLeft;
    if (!roll_[lead.rank].answered) return Blame::kSilent;
    bool is_held = false;
    for (const GpuWait& wait : heartbeat.gpu.waits) {
      // An independent send or receive does not keep a rank from a collective.
      if (wait.is_independent && (lead.awaited_in == nullptr || !is_transfer(*lead.awaited_in))) continue;
      note_gpu_wait(lead.rank, wait);
      is_held = true;
    }
    if (is_held) return Blame::kNone;
    const int awaited = heartbeat.wait.occupies_caller() ? heartbeat.wait.peer : heartbeat.waits_elsewhere_for;
    if (awaited == Heartbeat::kOutsider) return Blame::kElsewhere;
    if (awaited < 0) return lead.awaited_in != nullptr ? Blame::kAbsentOnGpu : Blame::kAbsent;
    add(awaited, nullptr);
    waiters_.push_back(lead.rank);
    waits_.push_back(describe_wait(heartbeat, numbers_));
    return Blame::kNone;
  }

  std::span<const RollEntry> roll_;
  const RankNumbers& numbers_;
  std::vector<Blame> blames_;
  std::vector<bool> is_seen_;
  std::vector<Lead> open_;
  std::set<std::uint64_t> followed_calls_;
  std::vector<int> waiters_;
  std::vector<std::string> waits_;
};

}  // namespace

std::string label(const GpuWait& wait) {
  return fmt::format("{} {} {}", name_of(wait.call.signature.collective()), wait.call.number,
                     wait.is_in_nccl ? "in NCCL" : "on the GPU");
}

std::vector<int> suspects_of(const GpuWait& wait, int waiter, std::span<const RollEntry> roll) {
  std::vector<int> suspects = wait.peers;
  std::erase_if(suspects, [&](int peer) {
    return peer >= 0 && peer < std::ssize(roll) && is_heard(roll[peer]) &&
           has_served(roll[peer].heartbeat, waiter, wait);
  });
  if (!wait.peers.empty()) return suspects;
  for (int rank = 0; rank < std::ssize(roll); ++rank) {
    if (rank != waiter && !(is_heard(roll[rank]) && has_joined(roll[rank].heartbeat, wait))) suspects.push_back(rank);
  }
  return suspects;
}

void note_transfer(std::vector<GpuTransfer>& latest, GpuTransfer transfer) {
  constexpr std::size_t kMostDirections = 64;
  std::erase_if(latest,
                [&](const GpuTransfer& old) { return old.peer == transfer.peer && old.is_send == transfer.is_send; });
  if (latest.size() == kMostDirections) latest.erase(latest.begin());
  latest.push_back(transfer);
}

bool has_joined(const Heartbeat& other, const GpuWait& wait) {
  const auto is_same = [&](const GpuWait& theirs) { return theirs.is_in_nccl && theirs.call == wait.call; };
  return std::ranges::any_of(other.gpu.waits, is_same) || (!wait.is_replay && other.gpu.reached >= wait.call.number);
}

Error blame_gpu(int rank, const GpuWait& wait, std::span<const RollEntry> roll, Duration timeout,
                const RankNumbers& numbers) {
  Error error =
      make_error(RW_ERROR_TIMEOUT, "rank {}: {} waited {:g} s", numbers(rank), label(wait), to_seconds(timeout));
  if (const std::vector<int> suspects = suspects_of(wait, rank, roll); !suspects.empty())
    error.message += " for " + numbers.name(suspects);
  error.message += ": ";
  error.call = wait.call.number;
  if (const std::optional<Error> cuts = blame_cuts(roll, numbers))
    return {cuts->code, error.message + cuts->message, cuts->ranks, error.call};

  Inquiry inquiry(roll, numbers);
  inquiry.follow(rank, wait);
  if (name_culprits(inquiry.blames(), numbers, error)) {
    if (wait.is_replay && error.ranks.size() > 1)
      error.message += "; in a graph, some of these may instead have finished the call";
    return error;
  }
  if (const std::optional<Error> cuts = blame_cuts(roll, numbers, true))
    return {cuts->code, error.message + cuts->message, cuts->ranks, error.call};
  if (inquiry.waits().empty()) {
    error.message += "every rank has made the call, and NCCL does not say whom it waits for";
    return error;
  }
  error.message +=
      fmt::format("the ranks wait for each other, or a link between them is cut: {}", fmt::join(inquiry.waits(), "; "));
  // Those whom nobody waits for are only victims.
  const std::set<int> waiters(inquiry.waiters().begin(), inquiry.waiters().end());
  const auto is_awaited_by = [&](int awaited, int waiter) {
    const Heartbeat& heartbeat = roll[waiter].heartbeat;
    return heartbeat.wait.peer == awaited || heartbeat.waits_elsewhere_for == awaited ||
           std::ranges::any_of(heartbeat.gpu.waits, [&](const GpuWait& each) {
             return std::ranges::count(suspects_of(each, waiter, roll), awaited) != 0;
           });
  };
  error.ranks.assign(waiters.begin(), waiters.end());
  for (std::size_t before = 0; std::exchange(before, error.ranks.size()) != error.ranks.size();) {
    const std::vector<int> left = error.ranks;
    std::erase_if(error.ranks,
                  [&](int one) { return std::ranges::none_of(left, std::bind_front(is_awaited_by, one)); });
  }
  // Another thread or stream of a rank that is blocked elsewhere may yet make the call.
  const auto is_elsewhere = [&](int one) {
    return roll[one].heartbeat.gpu.waits.empty() && roll[one].heartbeat.wait.peer < 0;
  };
  if (std::ranges::any_of(error.ranks, is_elsewhere)) error.cause = ErrorCause::kLateRank;
  return error;
}

}  // namespace rw::monitor
