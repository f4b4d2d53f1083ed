#pragma once

#include "rankwire/report/json_parts.hpp"
#include "rankwire/status/job_status.hpp"

namespace rw::tool::status {

std::string status_text(const std::vector<JobStatus>& jobs);
report::Json status_json(const std::vector<JobStatus>& jobs);
std::string status_metrics(const std::vector<JobStatus>& jobs);

}  // namespace rw::tool::status
