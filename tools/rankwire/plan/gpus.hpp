// What `rankwire plan` says of a job's GPUs.
#pragma once

#include "plan/gpu_limits.hpp"
#include "rankwire/devices/team.hpp"

namespace rw::tool::plan_command {

struct GpuSummary {
  std::string reason = {};                     ///< Empty if the job has no GPUs.
  std::optional<plan::GpuLimits> limits = {};  ///< Empty also if they did not start.
  std::string tuning_warning = {};
};

/// Collective. Starts the GPUs as a job would, if every rank has one.
Result<GpuSummary> start_gpus(const devices::Team& job, const Settings& settings);

/// What a job would get by default if NCCL works. `gpus_of_host` are the GPUs that each host record's ranks take in
/// turn.
GpuSummary predict_gpus(const plan::Plan& plan, const std::vector<std::vector<int>>& gpus_of_host);

}  // namespace rw::tool::plan_command
