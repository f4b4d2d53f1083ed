// One machine's facts in a file, for `topo` to show and `plan` to replay. docs/topo.md describes the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.hpp"
#include "topology/net/gid_table.hpp"
#include "topology/net/network.hpp"
#include "topology/origin.hpp"
#include "topology/visible_gpus.hpp"
#include "util/status.hpp"

namespace rw::tool::snapshot {

/// It rises only when a key changes its meaning. Readers skip keys that they do not know.
inline constexpr int kSnapshotVersion = 1;
inline constexpr const char* kSnapshotFormat = "rankwire-snapshot";

struct Snapshot {
  topology::Machine machine;
  topology::VisibleGpus visible = {};
  topology::net::NetworkFacts network = {};  ///< All that the planner needs. A paste has none.
  std::vector<topology::net::GidTable> gid_tables = {};
  topology::Origin origin = {};
  bool is_redacted = false;
  std::string redaction_batch = {};  ///< Set if the key was random. Addresses compare only within one batch.
};

std::string write_snapshot(Snapshot snapshot);

/// The part of the text that is a snapshot, up to the end if it was cut. Empty if there is none.
std::string_view find_snapshot(std::string_view text);

/// There may be other text around it. `file` is for errors.
Result<Snapshot> read_snapshot(const std::string& file, std::string_view text);

}  // namespace rw::tool::snapshot
