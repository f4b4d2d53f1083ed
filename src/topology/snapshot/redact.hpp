#pragma once

#include <string_view>

#include "topology/snapshot/snapshot.hpp"

namespace rw {

/// Takes out what identifies a machine. Addresses get stand-ins that keep what the planner needs: which are equal, and
/// which share a subnet, even in snapshots that were redacted apart with the same `key`. That lets anyone who has the
/// key, which may be empty, test a guess at an address.
Result<Snapshot> redact(Snapshot snapshot, std::string_view key);

}  // namespace rw
