#include "support/random_program.hpp"

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "reduce/types.hpp"
#include "support/ranks.hpp"
#include "support/reference.hpp"

namespace rw::test {
namespace {

constexpr std::size_t kMaxDraw = 1'500'000;
constexpr std::size_t kGuardBytes = 128;
constexpr std::byte kGuard{0xA5};
constexpr std::byte kSpent{0x5A};

/// One rank's side of a random program. All ranks draw the same calls; each places its own buffers.
class Program {
 public:
  Program(rw_comm* comm, unsigned seed, const ProgramOptions& options, SpentBuffers& spent)
      : comm_(comm),
        rank_(rw_comm_rank(comm)),
        size_(rw_comm_size(comm)),
        shared_(seed),
        own_(seed * 100 + rank_),
        max_bytes_(options.max_bytes),
        shares_buffers_(options.shares_buffers),
        before_step_(options.before_step),
        period_(options.period),
        spent_(spent) {
    spent_ = {{Bytes(room_bytes_), Bytes(room_bytes_)}, {}};
  }

  rw_status run(int calls) {
    before_step_();
    for (void*& room : allocated_) {
      if (status_ == RW_OK) status_ = rw_alloc(comm_, room_bytes_, &room);
    }
    constexpr std::array kCalls = {&Program::all_reduce,   &Program::all_reduce,   &Program::all_reduce,
                                   &Program::reduce,       &Program::broadcast,    &Program::reduce_scatter,
                                   &Program::all_gather,   &Program::all_gather_v, &Program::all_to_all,
                                   &Program::all_to_all_v, &Program::gather,       &Program::scatter,
                                   &Program::shift};
    for (int call = 0; call < calls && status_ == RW_OK && !testing::Test::HasFailure(); ++call) {
      type_ = static_cast<rw_dtype>(shared_() % reduce::kTypeCount);
      op_ = static_cast<rw_op>(shared_() % 3 == 0 ? shared_() % reduce::kOpCount : 0);
      if (!reduce::can_fold(type_, op_)) op_ = RW_SUM;
      root_ = static_cast<int>(shared_() % size_);
      count_ = draw_count();
      data_seed_ = shared_();
      all_allocated_ = shared_() % 3 == 0 || shares_buffers_;
      if (shares_buffers_) count_ = (max_bytes_ / 4 + shared_() % (max_bytes_ / 2)) / reduce::kTypeBytes[type_];
      in_place_ = (shares_buffers_ ? shared_() : own_()) % 2 == 0;
      SCOPED_TRACE(fmt::format("call {}: kind {}, {} x {}, {}, root {}, in place {}", call, call % kCalls.size(),
                               count_, reduce::kTypeNames[type_], reduce::kOpNames[op_], root_, in_place_));
      (this->*kCalls[shares_buffers_ ? 0 : call % kCalls.size()])();
    }
    return status_;
  }

 private:
  std::size_t draw_count() {
    constexpr std::array<std::size_t, 8> kMaxBytes = {1, 40, 70, 3000, 9000, 40'000, 150'000, kMaxDraw};
    return shared_() % std::min(max_bytes_, kMaxBytes[shared_() % kMaxBytes.size()]) / std::max(1, size_ / 2) /
           reduce::kTypeBytes[type_];
  }
  std::size_t bytes(std::size_t count) const { return count * reduce::kTypeBytes[type_]; }
  Bytes data(int from, int to, std::size_t count) const {
    return repeated(awkward_data(type_, std::min(count, period_), data_seed_ + from * 1000 + to), count);
  }
  Bytes repeated(Bytes start, std::size_t count) const {
    const std::size_t period = start.size();
    start.resize(bytes(count));
    for (std::size_t at = period; at < start.size(); at += period)
      std::copy_n(start.begin(), std::min(period, start.size() - at), start.begin() + static_cast<std::ptrdiff_t>(at));
    return start;
  }
  Bytes data(int from, int to = 0) const { return data(from, to, count_); }

  Bytes joined(const std::function<Bytes(int)>& block) const {
    Bytes all;
    for (int rank = 0; rank < size_; ++rank) {
      const Bytes next = block(rank);
      all.insert(all.end(), next.begin(), next.end());
    }
    return all;
  }

  Bytes folded(int to = 0) const {
    std::vector<Bytes> operands(size_);
    for (int rank = 0; rank < size_; ++rank) operands[rank] = data(rank, to, std::min(count_, period_));
    return repeated(reference_fold(type_, op_, operands), count_);
  }

  /// Guarded room at any alignment, in ordinary or rw_alloc memory.
  std::byte* place(int which, std::size_t length) {
    const bool allocated = all_allocated_ || own_() % 3 == 0;
    std::byte* room = allocated
                          ? static_cast<std::byte*>(allocated_[own_() % 8 == 0 && !shares_buffers_ ? which + 2 : which])
                          : spent_.ordinary[which].data();
    room += own_() % 64;
    std::fill_n(room, length + 2 * kGuardBytes, kGuard);
    return room + kGuardBytes;
  }

  /// In place, the shorter buffer starts `inner_offset` into the longer. A buffer that is not used is null.
  template <class Blocking, class NonBlocking>
  void check(const Bytes& input, const Bytes& expected, std::size_t inner_offset, Blocking blocking,
             NonBlocking non_blocking) {
    spent_.expect_untouched();
    const std::size_t longer = std::max(input.size(), expected.size());
    std::byte* const base = place(0, longer);
    const bool in_place = in_place_ && !input.empty() && !expected.empty();
    std::byte* const in = input.empty() ? nullptr : base + (in_place && input.size() < longer ? inner_offset : 0);
    std::byte* const out = expected.empty() ? nullptr
                           : in_place       ? base + (expected.size() < longer ? inner_offset : 0)
                                            : place(1, expected.size());
    std::copy(input.begin(), input.end(), in);
    before_step_();
    status_ = complete([&] { return blocking(in, out); },
                       [&](rw_request** request) { return non_blocking(in, out, request); });
    if (status_ == RW_OK) {
      EXPECT_EQ(first_difference(out, expected), -1);
    }
    if (!in_place) {
      EXPECT_EQ(first_difference(in, input), -1) << "the input changed";
    }
    spent_.overwrite({{in, input.size()}, {out, expected.size()}});
    if (out == nullptr) return;
    const Bytes guard(kGuardBytes, kGuard);
    EXPECT_EQ(first_difference((in_place ? base : out) - kGuardBytes, guard), -1);
    EXPECT_EQ(first_difference(in_place ? base + longer : out + expected.size(), guard), -1);
  }

  /// Each rank picks its own form of the call.
  rw_status complete(const std::function<rw_status()>& blocking,
                     const std::function<rw_status(rw_request**)>& non_blocking) {
    rw_request* request = nullptr;
    const unsigned form = own_() % 5;
    if (form > 2) return blocking();
    if (form == 2) {
      const rw_status opened = rw_group_start(comm_);
      if (opened != RW_OK) return opened;
      const rw_status called = blocking();
      const rw_status closed = rw_group_end(comm_);
      return called != RW_OK ? called : closed;
    }
    rw_status status = non_blocking(&request);
    if (status == RW_OK && form == 0) return rw_wait(comm_, request);
    double nap = 1e-4;
    for (int done = 0; status == RW_OK && done == 0; sleep_seconds(nap = std::min(1.1 * nap, 0.01)))
      status = rw_test(comm_, request, &done);
    return status;
  }

  /// For the calls whose arguments are (comm, in, out, ...).
  template <class Blocking, class NonBlocking, class... Rest>
  void check_call(const Bytes& input, const Bytes& expected, std::size_t inner_offset, Blocking blocking,
                  NonBlocking non_blocking, Rest... rest) {
    check(
        input, expected, inner_offset, [&](void* in, void* out) { return blocking(comm_, in, out, rest..., nullptr); },
        [&](void* in, void* out, rw_request** request) { return non_blocking(comm_, in, out, rest..., request); });
  }

  Bytes on_root(const Bytes& value) const { return rank_ == root_ ? value : Bytes(); }
  Bytes from_everyone(int to = 0) const {
    return joined([&](int from) { return data(from, to); });
  }
  Bytes for_everyone(int from) const {
    return joined([&](int to) { return data(from, to); });
  }
  std::size_t own_block() const { return bytes(rank_ * count_); }

  void all_reduce() { check_call(data(rank_), folded(), 0, rw_all_reduce, rw_iall_reduce, count_, type_, op_); }
  void reduce() { check_call(data(rank_), on_root(folded()), 0, rw_reduce, rw_ireduce, count_, type_, op_, root_); }
  void broadcast() {
    check_call(on_root(data(root_)), data(root_), 0, rw_broadcast, rw_ibroadcast, count_, type_, root_);
  }
  void all_gather() {
    check_call(data(rank_), from_everyone(), own_block(), rw_all_gather, rw_iall_gather, count_, type_);
  }
  void all_to_all() {
    check_call(for_everyone(rank_), from_everyone(rank_), 0, rw_all_to_all, rw_iall_to_all, count_, type_);
  }
  void gather() {
    check_call(data(rank_), on_root(from_everyone()), own_block(), rw_gather, rw_igather, count_, type_, root_);
  }
  void scatter() {
    check_call(on_root(for_everyone(root_)), data(root_, rank_), own_block(), rw_scatter, rw_iscatter, count_, type_,
               root_);
  }
  void reduce_scatter() {
    check_call(for_everyone(rank_), folded(rank_), own_block(), rw_reduce_scatter, rw_ireduce_scatter, count_, type_,
               op_);
  }

  void all_gather_v() {
    std::vector<std::size_t> counts(size_);
    for (std::size_t& count : counts) count = draw_count();
    const std::size_t before = std::accumulate(counts.begin(), counts.begin() + rank_, std::size_t{0});
    check_call(data(rank_, 0, counts[rank_]), joined([&](int from) { return data(from, 0, counts[from]); }),
               bytes(before), rw_all_gather_v, rw_iall_gather_v, counts.data(), nullptr, type_);
  }

  /// The input's blocks lie in reverse order, unless the counts are symmetric and the call is in place.
  void all_to_all_v() {
    const bool symmetric = shared_() % 2 == 0;
    in_place_ = in_place_ && symmetric;
    std::vector<std::vector<std::size_t>> counts(size_, std::vector<std::size_t>(size_));
    for (int from = 0; from < size_; ++from) {
      for (int to = 0; to < size_; ++to) counts[from][to] = symmetric && to < from ? counts[to][from] : draw_count();
    }
    std::vector<std::size_t> in_offsets(size_);
    std::vector<std::size_t> out_counts(size_);
    std::size_t packed = 0;
    const Bytes input = joined([&](int position) {
      const int to = in_place_ ? position : size_ - 1 - position;
      in_offsets[to] = std::exchange(packed, packed + counts[rank_][to]);
      out_counts[to] = counts[to][rank_];
      return data(rank_, to, counts[rank_][to]);
    });
    const auto call = [&](auto function, void* in, void* out, auto last) {
      return function(comm_, in, counts[rank_].data(), in_offsets.data(), out, out_counts.data(), nullptr, type_, last);
    };
    check(
        input, joined([&](int from) { return data(from, rank_, out_counts[from]); }), 0,
        [&](void* in, void* out) { return call(rw_all_to_all_v, in, out, nullptr); },
        [&](void* in, void* out, rw_request** request) { return call(rw_iall_to_all_v, in, out, request); });
  }

  void shift() {
    const int to = (rank_ + root_) % size_;
    const int from = (rank_ - root_ + size_) % size_;
    check(
        data(rank_), data(from), 0,
        [&](void* in, void* out) { return rw_send_recv(comm_, in, count_, to, out, count_, from, type_, nullptr); },
        [&](void* in, void* out, rw_request** request) {
          return rw_isend_recv(comm_, in, count_, to, out, count_, from, type_, request);
        });
  }

  rw_comm* comm_;
  int rank_;
  int size_;
  std::mt19937 shared_;
  std::mt19937 own_;
  std::size_t max_bytes_;
  bool shares_buffers_;
  std::function<void()> before_step_;
  std::size_t period_;
  SpentBuffers& spent_;
  std::size_t room_bytes_ = 3 * std::min(max_bytes_, kMaxDraw) + 4 * kGuardBytes;  ///< A block for each rank.
  std::array<void*, 4> allocated_{};

  rw_status status_ = RW_OK;
  rw_dtype type_ = RW_F32;
  rw_op op_ = RW_SUM;
  int root_ = 0;
  std::size_t count_ = 0;
  std::uint64_t data_seed_ = 0;
  bool all_allocated_ = false;
  bool in_place_ = false;
};

}  // namespace

void SpentBuffers::overwrite(std::vector<std::span<std::byte>> buffers) {
  parts = std::move(buffers);
  for (const std::span<std::byte> part : parts) std::ranges::fill(part, kSpent);
}

void SpentBuffers::expect_untouched() const {
  for (const std::span<std::byte> part : parts)
    EXPECT_EQ(std::ranges::count(part, kSpent), std::ssize(part)) << "a buffer changed after its call had returned";
}

rw_status try_random_program(rw_comm* comm, unsigned seed, int calls, const ProgramOptions& options,
                             SpentBuffers& spent) {
  return Program(comm, seed, options, spent).run(calls);
}

void run_random_program(rw_comm* comm, unsigned seed, int calls, std::size_t max_bytes) {
  SpentBuffers spent;
  EXPECT_RW_OK(comm, try_random_program(comm, seed, calls, {max_bytes}, spent));
  spent.expect_untouched();
}

}  // namespace rw::test
