// Who and where a job's ranks are.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "util/status.hpp"

namespace rw::monitor {

struct Roster {
  struct Rank {
    int host = 0;
    int pid = 0;
    std::uint64_t process = 0;  ///< Its process_id().

    void fields(auto& archive) { archive(host, pid, process); }
  };

  std::uint64_t id = 0;
  std::vector<std::string> hosts = {};
  std::vector<Rank> ranks = {};

  int size() const { return static_cast<int>(ranks.size()); }
  bool has(int rank) const { return rank >= 0 && rank < size(); }
  const std::string& host_of(int rank) const { return hosts[ranks[rank].host]; }

  /// "process 4711 on node7".
  std::string place_of(int rank) const { return fmt::format("process {} on {}", ranks[rank].pid, host_of(rank)); }

  void fields(auto& archive) { archive(id, hosts, ranks); }
};

}  // namespace rw::monitor
