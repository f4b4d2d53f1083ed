// What two cores can do with no library in the way.
#pragma once

#include <mpi.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <utility>

#include "util/cache_lines.hpp"

class Floor {
 public:
  /// Collective over two ranks. `ordinary` is this rank's private buffer of that size.
  Floor(std::size_t bytes, const float* ordinary) : bytes_(bytes) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char* unused = nullptr;
    MPI_Win_allocate_shared(static_cast<MPI_Aint>(bytes + 2 * kPage), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &unused,
                            &window_);
    own_ = part_of(rank);
    peers_ = part_of(1 - rank);
    held_ = own_ + kPage;
    given_ = peers_ + kPage;
    std::memset(own_, 0, kPage);
    Place own_place{::getpid(), ordinary};
    MPI_Sendrecv(&own_place, sizeof own_place, MPI_BYTE, 1 - rank, 0, &peers_place_, sizeof peers_place_, MPI_BYTE,
                 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  Floor(const Floor&) = delete;
  Floor& operator=(const Floor&) = delete;
  ~Floor() { MPI_Win_free(&window_); }

  /// The shared buffer that this rank may write now.
  float* held() const { return reinterpret_cast<float*>(held_); }
  std::size_t count() const { return bytes_ / sizeof(float); }

  /// Each writes one cache line, and waits for the other's. A look that comes too early takes the line from its writer,
  /// so on distant cores it pays to wait first.
  void exchange_line(int pauses = 0) {
    const std::size_t line = line_of(++turn_);
    flag(peers_ + line).store(turn_, std::memory_order_release);
    rw::prefetch_to_own(peers_ + line_of(turn_ + 1), 1);
    for (; pauses > 0; --pauses) rw::cpu_relax();
    while (flag(own_ + line).load(std::memory_order_acquire) != turn_) rw::cpu_relax();
  }

  /// Each copies what the other has just written to held(), and holds that buffer next. So a line changes cores once a
  /// call. Which `copy` is faster depends on the CPU.
  template <class Copy>
  void copy_between_cores(float* to, Copy copy) {
    exchange_line();
    std::swap(held_, given_);
    copy(reinterpret_cast<std::byte*>(to), held_, bytes_);
  }

  /// The same from the other's private buffer, through the kernel. False if that is not allowed.
  bool copy_through_kernel(float* to) {
    const iovec local{to, bytes_};
    const iovec remote{const_cast<float*>(peers_place_.buffer), bytes_};
    exchange_line();
    const ssize_t copied = ::process_vm_readv(peers_place_.process, &local, 1, &remote, 1, 0);
    exchange_line();
    return copied == static_cast<ssize_t>(bytes_);
  }

 private:
  static constexpr std::size_t kPage = 4096;

  struct Place {
    pid_t process;
    const float* buffer;
  };

  static std::size_t line_of(std::uint64_t turn) { return turn % 8 * 128; }

  static std::atomic_ref<std::uint64_t> flag(std::byte* at) {
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(at));
  }

  std::byte* part_of(int rank) const {
    MPI_Aint bytes = 0;
    int unit = 0;
    std::byte* start = nullptr;
    MPI_Win_shared_query(window_, rank, &bytes, &unit, &start);
    return start + (kPage - reinterpret_cast<std::uintptr_t>(start) % kPage) % kPage;
  }

  std::size_t bytes_;
  MPI_Win window_{};
  std::byte* own_ = nullptr;
  std::byte* peers_ = nullptr;
  std::byte* held_ = nullptr;
  std::byte* given_ = nullptr;
  Place peers_place_{};
  std::uint64_t turn_ = 0;
};
