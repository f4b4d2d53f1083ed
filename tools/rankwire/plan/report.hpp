// What `rankwire plan` prints.
#pragma once

#include "rankwire/checks/cable_review.hpp"
#include "rankwire/report/document.hpp"

namespace rw {

/// A rail of a cable, or one port on a switch.
struct MapEntry {
  const Subnet* subnet;
  std::vector<std::pair<int, const Port*>> ends;  ///< With their host records.
  std::string use;                                ///< "data", "control", "unused" or "dead".
};

/// It points into the plan.
std::vector<MapEntry> cable_map(const Plan& plan);

Document plan_report(const Plan& plan, const std::vector<Finding>& findings);
std::string plan_json_report(const Plan& plan, const std::vector<Finding>& findings);

}  // namespace rw
