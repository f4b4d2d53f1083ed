#include "host/team.hpp"

#include <algorithm>

#include "util/memory.hpp"

namespace rw::host {
namespace {

/// A piece reads and writes at least this much, over all of its arrays.
constexpr std::size_t kMinPieceBytes = 64 << 10;

/// Pieces are whole pages, because CPUs prefetch up to a page's end.
constexpr std::size_t kPieceUnitBytes = 4096;

/// A thread works through its piece in strides, so that what it claims is still in its cache.
constexpr std::size_t kStrideBytes = 64 << 10;

constexpr std::size_t kMaxArrays = 64;

}  // namespace

/// Calls `work(offset, bytes)` for parts that together are `bytes` long.
template <class Work>
void Team::cut(std::size_t threads, std::size_t bytes, std::size_t arrays, Work work) {
  std::size_t pieces = is_in_scope_ ? std::max<std::size_t>(bytes * arrays / kMinPieceBytes, 1) : 1;
  if (pieces > 1 && engaged_ == 0) engaged_ = WorkerPool::of_process().engage(threads);
  if (pieces > 1) pieces = std::min(pieces, engaged_);
  const std::size_t piece_bytes = round_up(divide_up(bytes, pieces), kPieceUnitBytes);
  const auto do_piece = [=](std::size_t piece) {
    const std::size_t end = std::min(bytes, (piece + 1) * piece_bytes);
    for (std::size_t at = piece * piece_bytes; at < end; at += kStrideBytes) work(at, std::min(kStrideBytes, end - at));
  };
  pieces > 1 ? WorkerPool::of_process().run(pieces, do_piece) : do_piece(0);
}

std::size_t Team::max_copiers(std::size_t bytes) { return std::max<std::size_t>(2 * bytes / kMinPieceBytes, 1); }

/// This and fold() are not inlined, so that the step loop stays short for small messages.
[[gnu::noinline]] void Team::copy(std::size_t threads, std::span<std::byte> to, const std::byte* from, Source source) {
  cut(threads, to.size(), 2, [=](std::size_t at, std::size_t bytes) {
    if (source == Source::kOwn) return copy_and_own(to.data() + at, from + at, bytes);
    std::memcpy(to.data() + at, from + at, bytes);
    if (source == Source::kClaim) claim_unchanged(from + at, bytes);
  });
}

/// Narrowing an array of accumulators in place would overwrite what an earlier piece has yet to read.
bool Team::can_fold(const reduce::Fold& whole) {
  const bool may_narrow_in_place =
      whole.resumes && whole.finishes && std::ranges::count(whole.results, whole.operands[0]) != 0;
  return whole.operands.size() <= kMaxArrays && whole.results.size() <= kMaxArrays && !may_narrow_in_place;
}

[[gnu::noinline]] void Team::fold(std::size_t threads, rw_dtype type, rw_op op, const reduce::Fold& whole,
                                  std::uint64_t claimed) {
  const std::size_t element_bytes = reduce::kTypeBytes[type];
  const std::size_t widening = reduce::accumulator_bytes(type, op) / element_bytes;
  const std::size_t arrays = whole.operands.size() + whole.results.size();
  cut(threads, whole.count * element_bytes, arrays, [=](std::size_t at, std::size_t bytes) {
    const auto scale = [&](std::size_t operand) { return operand == 0 && whole.resumes ? widening : 1; };
    std::array<const std::byte*, kMaxArrays> operands;  // NOLINT(*-member-init): only those that are set are read
    std::array<std::byte*, kMaxArrays> results;         // NOLINT(*-member-init)
    reduce::Fold part = whole;
    part.operands = {operands.data(), whole.operands.size()};
    part.results = {results.data(), whole.results.size()};
    part.count = bytes / element_bytes;
    for (std::size_t i = 0; i < part.operands.size(); ++i) operands[i] = whole.operands[i] + at * scale(i);
    for (std::size_t i = 0; i < part.results.size(); ++i)
      results[i] = whole.results[i] + at * (whole.finishes ? 1 : widening);
    reduce::fold(type, op, part);  // which puts this thread into the standard floating-point mode
    for (std::size_t i = 0; i < part.operands.size(); ++i) {
      if ((claimed >> i & 1) != 0) claim_unchanged(operands[i], bytes * scale(i));
    }
  });
}

}  // namespace rw::host
