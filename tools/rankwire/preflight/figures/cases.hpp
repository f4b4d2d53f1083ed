// A test's measurements, sorted for tables and charts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"

namespace rw::tool::preflight::figures {

/// The measurements that share a label. It points into its TestRun. A group need not have every size.
struct Case {
  using BySize = std::map<std::uint64_t, const Measurement*>;

  struct Group {
    std::vector<int> ranks;  ///< In the order of the samples.
    BySize measurements = {};
  };

  std::string label;
  BySize sizes = {};  ///< One measurement of each size, for what the groups have in common.
  std::vector<Group> groups = {};

  const Measurement& any() const { return *sizes.begin()->second; }
};

/// Cases and groups keep the order in which they were first measured.
std::vector<Case> cases_of(const TestRun& run);

/// Whether a test's samples are a sender and a receiver.
inline bool is_one_way(const TestRun& run) { return run.test->token == "inter-p2p"; }

/// Names a group's members in few words.
class GroupNames {
 public:
  GroupNames(const Diagnosis& diagnosis, const TestRun& run);

  /// That of the group's first rank, or of both ends of a send.
  std::string hosts(const std::vector<int>& ranks) const;
  std::string nodes(const std::vector<int>& ranks) const;
  std::string ranks(const std::vector<int>& ranks) const;

 private:
  int node(int rank) const;

  const std::vector<Node>& nodes_;
  std::map<int, int> node_of_;
  bool is_one_way_;
};

}  // namespace rw::tool::preflight::figures
