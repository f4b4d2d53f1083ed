#pragma once

#include "comm/connections/job_context.hpp"
#include "monitor/monitor.hpp"

namespace rw::comm::connections {

/// Watches the hops of a communicator's routes, those that this rank relays included.
std::shared_ptr<monitor::NetworkWatch> watch_routes(std::shared_ptr<const JobContext> job, Members members,
                                                    std::uint64_t comm_id);

}  // namespace rw::comm::connections
