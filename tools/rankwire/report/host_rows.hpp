// Keeps a table short when a cluster is large: hosts that have the same row share it, and the odd one stands out.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rankwire/report/document.hpp"

namespace rw::tool::report {

/// Sorted, and compressed as SLURM does: "gpu[01-04,09],login".
std::string show_hosts(const std::vector<std::string>& hosts);

class HostRows {
 public:
  void add(const std::string& host, Table::Row row);

  /// The hosts come first, in a column with the title `hosts`. Rows are in the order in which they were first added.
  Table table(const char* hosts, Table::Row columns) const;

 private:
  std::map<Table::Row, std::size_t> places_;
  std::vector<std::vector<std::string>> hosts_;
};

}  // namespace rw::tool::report
