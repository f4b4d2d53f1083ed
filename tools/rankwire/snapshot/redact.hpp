#pragma once

#include <string_view>
#include <vector>

#include "rankwire/snapshot/snapshot.hpp"

namespace rw::tool::snapshot {

/// Takes out what identifies the machines. Addresses get stand-ins that keep what the planner needs: which are equal,
/// and which share a subnet. That holds between calls with the same `key` too, so whoever has the key can test a guess
/// at an address. For an empty one, a key is drawn at random and forgotten.
Result<std::vector<Snapshot>> redact_together(std::vector<Snapshot> hosts, std::string_view key);

Result<Snapshot> redact(Snapshot snapshot, std::string_view key);

}  // namespace rw::tool::snapshot
