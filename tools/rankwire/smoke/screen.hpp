#pragma once

#include <functional>

#include "rankwire/smoke/verdicts/config.hpp"
#include "rankwire/smoke/verdicts/result.hpp"

namespace rw::tool::smoke {

/// Examines and judges this node, under the name `host`. It calls no driver itself, so it always returns, and it calls
/// `on_tick` about once a second until then. The calling process must have no other thread.
verdicts::NodeResult screen_node(const std::string& host, const verdicts::SmokeConfig& config,
                                 const std::function<void()>& on_tick,
                                 const topology::system::SystemRoot& root = topology::system::SystemRoot());

}  // namespace rw::tool::smoke
