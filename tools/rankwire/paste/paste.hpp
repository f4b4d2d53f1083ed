// A machine from files: the output of other tools as people paste it, and our own snapshots.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "rankwire/snapshot/snapshot.hpp"

namespace rw::tool::paste {

inline constexpr std::size_t kMaxInputBytes = std::size_t{64} << 20;

struct InputFile {
  std::string name;
  std::string bytes;
};

/// "-" is standard input. Fails above kMaxInputBytes, without reading further.
Result<InputFile> load_input(const std::string& path);

/// Tells each format by itself, and merges all that it finds. Fails if a file holds no topology, or at a contradiction.
Result<snapshot::Snapshot> read_pastes(std::span<const InputFile> files);

/// The same, from their paths.
Result<snapshot::Snapshot> load_pastes(std::span<const std::string> paths);

}  // namespace rw::tool::paste
