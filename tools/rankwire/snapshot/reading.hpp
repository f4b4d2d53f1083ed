// What one table or document says of a machine.
#pragma once

#include <string>
#include <vector>

#include "topology/machine.hpp"
#include "topology/net/gid_table.hpp"
#include "util/status.hpp"

namespace rw::tool::snapshot {

/// A machine has a path for each pair of devices, so these keep the work in step with the size of the input.
inline constexpr int kMaxGpus = 256;
inline constexpr int kMaxNics = 512;

inline constexpr const char* kPathMatrixFormat = "nvidia-smi-topo-m";
inline constexpr const char* kNcclFormat = "nccl-topo-xml";
inline constexpr const char* kRocmFormat = "rocm-smi-showtopo";

struct Source {
  std::string file;
  int line = 0;
  std::string format = {};
};

/// "FILE, line 3: ..."
template <class... Arguments>
Error bad_input(const Source& where, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return invalid_argument("{}, line {}: {}", where.file, where.line,
                          fmt::format(format, std::forward<Arguments>(arguments)...));
}

inline Status check_size(const Source& source, std::size_t gpus, std::size_t nics) {
  if (gpus <= kMaxGpus && nics <= kMaxNics) return {};
  return bad_input(source, "a machine may have at most {} GPUs and {} NICs", kMaxGpus, kMaxNics);
}

struct Reading {
  Source source;
  topology::Machine machine = {};
  std::vector<topology::net::GidTable> gid_tables = {};
  std::vector<std::string> gaps = {};  ///< These three are as in Origin.
  std::vector<std::string> notes = {};
  std::vector<int> gpu_numbers = {};
  bool lists_only_a_job = false;  ///< So it does not contradict a reading with more GPUs.
  bool guesses_numbers = false;   ///< GPUs that are missing from it would have shifted the others' numbers.
  bool tells_peer_reads = false;  ///< Its peer access is that of `-p2p r`.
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

}  // namespace rw::tool::snapshot
