#pragma once

#include "algorithms/schedule_cache.hpp"
#include "comm/connections/job_context.hpp"

namespace rw::comm::init {

algorithms::Layout layout_of(const plan::Plan& plan, const connections::Members& members);

/// What the job's plan and settings tell the algorithms about a communicator of these ranks.
algorithms::Fabric fabric_of(const connections::JobContext& job, const connections::Members& members);

}  // namespace rw::comm::init
