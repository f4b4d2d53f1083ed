// One machine's facts in a file, for `topo` to show and `plan` to replay. docs/topo.md describes the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.hpp"
#include "topology/net/gid_table.hpp"
#include "topology/net/network.hpp"
#include "topology/visible_gpus.hpp"
#include "util/status.hpp"

namespace rw::tool::snapshot {

/// It rises only when a key changes its meaning. Readers skip keys that they do not know.
inline constexpr int kSnapshotVersion = 1;
inline constexpr const char* kSnapshotFormat = "rankwire-snapshot";

/// What is known about the files that a machine was read from. All is empty for the live one.
struct Origin {
  std::vector<std::string> formats = {};
  std::vector<std::string> gaps = {};   ///< What is missing because the text was cut.
  std::vector<std::string> notes = {};  ///< What a format cannot tell, or what was assumed.
  std::vector<int> gpu_numbers = {};    ///< The machine's own number for each GPU, if the files leave some out.
};

struct Snapshot {
  topology::Machine machine;
  topology::VisibleGpus visible = {};
  topology::net::NetworkFacts network = {};  ///< All that the planner needs. A paste has none.
  std::vector<topology::net::GidTable> gid_tables = {};
  Origin origin = {};
  bool is_redacted = false;
  std::string redaction_batch = {};  ///< Set if the key was random. Addresses compare only within one batch.

  void fields(auto& field) {
    machine.fields(field);
    network.fields(field);
    field("visible", visible)("gid_tables", gid_tables);
    field("gaps", origin.gaps)("notes", origin.notes)("gpu_numbers", origin.gpu_numbers);
    field("redacted", is_redacted)("redaction_batch", redaction_batch);
  }
};

std::string write_snapshot(Snapshot snapshot);

/// The part of the text that is a snapshot, up to the end if it was cut. Empty if there is none.
std::string_view find_snapshot(std::string_view text);

/// There may be other text around it. `file` is for errors.
Result<Snapshot> read_snapshot(const std::string& file, std::string_view text);

}  // namespace rw::tool::snapshot
