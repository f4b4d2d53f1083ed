// Sorts the kernel's log by severity and age. Most Xids are a program's own doing, and an old one may have been mended.
#pragma once

#include "rankwire/model/rules.hpp"
#include "topology/system/kernel_log.hpp"

namespace rw::tool::smoke::verdicts {

/// One check result for each kind of event. A grave event fails if it is recent and warns if it is older. Other events
/// count only if they are recent.
CheckResults check_kernel_log(const std::vector<topology::system::KernelMessage>& log, double recent_seconds);

}  // namespace rw::tool::smoke::verdicts
