#pragma once

#include "comm/device/gpu_bootstrap.hpp"
#include "gpu/backends/backend.hpp"

namespace rw::comm::device {

/// What became of the test of one ordered pair of ranks, if it did not pass. A rank that could not take part at all is
/// paired with itself.
struct PairTrouble {
  int from = 0;
  int to = 0;
  Error error;  ///< RW_ERROR_UNAVAILABLE if the pair could not be tested.

  void fields(auto& archive) { archive(from, to, error); }
};

/// Tests the peer access between each rank and its `neighbours`, by copy and by kernel store. Collective. Every rank
/// gets the same list, of the pairs that did not pass.
Result<std::vector<PairTrouble>> survey_pairs(const GpuBootstrap& bootstrap,
                                              const std::shared_ptr<const gpu::backends::Context>& context,
                                              std::vector<int> neighbours, Duration timeout);

}  // namespace rw::comm::device
