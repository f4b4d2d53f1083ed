// What this rank tells the planner.
#pragma once

#include "plan/inputs.hpp"

namespace rw::comm::init {

plan::HostInfo own_host_info(const std::string& bootstrap_ip, const Settings& settings);

std::vector<int> allowed_cpus();

}  // namespace rw::comm::init
