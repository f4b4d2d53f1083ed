#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "gpu/kernels/host_mesh.hpp"
#include "hardware/operands.hpp"

namespace rw::gpu {

/// A series of all-reduces for all ranks, with their buffers and their right answers.
class Script {
 public:
  struct Step {
    std::size_t count;
    kernels::DeviceAlgorithm algorithm;
    rw_dtype type = RW_F32;
    rw_op op = RW_SUM;
    std::size_t misalignment = 0;
    bool in_place = false;
  };

  explicit Script(int ranks) : programs(ranks) {}

  void add(const Step& step) {
    const int ranks = static_cast<int>(programs.size());
    const std::vector<Bytes> operands = make_operands(step.type, step.count, ranks, outputs_.size());
    const Bytes answer = fold_on_host(operands, step.type, step.op);
    for (int rank = 0; rank < ranks; ++rank) {
      const std::size_t offset = kMarginBytes + step.misalignment * (rank + 1) % sizeof(kernels::Vector);
      const Bytes blank(answer.size(), kPoison);
      Output& output =
          outputs_.emplace_back(Output{padded(step.in_place ? operands[rank] : blank, offset), padded(answer, offset)});
      Bytes& input = step.in_place ? output.actual : inputs_.emplace_back(padded(operands[rank], offset));
      const auto signature = monitor::Signature::of(algorithms::Collective::kAllReduce, step.count, step.type, step.op);
      programs[rank].push_back(
          kernels::DeviceCall::of(signature, &input[offset], &output.actual[offset], rank, ranks, step.algorithm));
    }
  }

  /// Every output is right, and its surroundings untouched.
  testing::AssertionResult all_exact() const {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i].actual == outputs_[i].expected) continue;
      const monitor::Signature& call = programs[i % programs.size()][i / programs.size()].signature;
      return testing::AssertionFailure() << "rank " << i % programs.size() << " is wrong in call "
                                         << i / programs.size() + 1 << ", the " << reduce::kOpNames[call.op()] << " of "
                                         << call.count << " x " << reduce::kTypeNames[call.type()];
    }
    return testing::AssertionSuccess();
  }

  std::vector<Program> programs;

 private:
  static constexpr std::size_t kMarginBytes = 32;
  static constexpr std::byte kPoison{0xA5};

  struct Output {
    Bytes actual;
    Bytes expected;
  };

  static Bytes padded(const Bytes& content, std::size_t offset) {
    Bytes buffer(offset + content.size() + kMarginBytes, kPoison);
    std::copy(content.begin(), content.end(), &buffer[offset]);
    return buffer;
  }

  std::deque<Bytes> inputs_;
  std::deque<Output> outputs_;
};

}  // namespace rw::gpu
