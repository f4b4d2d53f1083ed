// The one transport primitive. Each end of a link has an *arena*, memory that the other end can write. A link puts
// bytes at an offset in the peer's arena and then sets a *signal*; whoever acquires the signal sees the bytes.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "transport/registration.hpp"
#include "util/cache_lines.hpp"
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
  bool has_note = true;  ///< For place(): without one, a NIC has one write less to make.
};

/// The put that a reader is waiting for. A link that copies anyway may deliver its bytes straight to `destination`.
struct Awaited {
  std::size_t signal_offset = 0;
  std::span<std::byte> destination = {};  ///< May be empty. Otherwise it must stay valid until the signal is set.
  bool delivered = false;                 ///< Set by the link if the bytes go there and not to the arena.
};

/// How a put's bytes are cut over rails.
struct Striping {
  /// A smaller stripe would save less time on a 100 Gb/s wire than it costs to post.
  static constexpr std::size_t kMinStripeBytes = 8 * 1024;

  Striping(std::size_t all_bytes, std::size_t rails)
      : bytes(all_bytes), stripes(std::clamp<std::size_t>(bytes / kMinStripeBytes, 1, rails)) {}

  /// A stripe's offset and length.
  std::pair<std::size_t, std::size_t> operator[](std::size_t k) const {
    const std::size_t share = bytes / stripes / kCacheLineBytes * kCacheLineBytes;
    return {k * share, k + 1 < stripes ? share : bytes - k * share};
  }

  std::size_t bytes;
  std::size_t stripes;
};

static_assert(std::atomic_ref<std::uint64_t>::is_always_lock_free, "signals are shared between processes");

class Link {
 public:
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Never blocks, and is done with the caller's bytes on return. Puts may overtake each other, so one may reuse
  /// another's bytes only once that has been read. Short puts to one signal set it in order.
  [[gnu::always_inline]] void put(const Put& put) {
    // A copy, so that on a mapped link `put` can stay in registers.
    if (peer_arena_ == nullptr)
      return transmit(
          {put.signal_offset, put.signal, {put.note[0], put.note[1], put.note[2]}, put.offset, put.data, put.bytes});
    if (put.bytes != 0) std::memcpy(peer_arena_ + put.offset, put.data, put.bytes);
    set_signal(peer_arena_ + put.signal_offset, put.signal, put.note);
  }

  /// Acquire; its partner is the release in set_signal, or a NIC's write. It protects the bytes of that put.
  std::uint64_t signal(std::size_t offset) const {
    const std::uint64_t value = word(arena_.data() + offset).load(std::memory_order_acquire);
    if (!is_mapped()) order_for_device();
    return value;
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

  // ---- Placing: puts that a NIC takes from registered memory, and may land outside the arena ----

  /// False once it is known that this link will never place. Both ends come to the same answer.
  virtual bool may_place() const { return false; }

  /// Registers the memory with the link's rails, unless it is already. Nothing if the link cannot place it now.
  virtual std::optional<Grant> grant(Registration& /*memory*/) { return std::nullopt; }

  /// A put whose bytes lie in the memory of our `source`, and whose offset counts from the start of the peer's
  /// `target`. Either may be null. With a source, the bytes must stay as they are until has_read_sources().
  virtual void place(const Put& put, const Grant* /*source*/, const Grant* /*target*/) { transmit(put); }
  virtual bool has_read_sources() { return true; }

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
