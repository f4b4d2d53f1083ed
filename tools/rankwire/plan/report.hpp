// What `rankwire plan` prints.
#pragma once

#include "rankwire/checks/cable_review.hpp"
#include "rankwire/plan/gpus.hpp"
#include "rankwire/report/document.hpp"

namespace rw::tool::plan_command {

enum class PortUse : std::uint8_t { kData, kControl, kUnused, kDead };

/// A rail of a cable, or one port on a switch.
struct MapEntry {
  const plan::Subnet* subnet;
  std::vector<std::pair<int, const plan::Port*>> ends;  ///< With their host records.
  PortUse use = PortUse::kUnused;
};

/// It points into the plan.
std::vector<MapEntry> cable_map(const plan::Plan& plan);

report::Document plan_report(const plan::Plan& plan, const std::vector<Finding>& findings, const GpuSummary& gpus = {});
std::string plan_json_report(const plan::Plan& plan, const std::vector<Finding>& findings, const GpuSummary& gpus = {});

}  // namespace rw::tool::plan_command
