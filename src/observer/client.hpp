// The asking end of observer/endpoint.hpp.
#pragma once

#include "observer/survey.hpp"

namespace rw::observer {

/// Each of this user's jobs that has a rank in this network namespace, within two seconds.
std::vector<Result<Survey>> survey_jobs();

}  // namespace rw::observer
