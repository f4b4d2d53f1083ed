#pragma once

#include <memory>
#include <vector>

#include "calls/description.hpp"
#include "gpu/kernels/arguments.hpp"

namespace rw::gpu::kernels {

/// A call on device memory, with what has been chosen for it.
struct DeviceCall : calls::Description {
  /// It keeps the description's tables and factor, since a group's calls wait for its end.
  DeviceCall(const calls::Description& description, int ranks);

  /// For the library's own calls, whose blocks are all of one size.
  static DeviceCall of(monitor::Signature signature, const void* in, void* out, int rank, int ranks,
                       DeviceAlgorithm algorithm = DeviceAlgorithm::kOneShot);

  bool folds() const { return traits().has_op; }

  /// The size of a rank's larger buffer. It is the same on all ranks, except in an all_to_all_v.
  std::size_t message_bytes(int ranks) const;

  bool reads_factor_from(const std::byte* buffer, std::size_t bytes) const;

  DeviceAlgorithm algorithm = DeviceAlgorithm::kOneShot;
  /// Its place in its line. A graph keeps it, so launches that run in another order on another rank do not match.
  std::uint64_t number = 0;
  bool is_captured = false;

 private:
  struct Kept {
    std::vector<calls::Extent> in_table;
    std::vector<calls::Extent> out_table;
    reduce::Factor factor;
  };
  std::shared_ptr<Kept> kept_;
};

}  // namespace rw::gpu::kernels
