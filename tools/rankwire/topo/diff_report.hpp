// What `rankwire topo --diff` prints.
#pragma once

#include <string>
#include <vector>

#include "rankwire/report/document.hpp"
#include "rankwire/snapshot/compare.hpp"

namespace rw::tool::topo {

report::Document diff_report(const std::string& first, const std::string& second,
                             const std::vector<snapshot::Difference>& differences);
std::string diff_json_report(const std::vector<snapshot::Difference>& differences);

}  // namespace rw::tool::topo
