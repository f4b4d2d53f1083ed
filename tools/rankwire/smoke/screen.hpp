#pragma once

#include <functional>

#include "rankwire/smoke/children.hpp"
#include "rankwire/smoke/node_verdict.hpp"

namespace rw::tool::smoke {

/// Examines and judges this node, under the name `host`. It calls no driver itself, so it always returns, and it calls
/// `on_tick` about once a second until then. The calling process must have no other thread.
NodeResult screen_node(const std::string& host, const SmokeConfig& config, const std::function<void()>& on_tick,
                       const topology::system::SystemRoot& root = topology::system::SystemRoot());

// Each of these two is the whole life of a child process.

/// Checks memory and a matrix product on the runtime's device `ordinal`, and calls `read_health` while it is busy.
GpuTrial try_gpu(int ordinal, const SmokeConfig& config, const std::function<GpuHealth()>& read_health,
                 const BeginStep& begin);

/// One rank of a checked all-reduce among the node's GPUs, whose bootstrap is at `master`.
AllReduceResult try_all_reduce(int rank, int size, const std::string& master, const std::string& job_id,
                               const SmokeConfig& config, const BeginStep& begin);

}  // namespace rw::tool::smoke
