// The one description of a call: who sends which bytes to whom. The host's executor and the GPU's each choose their own
// algorithm for it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "monitor/call.hpp"
#include "reduce/factor.hpp"

namespace rw::calls {

struct Extent {
  std::size_t offset = 0;
  std::size_t bytes = 0;

  bool operator==(const Extent&) const = default;
};

/// How a buffer is cut into blocks: by a table, or else into equal ones, of which the last may be short or empty.
struct Blocks {
  std::size_t stride = 0;
  std::size_t total = 0;
  const Extent* table = nullptr;

  Extent operator[](int block) const {
    if (table != nullptr) return table[block];
    const std::size_t offset = std::min(block * stride, total);
    return {offset, std::min(stride, total - offset)};
  }

  /// Calls `visit(bytes)` for each range of `buffer` that the blocks cover.
  void for_each_range(const std::byte* buffer, std::size_t ranks, auto visit) const {
    const Extent whole{0, total};
    for (const Extent extent : table != nullptr ? std::span(table, ranks) : std::span(&whole, 1)) {
      if (buffer != nullptr && extent.bytes != 0) visit(std::span(buffer + extent.offset, extent.bytes));
    }
  }
};

struct Description {
  Description() {}  // NOLINT(modernize-use-equals-default): GCC clears a defaulted one with `rep stos`, at 20 ns

  /// Fills in a call whose blocks are all of one size. It checks nothing.
  [[gnu::always_inline]] void set(monitor::Signature call, const void* input, void* output, int rank, int ranks) {
    const algorithms::CollectiveTraits& traits = algorithms::traits_of(call.collective());
    const bool reads = traits.sends(rank, call.root());
    signature = call;
    longest_block = call.count * reduce::kTypeBytes[call.type()];
    in = reads ? static_cast<const std::byte*>(input) : nullptr;
    out = static_cast<std::byte*>(output);
    // A rank with no input may still take a step's length from it.
    in_blocks = {longest_block, longest_block * (reads && traits.in_per_rank ? ranks : 1)};
    out_blocks = {longest_block, longest_block * (!traits.receives(rank, call.root()) ? 0
                                                  : traits.out_per_rank               ? ranks
                                                                                      : 1)};
  }

  algorithms::Collective kind() const { return signature.collective(); }
  const algorithms::CollectiveTraits& traits() const { return algorithms::traits_of(kind()); }
  bool is_send() const { return kind() == algorithms::Collective::kSend; }
  bool is_point_to_point() const { return algorithms::is_point_to_point(kind()); }

  /// In a collective, the part of `in` that rank `own` sends to rank `to`.
  Extent sent(int own, int to) const { return flows(own, to) ? in_blocks[traits().in_per_rank ? to : 0] : Extent{}; }

  /// The part of `out` that takes what rank `from` sends, or into which that is folded.
  Extent received(int own, int from) const {
    return flows(from, own) ? out_blocks[traits().out_per_rank ? from : 0] : Extent{};
  }

  monitor::Signature signature;
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  Blocks in_blocks = {};
  Blocks out_blocks = {};
  std::size_t longest_block = 0;  ///< Of any rank; of this rank only, in an all_to_all_v.
  int peer = 0;                   ///< Of a send or a receive.

  /// Set for RW_PREMUL_SUM, whose signature says RW_SUM: the input counts as multiplied by this.
  const reduce::Factor* factor = nullptr;

 private:
  bool flows(int from, int to) const {
    return traits().sends(from, signature.root()) && traits().receives(to, signature.root());
  }
};

}  // namespace rw::calls
