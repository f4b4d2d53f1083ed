// What an error of the job means for its nodes. Pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "util/status.hpp"

namespace rw::tool::preflight::analysis {

/// The hosts of those ranks whose host is known, sorted.
std::vector<std::string> hosts_of(const Diagnosis& diagnosis, const std::vector<int>& ranks);

/// `lost` are the ranks that the `survivors` went on without, once that is known. They outweigh whom the error blames.
Finding describe_failure(const Diagnosis& diagnosis, const Error& error, const std::vector<int>& lost = {},
                         const std::vector<int>& survivors = {});

/// The ranks, among `present`, that share a host with one that died, stalled or gave up. A broken link takes out none.
std::vector<int> ranks_to_leave_out(const Diagnosis& diagnosis, const std::vector<int>& present, const Error& error);

/// Whether the error is one that other nodes can go on after.
bool is_survivable(const Error& error);

/// The rank that writes the report: the lowest of `present` that is furthest from the blame. Empty if every rank must
/// write, because they never met rank 0 and so cannot know who else is there.
std::optional<int> reporting_rank(const Diagnosis& diagnosis, const std::vector<int>& present, const Error& error);

}  // namespace rw::tool::preflight::analysis
