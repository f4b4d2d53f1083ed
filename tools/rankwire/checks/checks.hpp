// The rules of the info report. They read facts and touch nothing.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "rankwire/checks/health_checks.hpp"
#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::checks {

/// How strictly a command judges. preflight and smoke apply the same rules, each with its own policy.
struct Policy {
  std::set<Requirement> required = {};
  BusyRules busy = {};
  /// A node with less than these fails, and zero skips the check. Without them, a small amount draws advice.
  std::optional<double> least_locked_gib = {};
  std::optional<double> least_shm_gib = {};
  bool judges_idle_links = true;  ///< Not where the GPUs' PCIe links were also read under load.

  bool fails(Code code) const { return required.contains(spec_of(code).breaks); }
  Level level_of(Code code) const { return fails(code) ? Level::kFail : spec_of(code).level; }
};

struct Inspection {
  Policy policy = {};
  std::vector<Check> checks = {};
  std::vector<Finding> findings = {};

  /// Hosts of which a rule says the very same share one finding.
  void record(const std::string& host, Section section, const CheckResults& check_results);
  void add(Finding finding);
};

/// Applies the rules of the given sections to each node, and compares the nodes with each other.
Inspection inspect(const std::vector<Node>& nodes, const std::vector<Section>& sections, const Policy& policy = {});

/// The rules of the host's section.
CheckResults check_host(const Node& node, const Policy& policy);

}  // namespace rw::tool::checks
