// What a communicator's caller is doing. It stores a few words and reads no clock; another thread samples them.
#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "monitor/call.hpp"
#include "util/deadline.hpp"

namespace rw::monitor {

class Activity {
 public:
  explicit Activity(int ranks) : started_(algorithms::line_count(ranks)), listeners_(ranks + 1) {}

  /// Only tells threads apart.
  using Thread = const void*;
  void note_caller() { caller_.store(__builtin_thread_pointer(), kRelaxed); }
  Thread latest_caller() const { return caller_.load(kRelaxed); }

  void set_blocked(bool is_blocked) { is_blocked_.store(is_blocked, kRelaxed); }
  void set_polled_until(Clock::time_point end) { polled_until_.store(end, kRelaxed); }
  void set_waiting_on_gpu(bool is_waiting) { is_waiting_on_gpu_.store(is_waiting, kRelaxed); }
  bool is_waiting(Clock::time_point now) const {
    return is_blocked_.load(kRelaxed) || is_waiting_on_gpu_.load(kRelaxed) || now < polled_until_.load(kRelaxed);
  }

  /// Numbers a send or a receive on host memory.
  std::uint64_t start(int line) {
    const std::uint64_t number = started(line) + 1;
    started_[line].store(number, std::memory_order_release);
    return number;
  }
  std::uint64_t started(int line) const { return started_[line].load(std::memory_order_acquire); }

  /// While a tagged receive is open, any send of its source may be taken. A negative source is every rank.
  void count_listener(int source, int change) { listeners_[std::max(source, -1) + 1] += change; }
  bool listens_to(int peer) const { return listeners_[0] != 0 || listeners_[peer + 1] != 0; }

  /// A send or a receive, on any kind of memory.
  struct Transfer {
    std::uint64_t number;
    int peer;
    bool is_send;
  };
  /// `collectives` is how many came before it.
  void note_transfer(const Transfer& transfer, std::uint64_t collectives) {
    transfer_number_.store(transfer.number, kRelaxed);
    transfer_direction_.store(2 * transfer.peer + (transfer.is_send ? 1 : 0), kRelaxed);
    transfer_follows_.store(collectives, kRelaxed);
    transfers_.store(transfers_.load(kRelaxed) + 1, kRelaxed);
  }
  /// Nothing if the latest call is a collective.
  std::optional<Transfer> latest_transfer(std::uint64_t collectives) const {
    if (transfer_follows_.load(kRelaxed) != collectives) return std::nullopt;
    const int direction = transfer_direction_.load(kRelaxed);
    return Transfer{transfer_number_.load(kRelaxed), direction / 2, direction % 2 != 0};
  }

  /// A graph's calls pass the host by, so they are seen only when the GPU waits in one.
  void note_graph() { has_graphs_.store(true, kRelaxed); }
  bool has_graphs() const { return has_graphs_.load(kRelaxed); }
  void note_new_wait_on_gpu() { waits_on_gpu_.fetch_add(1, kRelaxed); }

  /// Grows with whatever moves, apart from the collectives that are logged.
  std::uint64_t moves() const { return transfers_.load(kRelaxed) + waits_on_gpu_.load(kRelaxed); }

 private:
  static constexpr std::memory_order kRelaxed = std::memory_order_relaxed;

  std::atomic<Thread> caller_ = __builtin_thread_pointer();
  std::atomic<bool> is_blocked_ = false;
  std::atomic<bool> is_waiting_on_gpu_ = false;

  std::atomic<bool> has_graphs_ = false;
  std::atomic<int> transfer_direction_ = 0;
  std::atomic<Clock::time_point> polled_until_ = Clock::time_point();
  std::atomic<std::uint64_t> transfer_number_ = 0;
  std::atomic<std::uint64_t> transfer_follows_ = UINT64_MAX;
  std::atomic<std::uint64_t> transfers_ = 0;
  std::atomic<std::uint64_t> waits_on_gpu_ = 0;
  std::vector<std::atomic<std::uint64_t>> started_;
  std::vector<std::atomic<int>> listeners_;
};

}  // namespace rw::monitor
