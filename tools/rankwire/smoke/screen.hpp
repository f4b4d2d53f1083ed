#pragma once

#include <functional>

#include "rankwire/smoke/verdicts/config.hpp"
#include "rankwire/smoke/verdicts/result.hpp"

namespace rw {

/// Examines and judges this node, under the name `host`. It calls no driver itself, so it always returns, and it calls
/// `on_tick` about once a second until then. The calling process must have no other thread.
NodeResult screen_node(const std::string& host, const SmokeConfig& config, const std::function<void()>& on_tick,
                       const SystemRoot& root = SystemRoot());

}  // namespace rw
