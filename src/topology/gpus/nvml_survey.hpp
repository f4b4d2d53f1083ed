// NVML under a deadline. A wedged driver blocks its callers for ever, and that is when a diagnosis is wanted most.
#pragma once

#include <string>

#include "topology/gpus/gpu_facts.hpp"
#include "topology/gpus/gpu_health.hpp"
#include "util/deadline.hpp"

namespace rw::topology::gpus {

struct NvmlSurvey {
  DriverState state = DriverState::kNotAsked;
  std::string problem = {};  ///< Why it is unavailable, or where it hung.
  GpuFacts facts = {};
  std::vector<GpuHealth> health = {};  ///< Of each of the GPUs in `facts`.
};

/// Loads NVML and reads everything, on a thread that is left behind if it takes longer than `driver_timeout`.
NvmlSurvey survey_nvml(Duration driver_timeout);

}  // namespace rw::topology::gpus
