// Moving cache lines between cores. docs/performance.md has the measurements.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>

namespace rw {

inline constexpr std::size_t kCacheLineBytes = 64;

/// Whether a reader should *claim* lines that another core will overwrite, by writing to each, so that one cache holds
/// it and not two. On AMD that saves the writer up to two thirds of its time. On Intel it is one more transfer.
inline bool claiming_pays() {
#if defined(__x86_64__)
  return !__builtin_cpu_is("intel");
#else
  return true;
#endif
}

/// Claims lines that must keep their value. Nobody else may be writing them.
inline void claim_unchanged(const std::byte* lines, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLineBytes) {
    const std::atomic_ref byte(const_cast<std::byte&>(lines[at]));
    byte.store(byte.load(std::memory_order_relaxed), std::memory_order_relaxed);
  }
}

/// Asks for the first lines of a range all at once. A loop that reads them would have only a few in flight.
inline void prefetch(const std::byte* start, std::size_t bytes) {
  constexpr std::size_t kMaxBytes = 2048;
  for (std::size_t at = 0; at < bytes && at < kMaxBytes; at += kCacheLineBytes) __builtin_prefetch(start + at);
}

/// Takes a range out of other caches as it fetches it, which a read followed by a write does in two transfers.
inline void prefetch_to_own(const std::byte* start, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += kCacheLineBytes) {
#if defined(__x86_64__)
    asm volatile("prefetchw %0" : : "m"(start[at]));  // The builtin gives this only with a -m flag.
#else
    __builtin_prefetch(start + at, 1);
#endif
  }
}

/// A memcpy that leaves the source in this core's cache alone.
inline void copy_and_own(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t kAheadBytes = 1024;
  prefetch_to_own(from, std::min(bytes, kAheadBytes));
  std::size_t at = 0;
  for (; at + kAheadBytes + kCacheLineBytes <= bytes; at += kCacheLineBytes) {
    prefetch_to_own(from + at + kAheadBytes, 1);
    std::memcpy(to + at, from + at, kCacheLineBytes);
  }
  std::memcpy(to + at, from + at, bytes - at);
}

/// Orders our loads and stores as a device sees them. Arm's acquire and release order them only among CPUs.
inline void order_for_device() {
#if defined(__aarch64__)
  asm volatile("dmb osh" : : : "memory");
#endif
}

/// One turn of a spin: leaves the core's resources to its other hardware thread.
inline void cpu_relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace rw
