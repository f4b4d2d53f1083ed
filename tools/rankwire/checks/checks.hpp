// The rules of the info report. They read facts and touch nothing.
#pragma once

#include <vector>

#include "rankwire/checks/health_checks.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::checks {

struct Inspection {
  std::vector<Check> checks;
  std::vector<Finding> findings;

  /// Hosts of which a rule says the very same share one finding.
  void record(const std::string& host, Section section, const CheckResults& check_results);
  void add(Finding finding);
};

/// Applies the rules of the given sections to each node, and compares the nodes with each other.
Inspection inspect(const std::vector<Node>& nodes, const std::vector<Section>& sections, const BusyRules& busy = {});

}  // namespace rw::tool::checks
