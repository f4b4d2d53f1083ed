// SLURM's compressed lists.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rw::bootstrap {

/// The first host of a list such as "rack[07-09,12]_blade[1-4],login". Nothing if the list is malformed.
std::optional<std::string> first_slurm_host(std::string_view list);

/// All hosts of such a list, in order. Nothing if it is malformed, or names more than a million.
std::optional<std::vector<std::string>> slurm_hosts(std::string_view list);

/// One node's entry in a list such as "2(x3),1", which stands for 2, 2, 2, 1. Nothing if there is no such entry.
std::optional<int> slurm_tasks_on_node(std::string_view list, int node);

}  // namespace rw::bootstrap
