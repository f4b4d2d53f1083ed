#pragma once

#include <string>

#include "rankwire/model/diagnosis.hpp"
#include "util/status.hpp"

namespace rw::tool::preflight::reports {

/// nodes/<name>-<host>.md, beside `stem`.
std::string node_report_file(const std::string& stem, const std::string& host);

/// Before the ranks meet: writes the info report of this node alone. A file that it may not replace makes it take
/// another name.
Status write_node_report(const Diagnosis& diagnosis, const std::string& stem, bool may_replace);

}  // namespace rw::tool::preflight::reports
