#pragma once

#include "comm/device/gpu_bootstrap.hpp"
#include "gpu/backends/backend.hpp"

namespace rw::comm::device {

/// Tests every ordered pair of ranks that share a host, by copy and by kernel store. Collective. Every rank gets the
/// same list, of the pairs that did not pass.
Result<std::vector<PairTrouble>> survey_pairs(const GpuBootstrap& bootstrap,
                                              const std::shared_ptr<const gpu::backends::Context>& context,
                                              std::span<const RankGpu> gpus, Duration driver_timeout);

}  // namespace rw::comm::device
