#include "calls/checker.hpp"

#include <fmt/ranges.h>

#include <cstring>
#include <span>

#include "reduce/types.hpp"

namespace rw::calls {
namespace {

using algorithms::Collective;

/// More than any address space holds, and small enough that sums of a few such sizes cannot overflow.
constexpr std::size_t kMaxBytes = std::size_t{1} << 56;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

bool overlap(const void* a, Extent in_a, const void* b, Extent in_b) {
  const std::uintptr_t start_a = address_of(a) + in_a.offset;
  const std::uintptr_t start_b = address_of(b) + in_b.offset;
  return in_a.bytes != 0 && in_b.bytes != 0 && start_a < start_b + in_b.bytes && start_b < start_a + in_a.bytes;
}

[[gnu::cold]] Error bad_type(rw_dtype type) {
  return invalid_argument(
      "type is {}; it must be one of RW_F32, RW_F64, RW_F16, RW_BF16, RW_I8, RW_U8, RW_I32, RW_I64, RW_I16, RW_U16, "
      "RW_U32, RW_U64, RW_F8E4M3, RW_F8E5M2",
      static_cast<int>(type));
}

[[gnu::cold]] Error null_buffer(const char* name) {
  return invalid_argument("{} is NULL, but its count is not zero", name);
}

[[gnu::cold]] Error bad_overlap() {
  return invalid_argument("in and out overlap, but not in the way that means in place; see rankwire.h");
}

/// Fills `table` from a variable collective's arrays, and returns the range that its blocks span.
Result<Extent> tabulate(std::span<Extent> table, const char* name, const std::size_t* counts,
                        const std::size_t* offsets, rw_dtype type) {
  if (!reduce::is_valid(type)) return bad_type(type);
  if (counts == nullptr) return invalid_argument("{} is NULL; it must hold one count for each rank", name);
  const std::size_t element_bytes = reduce::kTypeBytes[type];
  std::size_t packed = 0;
  std::size_t first = kMaxBytes;
  std::size_t end = 0;
  for (std::size_t rank = 0; rank < table.size(); ++rank) {
    const std::size_t offset = counts[rank] == 0 ? 0 : offsets != nullptr ? offsets[rank] : packed;
    if (std::max(counts[rank], offset) > kMaxBytes / element_bytes) {
      return invalid_argument("{}[{}] is {} at offset {}, which is more than memory can hold", name, rank, counts[rank],
                              offset);
    }
    table[rank] = {offset * element_bytes, counts[rank] * element_bytes};
    packed += counts[rank];
    if (counts[rank] == 0) continue;
    first = std::min(first, table[rank].offset);
    end = std::max(end, table[rank].offset + table[rank].bytes);
  }
  return end == 0 ? Extent{} : Extent{first, end - first};
}

std::size_t longest_of(std::span<const Extent> table) {
  return std::max_element(table.begin(), table.end(), [](Extent a, Extent b) { return a.bytes < b.bytes; })->bytes;
}

bool overlaps_any(const void* a, Extent in_a, const void* b, std::span<const Extent> in_b) {
  return std::any_of(in_b.begin(), in_b.end(), [&](Extent block) { return overlap(a, in_a, b, block); });
}

}  // namespace

Checker::Checker(int rank, int size) : rank_(rank), size_(size), in_table_(size), out_table_(size), by_offset_(size) {}

Status Checker::check_rank(const char* name, int rank) const {
  if (rank < 0 || rank >= size_)
    return invalid_argument("{} is {}; it must be a rank from 0 to {}", name, rank, size_ - 1);
  return {};
}

Status Checker::set_factor(const void* factor, rw_dtype type, rw_residence residence) {
  if (factor == nullptr) return invalid_argument("factor is NULL");
  if (!reduce::is_valid(type)) return bad_type(type);
  if (residence != RW_READ_NOW && residence != RW_READ_BY_CALL)
    return invalid_argument("residence is {}; it must be RW_READ_NOW or RW_READ_BY_CALL", static_cast<int>(residence));
  factor_ = {type, 0, residence == RW_READ_BY_CALL ? static_cast<const std::byte*>(factor) : nullptr};
  if (residence == RW_READ_NOW) std::memcpy(&factor_.bits, factor, reduce::kTypeBytes[type]);
  return {};
}

[[gnu::noinline]] Status Checker::check_rare_op(Description& call, rw_dtype type, rw_op op) const {
  if (op == RW_PREMUL_SUM) {
    if (reduce::is_integer(type) && !reduce::is_integer(factor_.type)) {
      return invalid_argument("the factor is {}; that of {} must be an integer", reduce::kTypeNames[factor_.type],
                              reduce::kTypeNames[type]);
    }
    call.factor = &factor_;
  } else if (!reduce::is_valid(op)) {
    return invalid_argument(
        "op is {}; it must be one of RW_SUM, RW_PROD, RW_MIN, RW_MAX, RW_AVG, RW_BAND, RW_BOR, RW_BXOR, RW_PREMUL_SUM",
        static_cast<int>(op));
  } else if (!reduce::can_fold(type, op)) {
    return invalid_argument("op is {}, which needs integers, and type is {}", reduce::kOpNames[op],
                            reduce::kTypeNames[type]);
  }
  return {};
}

/// Two blocks of the output that share bytes would lose one of them.
Status Checker::check_output_blocks(const char* name) {
  by_offset_.clear();
  for (int rank = 0; rank < size_; ++rank) {
    if (out_table_[rank].bytes != 0) by_offset_.push_back(rank);
  }
  std::ranges::sort(by_offset_, {}, [&](int rank) { return std::pair(out_table_[rank].offset, rank); });
  const auto first = std::ranges::adjacent_find(
      by_offset_, [&](int a, int b) { return out_table_[a].offset + out_table_[a].bytes > out_table_[b].offset; });
  if (first == by_offset_.end()) return {};
  return invalid_argument("the blocks of out at {0}[{1}] and {0}[{2}] overlap", name, first[0], first[1]);
}

/// The part that all calls with equal blocks share.
[[gnu::always_inline]] inline Status Checker::bind(Description& call, Collective collective, const void* in, void* out,
                                                   std::size_t count, rw_dtype type, rw_op op, int root) const {
  const algorithms::CollectiveTraits& traits = algorithms::traits_of(collective);
  if (!reduce::is_valid(type)) return bad_type(type);
  if (op < RW_SUM || op > RW_AVG) [[unlikely]]
    RW_TRY(check_rare_op(call, type, op));
  if (traits.has_root()) RW_TRY(check_rank("root", root));
  std::size_t largest = 0;
  if (__builtin_mul_overflow(count, reduce::kTypeBytes[type] * size_, &largest) || largest > kMaxBytes) {
    return invalid_argument("count is {}, which is more than memory can hold", count);
  }
  call.set(monitor::Signature::of(collective, count, type, op == RW_PREMUL_SUM ? RW_SUM : op, root), in, out, rank_,
           size_);
  const std::size_t in_bytes = traits.sends(rank_, root) ? call.in_blocks.total : 0;
  if (in == nullptr && in_bytes != 0) return null_buffer("in");
  if (out == nullptr && call.out_blocks.total != 0) return null_buffer("out");
  if (overlap(in, {0, in_bytes}, out, {0, call.out_blocks.total})) {
    const auto own_block = [&](const void* buffer, bool is_per_rank) {
      return address_of(buffer) + (is_per_rank ? rank_ * call.longest_block : 0);
    };
    if (own_block(in, traits.in_per_rank) != own_block(out, traits.out_per_rank)) return bad_overlap();
  }
  return {};
}

Status Checker::all_reduce(Description& call, const void* in, void* out, std::size_t count, rw_dtype type,
                           rw_op op) const {
  return bind(call, Collective::kAllReduce, in, out, count, type, op, 0);
}

Status Checker::reduce(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, rw_op op,
                       int root) const {
  return bind(call, Collective::kReduce, in, out, count, type, op, root);
}

Status Checker::broadcast(Description& call, const void* in, void* out, std::size_t count, rw_dtype type,
                          int root) const {
  return bind(call, Collective::kBroadcast, in, out, count, type, RW_SUM, root);
}

Status Checker::all_gather(Description& call, const void* in, void* out, std::size_t count, rw_dtype type) const {
  return bind(call, Collective::kAllGather, in, out, count, type, RW_SUM, 0);
}

Status Checker::reduce_scatter(Description& call, const void* in, void* out, std::size_t count, rw_dtype type,
                               rw_op op) const {
  return bind(call, Collective::kReduceScatter, in, out, count, type, op, 0);
}

Status Checker::all_to_all(Description& call, const void* in, void* out, std::size_t count, rw_dtype type) const {
  return bind(call, Collective::kAllToAll, in, out, count, type, RW_SUM, 0);
}

Status Checker::gather(Description& call, const void* in, void* out, std::size_t count, rw_dtype type, int root) const {
  return bind(call, Collective::kGather, in, out, count, type, RW_SUM, root);
}

Status Checker::scatter(Description& call, const void* in, void* out, std::size_t count, rw_dtype type,
                        int root) const {
  return bind(call, Collective::kScatter, in, out, count, type, RW_SUM, root);
}

Status Checker::barrier(Description& call) const {
  return bind(call, Collective::kBarrier, nullptr, nullptr, 0, RW_U8, RW_SUM, 0);
}

Status Checker::send(Description& call, const void* in, std::size_t count, rw_dtype type, int peer) const {
  return tagged_send(call, in, count, type, peer, 0);
}

Status Checker::tagged_send(Description& call, const void* in, std::size_t count, rw_dtype type, int peer,
                            int tag) const {
  RW_TRY(check_rank("peer", peer));
  call.peer = peer;
  return bind(call, Collective::kSend, in, nullptr, count, type, RW_SUM, tag);
}

Status Checker::tagged_recv(Description& call, void* out, std::size_t count, rw_dtype type, int source, int tag) const {
  if (source != RW_ANY_SOURCE) RW_TRY(check_rank("source", source));
  call.peer = source;
  return bind(call, Collective::kRecv, nullptr, out, count, type, RW_SUM, tag);
}

Status Checker::recv(Description& call, void* out, std::size_t count, rw_dtype type, int peer) const {
  RW_TRY(check_rank("peer", peer));
  call.peer = peer;
  return bind(call, Collective::kRecv, nullptr, out, count, type, RW_SUM, 0);
}

Status Checker::send_recv(Description& sent, Description& received, const void* in, std::size_t in_count, int to,
                          void* out, std::size_t out_count, int from, rw_dtype type) const {
  RW_TRY(check_rank("to", to));
  RW_TRY(check_rank("from", from));
  RW_TRY(send(sent, in, in_count, type, to));
  RW_TRY(recv(received, out, out_count, type, from));
  if (in != out && overlap(in, sent.in_blocks[0], out, received.out_blocks[0])) return bad_overlap();
  return {};
}

Status Checker::all_gather_v(Description& call, const void* in, void* out, const std::size_t* counts,
                             const std::size_t* offsets, rw_dtype type) {
  RW_ASSIGN(const Extent span, tabulate(out_table_, "counts", counts, offsets, type));
  if (offsets != nullptr) RW_TRY(check_output_blocks("offsets"));
  RW_TRY(bind(call, Collective::kSend, in, nullptr, counts[rank_], type, RW_SUM, 0));  // for the input alone
  if (out == nullptr && span.bytes != 0) return null_buffer("out");
  const bool in_place = address_of(in) == address_of(out) + out_table_[rank_].offset;
  if (!in_place && overlaps_any(in, call.in_blocks[0], out, out_table_)) return bad_overlap();

  std::uint64_t digest = 0;
  std::uint64_t total = 0;
  for (int rank = 0; rank < size_; ++rank) {
    digest = mix(digest, counts[rank]);
    total += counts[rank];
  }
  call.signature = monitor::Signature::of(Collective::kAllGatherV, total, type, RW_SUM, static_cast<int>(digest));
  call.out = static_cast<std::byte*>(out);
  call.out_blocks = {.table = out_table_.data()};
  call.longest_block = longest_of(out_table_);
  return {};
}

Status Checker::all_to_all_v(Description& call, const void* in, const std::size_t* in_counts,
                             const std::size_t* in_offsets, void* out, const std::size_t* out_counts,
                             const std::size_t* out_offsets, rw_dtype type) {
  RW_ASSIGN(const Extent in_span, tabulate(in_table_, "in_counts", in_counts, in_offsets, type));
  RW_ASSIGN(const Extent out_span, tabulate(out_table_, "out_counts", out_counts, out_offsets, type));
  if (out_offsets != nullptr) RW_TRY(check_output_blocks("out_offsets"));
  if (in == nullptr && in_span.bytes != 0) return null_buffer("in");
  if (out == nullptr && out_span.bytes != 0) return null_buffer("out");
  if (in_counts[rank_] != out_counts[rank_]) {
    return invalid_argument(
        "in_counts[{0}] is {1} and out_counts[{0}] is {2}; what a rank sends to itself must be what it receives", rank_,
        in_counts[rank_], out_counts[rank_]);
  }
  if (overlap(in, in_span, out, out_span) && !(in == out && in_table_ == out_table_)) {
    for (const Extent block : in_table_) {
      if (overlaps_any(in, block, out, out_table_)) return bad_overlap();
    }
  }
  // The counts differ between ranks, so each message carries its own.
  call.signature = monitor::Signature::of(Collective::kAllToAllV, 0, type);
  call.in = static_cast<const std::byte*>(in);
  call.out = static_cast<std::byte*>(out);
  call.in_blocks = {.table = in_table_.data()};
  call.out_blocks = {.table = out_table_.data()};
  call.longest_block = std::max(longest_of(in_table_), longest_of(out_table_));
  return {};
}

}  // namespace rw::calls
