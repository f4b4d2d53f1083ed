#pragma once

#include <string>

#include "base/status.hpp"
#include "diagnose/diagnosis.hpp"

namespace rw {

/// Before the ranks meet: writes the info report of this node alone, as nodes/<name>-<host>.md beside `stem`.
Status write_node_report(const Diagnosis& diagnosis, const std::string& stem);

}  // namespace rw
