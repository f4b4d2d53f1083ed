#pragma once

#include "algorithms/schedule.hpp"
#include "calls/description.hpp"
#include "host/shared_buffers.hpp"

namespace rw::host {

using calls::Blocks;
using calls::Extent;

/// A call on host memory, with its schedule. That may cut the buffers into other blocks than the call's.
struct Task : calls::Description {
  Task() {}  // NOLINT(modernize-use-equals-default): as in Description

  const algorithms::Schedule* schedule = nullptr;
  bool has_fast_path = false;  ///< See one_shot_fast_path.hpp.

  /// Set if both buffers are rw_alloc memory: the schedule to run instead if every other rank's are too.
  const algorithms::Schedule* direct = nullptr;
  SharedPlace shared_in = {};
  SharedPlace shared_out = {};
};

}  // namespace rw::host
