// SLURM's compressed lists.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rw::bootstrap {

/// The hosts of a list such as "rack[07-09,12]_blade[1-4],login", in order. Nothing if it is malformed, or names more
/// than a million.
std::optional<std::vector<std::string>> slurm_hosts(std::string_view list);

/// Where a step's ranks meet: at the MASTER_ADDR that it has `inherited`, or else at its first host. A batch script
/// often exports the job's first host, which a later step may leave out; that gives way too, and keeps its suffix.
std::string slurm_master(const std::string& inherited, std::string_view step_list, std::string_view job_list);

/// One node's entry in a list such as "2(x3),1", which stands for 2, 2, 2, 1. Nothing if there is no such entry.
std::optional<int> slurm_tasks_on_node(std::string_view list, int node);

}  // namespace rw::bootstrap
