#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "algorithms/collective.hpp"
#include "util/digest.hpp"
#include "util/status.hpp"

namespace rw::monitor {

/// What all sides of a call must agree on. Every message carries it. It is kept as two whole words, because reading
/// a word that was just written in parts stalls the CPU.
struct Signature {
  /// For all_gather_v, `root` is a digest of the counts. For a send or a receive it is the tag.
  static Signature of(algorithms::Collective collective, std::uint64_t count, rw_dtype type, rw_op op = RW_SUM,
                      int root = 0) {
    const auto field = [](auto value, int shift) { return std::uint64_t{static_cast<std::uint32_t>(value)} << shift; };
    return {count, field(collective, 0) | field(type, 8) | field(op, 16) | field(root, 32)};
  }

  algorithms::Collective collective() const { return static_cast<algorithms::Collective>(details & 0xFF); }
  rw_dtype type() const { return static_cast<rw_dtype>(details >> 8 & 0xFF); }
  rw_op op() const { return static_cast<rw_op>(details >> 16 & 0xFF); }
  int root() const { return static_cast<int>(details >> 32); }
  int tag() const { return root(); }

  /// The same arguments, for another kind of call.
  Signature as(algorithms::Collective other) const { return of(other, count, type(), op(), root()); }

  bool operator==(const Signature&) const = default;
  void fields(auto& archive) { archive(count, details); }

  std::uint64_t count = 0;
  std::uint64_t details = 0;
};

/// Collectives are numbered from 1 on each communicator. Sends to one peer, and receives from one, count apart.
struct Call {
  std::uint64_t number = 0;
  Signature signature;

  bool operator==(const Call&) const = default;
  void fields(auto& archive) { archive(number, signature); }
};

/// "all_reduce". The kind may come from a peer.
const char* name_of(algorithms::Collective collective);

/// "all_reduce #5".
std::string label(const Call& call);

/// "all_reduce(count=1024, type=f32, op=sum)".
std::string describe(const Signature& signature);

/// Whether no rank can finish the call before every rank has made it.
bool needs_everyone(const Signature& signature);

/// Says what each of two ranks passed to the same call.
Error mismatch(std::uint64_t number, int rank, const Signature& signature, int other_rank, const Signature& other,
               const RankNumbers& numbers);

struct LoggedCall {
  Call call;
  std::uint64_t digest = 0;  ///< Of this call and all before it.

  void fields(auto& archive) { archive(call, digest); }
};

/// This rank's latest collectives. The caller's thread writes it without a lock, and the monitor reads it.
class CallLog {
 public:
  /// Returns the call's number.
  std::uint64_t record(const Signature& signature) {
    const std::uint64_t number = count_.load(std::memory_order_relaxed) + 1;
    digest_ = mix(mix(digest_, signature.count), signature.details);
    // Releases, with the acquires in find(): a reader that sees a word of this entry also sees the previous count,
    // and one that sees the new count sees the whole entry.
    Entry& entry = entries_[number % kEntries];
    entry[0].store(signature.count, std::memory_order_release);
    entry[1].store(signature.details, std::memory_order_release);
    entry[2].store(digest_, std::memory_order_release);
    count_.store(number, std::memory_order_release);
    return number;
  }

  std::uint64_t count() const { return count_.load(std::memory_order_acquire); }

  /// Nothing if the call has not been made, or was too long ago.
  std::optional<LoggedCall> find(std::uint64_t number) const;

  /// Up to `most` calls, oldest first.
  std::vector<LoggedCall> latest(std::uint64_t most) const;

 private:
  static constexpr std::uint64_t kEntries = 128;
  using Entry = std::array<std::atomic<std::uint64_t>, 3>;

  std::atomic<std::uint64_t> count_ = 0;
  std::uint64_t digest_ = 0;
  std::array<Entry, kEntries> entries_{};
};

}  // namespace rw::monitor
