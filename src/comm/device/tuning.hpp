// The limits that `rankwire tune` stores, and that start-up reads.
#pragma once

#include "plan/gpu_limits.hpp"

namespace rw::comm::device {

/// All that a tuning depends on.
struct TuningKey {
  std::string wiring;
  std::string gpu;
  std::string driver;
  std::string nccl;
};

/// Under $XDG_CONFIG_HOME/rankwire. RW_ERROR_UNAVAILABLE if there is no such place.
Result<std::string> tuning_path(const TuningKey& key, const Environment& environment);

/// The contents of that file.
std::string tuning_text(const TuningKey& key, const plan::GpuLimits& limits);

/// Replaces `limits` with the stored ones, if there are any. A failure is a warning, and leaves `limits` as they were.
Status read_tuning(const TuningKey& key, const Environment& environment, plan::GpuLimits& limits);

}  // namespace rw::comm::device
