#pragma once

#include "rankwire/preflight/figures/health.hpp"

namespace rw::tool::preflight::figures {

/// The plan's dead links as rails with a fault, both ways. A dead port on a switch leads from its host to itself.
std::vector<RailRate> struck_rails(const plan::Plan& plan);

/// Direct cables as a row or a ring of hosts, and switches as bars that hosts hang on. `measured` may be empty. Gives
/// nothing if no network joins two hosts.
std::optional<report::Drawing> draw_cables(const plan::Plan& plan, const std::vector<RailRate>& measured);

}  // namespace rw::tool::preflight::figures
