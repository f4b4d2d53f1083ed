// A test's measurements, sorted, judged and named for tables and charts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "rankwire/model/diagnosis.hpp"
#include "rankwire/model/units.hpp"
#include "util/text.hpp"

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

/// Names a group's members in few words.
class GroupNames {
 public:
  GroupNames(const Diagnosis& diagnosis, const TestRun& run);

  /// In SLURM's form, or both ends of a send.
  std::string hosts(const std::vector<int>& ranks) const;
  std::string nodes(const std::vector<int>& ranks) const;
  std::string ranks(const std::vector<int>& ranks) const;

 private:
  int node(int rank) const;

  const std::vector<Node>& nodes_;
  std::map<int, int> node_of_;
  bool is_one_way_;
};

/// How a link or a group fared, from best to worst.
enum class Health : std::uint8_t { kSound, kSlow, kWrong, kDead };

Health health_of(const Measurement& measurement);
Health health_of(const RailRate& rail);

/// "ok", "slow", "wrong data" or "dead".
const char* name_of(Health health);

/// "node1 mlx5_0 → node2 mlx5_0: 11.2 GB/s, slow".
std::string describe(const RailRate& rail);

/// The link scan's rails, or without any, one for each sender and receiver of inter-p2p at its largest size. Then
/// those that the plan excluded.
struct MeasuredLinks {
  std::string source;  ///< The test's token. Empty if neither ran.
  std::vector<RailRate> rails;
};

MeasuredLinks measured_links(const Diagnosis& diagnosis);

/// "64MB", "1024x1024x1024" for GEMM, or "8B" for latency.
std::string show_size(const Measurement& measurement);

}  // namespace rw::tool::preflight::figures
