#pragma once

#include <memory>

#include "comm/communicator.hpp"
#include "comm/device/choice.hpp"
#include "gpu/backends/backend.hpp"

namespace rw::comm::device {

/// Where the ranks compare notes about their GPUs: a private communicator, so that none of this takes the numbers of
/// the application's calls. A failed Result means that the bootstrap itself has failed, and nothing more can be agreed.
class GpuBootstrap {
 public:
  explicit GpuBootstrap(std::unique_ptr<Communicator> communicator) : communicator_(std::move(communicator)) {}

  int rank() const { return communicator_->rank(); }
  int size() const { return communicator_->size(); }
  Communicator& communicator() const { return *communicator_; }

  /// Every rank's value, in rank order.
  template <class T>
  Result<std::vector<T>> share(const T& own) const {
    return communicator_->gather(own);
  }

  /// The failure that best explains the others, with its rank; nothing if no rank failed.
  Result<std::optional<Error>> vote(const Status& own) const;

  /// Whether all ranks arrive within `timeout`. If not, the bootstrap has failed.
  bool barrier_within(Duration timeout) const;

 private:
  std::unique_ptr<Communicator> communicator_;
};

/// Tests every ordered pair of ranks that share a host, by copy and by kernel store. Collective. Every rank gets the
/// same list, of the pairs that did not pass.
Result<std::vector<PairTrouble>> survey_pairs(const GpuBootstrap& bootstrap,
                                              const std::shared_ptr<const gpu::backends::Context>& context,
                                              std::span<const RankGpu> gpus, Duration timeout);

}  // namespace rw::comm::device
