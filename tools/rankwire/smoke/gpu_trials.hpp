// The work that screening gives to GPUs. Each function is the whole life of a child process.
#pragma once

#include "rankwire/smoke/children.hpp"
#include "rankwire/smoke/verdicts/config.hpp"
#include "rankwire/smoke/verdicts/evidence.hpp"

namespace rw::tool::smoke {

/// Checks memory and a matrix product on the runtime's device `ordinal`, and calls `read_health` while it is busy.
verdicts::GpuTrial try_gpu(int ordinal, const verdicts::SmokeConfig& config,
                           const std::function<topology::gpus::GpuHealth()>& read_health, const BeginStep& begin);

/// One rank of a checked all-reduce among the node's GPUs, which meet at `master`.
verdicts::AllReduceResult try_all_reduce(int rank, int size, const std::string& master, const std::string& job_id,
                                         const verdicts::SmokeConfig& config, const BeginStep& begin);

}  // namespace rw::tool::smoke
