#pragma once

#include <deque>

#include "gpu/kernels/host_mesh.hpp"
#include "hardware/operands.hpp"

namespace rw::gpu {

/// As Script, for the kernels that are not all-reduces.
class MovementScript {
 public:
  explicit MovementScript(int ranks) : programs(ranks), ranks_(ranks) {}

  /// If `is_uneven`, rank r sends only (r + p) % 3 halves of its block to rank p.
  void add_all_to_all(std::size_t bytes, bool is_uneven) {
    const std::vector<Bytes>& inputs = new_inputs(RW_U8, ranks_ * bytes);
    for (int rank = 0; rank < ranks_; ++rank) {
      Output& output = new_output(ranks_ * bytes);
      kernels::DeviceCall& call =
          add(rank, monitor::Signature::of(algorithms::Collective::kAllToAll, bytes, RW_U8), inputs[rank], output);
      std::vector<calls::Extent> parts;
      for (int peer = 0; peer < ranks_; ++peer) {
        parts.push_back({peer * bytes, is_uneven ? bytes * ((rank + peer) % 3) / 2 : bytes});
        std::copy_n(inputs[peer].data() + rank * bytes, parts[peer].bytes, output.expected.data() + peer * bytes);
      }
      if (!is_uneven) continue;
      calls::Description uneven = call;
      uneven.signature = monitor::Signature::of(algorithms::Collective::kAllToAllV, 0, RW_U8);
      uneven.in_blocks.table = uneven.out_blocks.table = parts.data();
      uneven.longest_block = std::ranges::max(parts, {}, &calls::Extent::bytes).bytes;
      call = kernels::DeviceCall(uneven, ranks_);
    }
  }

  void add_all_gather(std::size_t bytes) {
    const std::vector<Bytes>& inputs = new_inputs(RW_U8, bytes);
    for (int rank = 0; rank < ranks_; ++rank) {
      Output& output = new_output(ranks_ * bytes);
      add(rank, monitor::Signature::of(algorithms::Collective::kAllGather, bytes, RW_U8), inputs[rank], output);
      for (int peer = 0; peer < ranks_; ++peer) std::ranges::copy(inputs[peer], output.expected.data() + peer * bytes);
    }
  }

  void add_reduce_scatter(std::size_t count) {
    const std::vector<Bytes>& inputs = new_inputs(RW_BF16, ranks_ * count);
    const Bytes sums = fold_on_host(inputs, RW_BF16, RW_SUM);
    const std::size_t bytes = count * sizeof(reduce::Bf16);
    for (int rank = 0; rank < ranks_; ++rank) {
      Output& output = new_output(bytes);
      add(rank, monitor::Signature::of(algorithms::Collective::kReduceScatter, count, RW_BF16), inputs[rank], output);
      std::copy_n(sums.data() + rank * bytes, bytes, output.expected.data());
    }
  }

  /// Each rank sends to the one `distance` further round.
  void add_shift(std::size_t bytes, int distance) {
    const std::vector<Bytes>& inputs = new_inputs(RW_U8, bytes);
    for (int rank = 0; rank < ranks_; ++rank) {
      const int source = (rank + ranks_ - distance) % ranks_;
      Output& output = new_output(bytes);
      add(rank, monitor::Signature::of(algorithms::Collective::kSend, bytes, RW_U8), inputs[rank], output).peer =
          (rank + distance) % ranks_;
      add(rank, monitor::Signature::of(algorithms::Collective::kRecv, bytes, RW_U8), inputs[rank], output).peer =
          source;
      output.expected = inputs[source];
    }
  }

  bool all_exact() const {
    return std::all_of(outputs_.begin(), outputs_.end(), [](auto& output) { return output.actual == output.expected; });
  }

  std::vector<Program> programs;

 private:
  struct Output {
    Bytes actual;
    Bytes expected;
  };

  const std::vector<Bytes>& new_inputs(rw_dtype type, std::size_t count) {
    return inputs_.emplace_back(make_operands(type, count, ranks_, inputs_.size()));
  }

  Output& new_output(std::size_t bytes) { return outputs_.emplace_back(Output{Bytes(bytes), Bytes(bytes)}); }

  kernels::DeviceCall& add(int rank, monitor::Signature signature, const Bytes& input, Output& output) {
    return programs[rank].emplace_back(
        kernels::DeviceCall::of(signature, input.data(), output.actual.data(), rank, ranks_));
  }

  int ranks_;
  std::deque<std::vector<Bytes>> inputs_;
  std::deque<Output> outputs_;
};

}  // namespace rw::gpu
