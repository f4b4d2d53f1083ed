// One machine's facts in a file, for `topo` to show and `plan` to replay. docs/topo.md describes the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "util/status.hpp"
#include "topology/net/gid_table.hpp"
#include "topology/machine.hpp"
#include "topology/net/network.hpp"
#include "topology/origin.hpp"
#include "topology/visible_gpus.hpp"

namespace rw {

/// It rises only when a key changes its meaning. Readers skip keys that they do not know.
inline constexpr int kSnapshotVersion = 1;
inline constexpr const char* kSnapshotFormat = "rankwire-snapshot";

struct Snapshot {
  Machine machine;
  VisibleGpus visible = {};
  NetworkFacts network = {};  ///< All that the planner needs. A paste has none.
  std::vector<GidTable> gid_tables = {};
  Origin origin = {};
  bool is_redacted = false;
  std::string redaction_batch = {};  ///< Set if the key was random. Addresses compare only within one batch.
};

std::string write_snapshot(Snapshot snapshot);

/// The part of the text that is a snapshot, up to the end if it was cut. Empty if there is none.
std::string_view find_snapshot(std::string_view text);

/// There may be other text around it. `file` is for errors.
Result<Snapshot> read_snapshot(const std::string& file, std::string_view text);

}  // namespace rw
