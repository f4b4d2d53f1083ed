// From measurements and errors to findings. Pure, so every rank that holds the same data reaches the same verdict.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rankwire/checks/checks.hpp"
#include "rankwire/model/diagnosis.hpp"
#include "util/status.hpp"

namespace rw::tool::preflight::analysis {

/// Replaces the checks and findings with those that the facts, links, tests and incidents now warrant.
void judge(Diagnosis& diagnosis);

/// Sets the outcome of a test that has reached its end.
void judge_run(TestRun& run, bool strict);

/// The job was asked only for tests, and all of them were skipped.
bool nothing_ran(const Diagnosis& diagnosis);

// What an error of the job means for its nodes.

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

// What is wrong with the rails and the rates.

/// The plan's dead links as rails with a fault, both ways. A dead port on a switch leads from its host to itself.
std::vector<RailRate> excluded_rails(const plan::Plan& plan);

/// One cause may show several times, and is still one finding: an earlier one with this code and these hosts takes the
/// message.
Finding& add_or_extend(std::vector<Finding>& findings, Finding finding);

/// `dead-link` and `wrong-data`, one for each pair of hosts.
std::vector<Finding> find_broken_rails(const std::vector<RailRate>& rails);

/// Leaves one finding of this code for each pair of hosts, and one for a host that is in three pairs, or with
/// three nodes in two. Its partners are then no longer named, so that one bad port does not fail a whole cluster.
void merge_by_cause(std::vector<Finding>& findings, Code code, std::size_t nodes);

/// One `below-nominal`, if no rail of some network comes near its own speed.
std::vector<Finding> find_shared_shortfall(const std::vector<RailRate>& rails);

/// A whole network that is much slower than another of the same kind between the same hosts.
std::vector<Finding> find_uneven_rails(const std::vector<RailRate>& rails, Level level);

/// One `mtu-mismatch` for each set of hosts whose MTU differs from the usual one of a network that carries data.
std::vector<Finding> find_mtu_mismatches(const plan::Plan& plan);

/// `slow-node`, `slow-link`, `slow-group` and `slow-cluster`, at the policy's levels. What `dead_links` explain is left
/// out.
std::vector<Finding> find_slowness(std::span<const TestRun* const> runs, std::span<const Finding> dead_links,
                                   const Diagnosis& diagnosis, const checks::Policy& policy = {});

/// Whether one of these findings would make traffic among `hosts` slow.
bool explains(std::span<const Finding> causes, const std::vector<std::string>& hosts, bool has_relays);

}  // namespace rw::tool::preflight::analysis
