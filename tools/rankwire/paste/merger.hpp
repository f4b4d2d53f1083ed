#pragma once

#include <bitset>
#include <map>
#include <set>

#include "rankwire/snapshot/snapshot.hpp"
#include "util/text.hpp"

namespace rw::tool::paste {

using snapshot::bad_input;
using snapshot::check_size;
using snapshot::kMaxGpus;
using snapshot::kMaxNics;
using snapshot::Source;
using topology::DevicePath;
using topology::Machine;
using topology::MachineGpu;
using topology::MachineNic;
using topology::net::GidTable;

inline constexpr const char* kPathMatrixFormat = "nvidia-smi-topo-m";
inline constexpr const char* kNcclFormat = "nccl-topo-xml";
inline constexpr const char* kRocmFormat = "rocm-smi-showtopo";

inline constexpr std::size_t kMaxHosts = 4096;

/// Twice what the largest input could spell out. Only lists of devices that say nothing of their pairs come near it.
inline constexpr std::size_t kMaxPairs = std::size_t{1} << 24;

/// What one table or document says of a machine.
struct Reading {
  Source source;
  Machine machine = {};
  std::vector<GidTable> gid_tables = {};
  std::vector<std::string> gaps = {};  ///< These three are as in snapshot::Origin.
  std::vector<std::string> notes = {};
  std::vector<int> gpu_numbers = {};
  bool lists_only_a_job = false;          ///< So it does not contradict a reading with more GPUs.
  bool guesses_numbers = false;           ///< GPUs that are missing from it would have shifted the others' numbers.
  bool tells_peer_reads = false;          ///< Its peer access is that of `-p2p r`.
  std::vector<Reading> other_hosts = {};  ///< NCCL dumps all hosts of an NVLink domain as one document.
};

/// Fills in what was unknown. False if both are known, and differ.
template <class T>
bool agree(std::optional<T>& known, const std::optional<T>& told) {
  if (!known) known = told;
  return !told || known == told;
}

inline bool agree(std::string& known, const std::string& told) {
  if (known.empty()) known = told;
  return told.empty() || known == told;
}

/// The 3 of "GPU3", given "GPU".
inline std::optional<int> number_after(std::string_view word, std::string_view prefix) {
  return word.starts_with(prefix) ? parse_number<int>(word.substr(prefix.size())) : std::nullopt;
}

/// Makes one machine of many readings. GPUs are matched by number, and NICs by name or bus id.
class Merger {
 public:
  /// `pairs` counts the work of all mergers of one input, so that it can be limited.
  explicit Merger(std::size_t& pairs) : pairs_(pairs) {}

  /// Fails if it contradicts those before it.
  Status add(const Reading& reading);

  std::size_t readings() const { return readings_; }

  /// Appends the machine, and then any other hosts that its readings had. `facts` has what only a snapshot can tell.
  Status finish(snapshot::Snapshot facts, std::vector<snapshot::Snapshot>& hosts) &&;

 private:
  Status count_pairs(const Source& source, const Machine& machine);
  Status add_host(const Reading& reading);
  Status count_gpus(const Reading& reading);
  Status add_gpus(const Reading& reading, std::vector<int>& devices);
  Status add_nics(const Reading& reading, std::vector<int>& devices);
  Status add_gids(const Reading& reading);
  Status add_paths(const Reading& reading, const std::vector<int>& devices);
  void close_gaps_in_numbering();

  /// Until the end, its paths number GPUs and NICs in turns, so that more of either can come.
  Machine whole_;
  std::bitset<kMaxGpus> is_listed_;
  bool count_is_final_ = false;
  std::optional<bool> numbers_are_guessed_;
  std::map<std::string, GidTable> gid_tables_;
  std::set<std::pair<int, int>> paths_from_driver_;
  std::map<std::pair<int, int>, std::optional<bool>> peer_reads_;
  snapshot::Origin origin_;
  Source source_;  ///< Of the last reading.
  std::size_t readings_ = 0;
  std::size_t& pairs_;
  std::map<std::string, Reading> other_hosts_;
};

}  // namespace rw::tool::paste
