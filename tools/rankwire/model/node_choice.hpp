// Which nodes a job should leave out.
#pragma once

#include <set>
#include <string>

#include "rankwire/model/diagnosis.hpp"

namespace rw::tool {

/// Whether leaving out either of its two hosts avoids it. Wrong data is no such fault: either host may have made it.
bool is_link_fault(const Finding& finding);

/// The hosts that a failure holds against. One that slows the whole cluster holds against all.
std::vector<std::string> hosts_at_fault(const Diagnosis& diagnosis, const Finding& finding);

/// Whether the run passes the nodes that it does not leave out. A failure that names no host may be any host's.
bool clears_nodes(const Diagnosis& diagnosis);

/// As few hosts as avoid every failure. A run that clears no node leaves out all that are named.
std::set<std::string> hosts_to_leave_out(const Diagnosis& diagnosis);

}  // namespace rw::tool
