#pragma once

#include <bitset>
#include <map>
#include <set>

#include "rankwire/snapshot/reading.hpp"
#include "rankwire/snapshot/snapshot.hpp"

namespace rw::tool::paste {

/// Makes one machine of many readings. GPUs are matched by number, and NICs by name or bus id.
class Merger {
 public:
  /// Fails if it contradicts those before it.
  Status add(const snapshot::Reading& reading);

  std::size_t readings() const { return readings_; }

  /// Sets the machine, its GID tables and its origin.
  void finish(snapshot::Snapshot& facts) &&;

 private:
  Status add_host(const snapshot::Reading& reading);
  Status count_gpus(const snapshot::Reading& reading);
  Status add_gpus(const snapshot::Reading& reading, std::vector<int>& devices);
  Status add_nics(const snapshot::Reading& reading, std::vector<int>& devices);
  Status add_gids(const snapshot::Reading& reading);
  Status add_paths(const snapshot::Reading& reading, const std::vector<int>& devices);
  void close_gaps_in_numbering();

  /// Until the end, its paths number GPUs and NICs in turns, so that more of either can come.
  topology::Machine whole_;
  std::bitset<snapshot::kMaxGpus> is_listed_;
  bool count_is_final_ = false;
  std::optional<bool> numbers_are_guessed_;
  std::map<std::string, topology::net::GidTable> gid_tables_;
  std::set<std::pair<int, int>> paths_from_driver_;
  std::map<std::pair<int, int>, std::optional<bool>> peer_reads_;
  snapshot::Origin origin_;
  std::size_t readings_ = 0;
  std::size_t pairs_ = 0;
};

}  // namespace rw::tool::paste
