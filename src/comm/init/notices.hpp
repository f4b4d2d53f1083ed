// What a job says about its own start: to the observer, and in the log.
#pragma once

#include "comm/init/startup.hpp"

namespace rw::comm::init {

/// Puts a job that is a part of no other before the observer.
std::shared_ptr<observer::Job> observe_job(const CommSetup& comm_setup);

/// The plan's detours, and where it falls back to TCP.
std::vector<observer::Notice> notices_of(const plan::Plan& plan);

void log_plan(const connections::JobContext& job);

}  // namespace rw::comm::init
