#pragma once

#include "comm/communicator.hpp"

namespace rw::comm::device {

/// Where the ranks compare notes about their GPUs, in collectives of the communicator itself. A failed Result means
/// that the communicator has failed, and nothing more can be agreed.
class GpuBootstrap {
 public:
  static constexpr algorithms::Collective kCall = algorithms::Collective::kStartGpus;

  explicit GpuBootstrap(Communicator& communicator) : communicator_(communicator) {}

  int rank() const { return communicator_.rank(); }
  int size() const { return communicator_.size(); }
  Communicator& communicator() const { return communicator_; }

  /// Every rank's value, in rank order.
  template <class T>
  Result<std::vector<T>> share(const T& own) const {
    return communicator_.gather(own, kCall);
  }

  /// The failure that best explains the others, with its rank; nothing if no rank failed.
  Result<std::optional<Error>> vote(const Status& own) const;

 private:
  Communicator& communicator_;
};

}  // namespace rw::comm::device
