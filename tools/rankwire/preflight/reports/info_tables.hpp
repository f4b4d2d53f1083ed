// The info report's tables of what each host has. Primus's titles and columns are kept where it has any.
#pragma once

#include <span>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/preflight/reports/reports.hpp"

namespace rw::tool::preflight::reports {

struct InfoHost {
  const Diagnosis& diagnosis;
  const Node& node;
  const topology::Machine& machine;
  topology::VisibleGpus visible;
  std::vector<const Check*> checks;
  bool is_brief;  ///< Leave out what names one device or address, so that hosts which are alike have equal rows.
};

struct InfoTable {
  Section section;
  const char* title;
  std::string_view columns;  ///< After the host's, between spaces.
  std::vector<Table::Row> (*rows_of)(const InfoHost&);
  const char* if_empty = "None found.";
};

/// In the order of the report.
std::span<const InfoTable> info_tables();

}  // namespace rw::tool::preflight::reports
