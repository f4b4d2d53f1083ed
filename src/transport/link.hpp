// The one transport primitive. Each end of a link has an *arena*, memory that the other end can write. A link puts
// bytes at an offset in the peer's arena and then sets a *signal*; whoever acquires the signal sees the bytes.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "util/deadline.hpp"

namespace rw::transport {

struct Put {
  /// A signal takes this much of the arena, with its note.
  static constexpr std::size_t kSignalBytes = 32;

  std::size_t signal_offset = 0;  ///< A multiple of 8.
  std::uint64_t signal = 0;
  std::array<std::uint64_t, 3> note = {};  ///< Lands right after the signal, and so in its cache line.
  std::size_t offset = 0;
  const void* data = nullptr;
  std::size_t bytes = 0;
};

/// The put that a reader is waiting for. A link that copies anyway may deliver its bytes straight to `destination`.
struct Awaited {
  std::size_t signal_offset = 0;
  std::span<std::byte> destination = {};  ///< May be empty. Otherwise it must stay valid until the signal is set.
  bool delivered = false;                 ///< Set by the link if the bytes go there and not to the arena.
};

static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free, "signals are shared between processes");

class Link {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Never blocks, and is done with the caller's bytes on return. Puts arrive in order.
  [[gnu::always_inline]] void put(const Put& put) {
    // A copy, so that on a mapped link `put` can stay in registers.
    if (peer_arena_ == nullptr)
      return transmit(
          {put.signal_offset, put.signal, {put.note[0], put.note[1], put.note[2]}, put.offset, put.data, put.bytes});
    if (put.bytes != 0) std::memcpy(peer_arena_ + put.offset, put.data, put.bytes);
    set_signal(peer_arena_ + put.signal_offset, put.signal, put.note);
  }

  /// Acquire; its partner is the release in set_signal, and it protects the bytes of that put and all before it.
  std::uint64_t signal(std::size_t offset) const {
    return word(arena_.data() + offset).load(std::memory_order_acquire);
  }

  std::span<std::byte> arena() const { return arena_; }

  /// Null unless the link is *mapped*: the peer's arena is in our address space, and nothing needs driving.
  std::byte* peer_arena() const { return peer_arena_; }
  bool is_mapped() const { return peer_arena_ != nullptr; }

  /// Drives an unmapped link without blocking. It stops early once the awaited put, if any, has arrived.
  virtual void progress(Awaited* /*awaited*/) {}

  /// Whether every put so far will arrive with no more help from us.
  bool is_flushed() const { return flushed_; }

  /// Empty while the link works. Otherwise why nothing more will arrive; all that was put before has arrived.
  virtual std::string why_closed() = 0;

  /// Sleeps for at most this long; less, if the link can tell that there is work.
  virtual void sleep(Duration duration) = 0;

  /// Before closing: true once closing would lose nothing that the peer has yet to receive.
  virtual bool drain() { return true; }

 protected:
  Link(std::span<std::byte> arena, std::byte* peer_arena) : arena_(arena), peer_arena_(peer_arena) {}

  /// The put of an unmapped link.
  virtual void transmit(const Put& /*put*/) {}

  /// Release; its partner is the acquire in signal().
  [[gnu::always_inline]] static void set_signal(std::byte* at, std::uint64_t value,
                                                const std::array<std::uint64_t, 3>& note) {
    for (std::size_t i = 0; i < note.size(); ++i)
      word(at + (i + 1) * sizeof value).store(note[i], std::memory_order_relaxed);
    word(at).store(value, std::memory_order_release);
  }

  bool flushed_ = true;

 private:
  static std::atomic_ref<std::uint64_t> word(std::byte* at) {
    return std::atomic_ref<std::uint64_t>(*reinterpret_cast<std::uint64_t*>(at));
  }

  std::span<std::byte> arena_;
  std::byte* peer_arena_;
};

}  // namespace rw::transport
