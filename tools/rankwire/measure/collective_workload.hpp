#pragma once

#include <memory>

#include "rankwire/devices/accelerator.hpp"
#include "rankwire/devices/pattern.hpp"
#include "rankwire/devices/team.hpp"
#include "rankwire/model/perf_tests.hpp"
#include "util/memory.hpp"

namespace rw::tool::measure {

struct CollectiveCall {
  TimedCollective collective = TimedCollective::kAllReduce;
  devices::PatternKey data = {};
  int root = 0;
  std::size_t count = 0;  ///< The elements in one block.
  bool in_place = false;  ///< A call then overwrites its input, so only the first after prepare() can be checked.

  /// The most whole elements for each block that a message of `bytes` holds.
  void fit_count(std::uint64_t bytes, int ranks);
  std::uint64_t bytes(int ranks) const;
};

/// Room for an input and an output, each starting on a page.
class Buffers {
 public:
  /// Given a `gpu`, which must outlive them, calls use a twin of the buffers on it. The host's serve to fill and check
  /// it.
  static Result<Buffers> make(const devices::Accelerator* gpu, std::size_t bytes_each);

  /// From rw_alloc, so it is collective. The team must outlive the buffers.
  static Result<Buffers> shared(const devices::Team& team, std::size_t bytes_each);

  /// Null without a twin.
  const devices::Accelerator* gpu() const { return gpu_; }

  /// What a call should be given for a place in in() or out().
  std::byte* for_call(std::byte* place) const { return twin_ ? twin_.get() + (place - memory_.get()) : place; }

  /// These copy some of the bytes to the twin and back, if there is one.
  Status upload(std::byte* place, std::size_t bytes) const {
    return twin_ ? gpu_->copy(for_call(place), place, bytes) : Status();
  }
  Status download(std::byte* place, std::size_t bytes) const {
    return twin_ ? gpu_->copy(place, for_call(place), bytes) : Status();
  }

  std::byte* in() const { return memory_.get(); }
  std::byte* out() const { return memory_.get() + stride_; }

 private:
  Buffers(std::shared_ptr<std::byte> memory, std::size_t stride) : memory_(std::move(memory)), stride_(stride) {}

  std::shared_ptr<std::byte> memory_;
  std::size_t stride_;
  const devices::Accelerator* gpu_ = nullptr;
  std::shared_ptr<std::byte> twin_;
};

class CollectiveWorkload final : public devices::Workload {
 public:
  /// Each buffer must hold call.bytes(). The first for a team is collective.
  CollectiveWorkload(const devices::Team& team, const CollectiveCall& call, Buffers buffers);

  void prepare(std::uint32_t seed) override;
  Status call() override;
  std::uint64_t count_wrong() const override;

  /// The halves of call(), so that several calls can be on a GPU's stream at once.
  Status start() const;
  Status finish() const;

 private:
  std::size_t in_bytes() const { return block_bytes_ * (traits_of(call_.collective).in_per_rank ? ranks_ : 1); }
  std::size_t out_bytes() const { return block_bytes_ * (traits_of(call_.collective).out_per_rank ? ranks_ : 1); }

  Result<std::unique_ptr<devices::CollectiveBackend>> collectives_;
  CollectiveCall call_;
  Buffers buffers_;
  int rank_;
  int ranks_;
  std::size_t block_bytes_;
  std::byte* in_;
  std::byte* out_;
  Status uploaded_;
};

}  // namespace rw::tool::measure
