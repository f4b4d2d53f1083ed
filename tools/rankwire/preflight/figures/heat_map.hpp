#pragma once

#include "rankwire/preflight/figures/health.hpp"

namespace rw::tool::preflight::figures {

/// A row for each sender and a column for each receiver. A cell shows the worst rail between the two: among those that
/// were measured, and those that the plan excluded.
report::Drawing draw_heat_map(const Diagnosis& diagnosis, const std::vector<RailRate>& rails);

}  // namespace rw::tool::preflight::figures
