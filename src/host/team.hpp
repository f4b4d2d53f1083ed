// The copies and folds of a large message, cut into pieces for the caller and the process's workers. Elements do not
// depend on each other, so where a fold is cut changes no bit.
//
// A hand-over costs about a microsecond, and copying 64 KiB about five. So each thread needs a piece of about that
// size, and ranks that all have several cores get wider slots (Plan::slot_bytes). A thread then does as much between
// two hand-overs, and fills as much of its cache, as a rank with one core does.
#pragma once

#include <span>

#include "host/worker_pool.hpp"
#include "reduce/fold.hpp"

namespace rw::host {

class Team {
 public:
  /// Waking the workers takes tens of microseconds, and a block of this size takes one thread over a hundred.
  static constexpr std::size_t kMinBlockBytes = 1 << 20;

  /// What a copy does with the cache lines of its source; see util/cache_lines.hpp.
  enum class Source : std::uint8_t { kLeave, kClaim, kOwn };

  /// Workers are used only within one of these: while a caller waits for its call, and so computes nothing else.
  class Scope {
   public:
    explicit Scope(Team& team) : team_(team) { team_.is_in_scope_ = true; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      team_.is_in_scope_ = false;
      team_.rest();
    }

   private:
    Team& team_;
  };

  explicit Team(plan::CpuShare share) : share_(WorkerPool::of_process().limit_to(std::move(share))) {}

  /// How many threads a call deserves whose longest block has this length.
  std::size_t threads_for(std::size_t block_bytes) const {
    return block_bytes < kMinBlockBytes ? 1 : std::min(share_->cpus.size(), block_bytes / kMinBytesPerThread);
  }

  /// More would find no piece in a copy of this length.
  static std::size_t max_copiers(std::size_t bytes);

  void copy(std::size_t threads, std::span<std::byte> to, const std::byte* from, Source source = Source::kLeave);

  /// `claimed` has a bit for each operand whose lines should be claimed after they are read.
  void fold(std::size_t threads, rw_dtype type, rw_op op, const reduce::Fold& whole, std::uint64_t claimed);
  static bool can_fold(const reduce::Fold& whole);

  /// Lets the workers sleep until the next copy or fold.
  void rest() {
    if (engaged_ > 1) [[unlikely]]
      WorkerPool::of_process().release();
    engaged_ = 0;
  }

 private:
  static constexpr std::size_t kMinBytesPerThread = 256 << 10;

  template <class Work>
  void cut(std::size_t threads, std::size_t bytes, std::size_t arrays, Work work);

  WorkerPool::Limit share_;
  std::size_t engaged_ = 0;  ///< What WorkerPool::engage gave; 0 if it has not been asked.
  bool is_in_scope_ = false;
};

}  // namespace rw::host
