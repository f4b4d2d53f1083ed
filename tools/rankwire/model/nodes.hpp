// Who is in the job: each rank's view of its host, and the hosts that those views add up to.
#pragma once

#include <string>
#include <vector>

#include "rankwire/model/lists.hpp"
#include "topology/host.hpp"
#include "util/settings.hpp"

namespace rw::tool {

struct Variable {
  std::string name;
  std::string value;

  void fields(auto& archive) { archive(name, value); }
};

/// Read inside the rank, because a launcher changes limits, affinity and environment.
struct RankView {
  int rank = 0;
  topology::HostFacts host;
  std::vector<Variable> variables = {};  ///< Those that steer Rankwire, NCCL, Gloo or MPI, and are set.

  void fields(auto& archive) { archive(rank, host, variables); }
};

std::vector<Variable> read_variables(const Environment& environment);

struct Node {
  topology::HostFacts host;  ///< As its lowest rank sees it, but with the allowed CPUs of all its ranks.
  std::vector<Variable> variables = {};
  std::vector<int> ranks = {};

  /// Empty if it is not set.
  std::string variable(std::string_view name) const;

  /// A sandbox or WSL may offer GPUs through NVML that its PCI bus does not show.
  bool has_gpus() const;

  /// The active RDMA ports that NCCL_IB_HCA allows.
  std::vector<topology::net::RdmaPort> ports_for_nccl() const;

  /// Empty if the route to MASTER_ADDR is unknown.
  std::string interface_to_master() const;
};

/// Nodes are told apart by host name, and ordered by their lowest rank.
std::vector<Node> group_by_host(const std::vector<RankView>& ranks);

/// The index of the node that holds `rank`, or -1.
int node_of(const std::vector<Node>& nodes, int rank);

/// The CPUs' worth of time that the affinity mask and the quota leave. Zero if the mask is unknown.
double usable_cpus(const topology::system::Limits& limits);

/// How many threads a rank can run without taking CPU time from the other ranks of its host.
int thread_share(const std::vector<RankView>& ranks, const RankView& own);

}  // namespace rw::tool
