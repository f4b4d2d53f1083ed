// One machine's facts in a file, for `topo` to show and `plan` to replay. docs/topo.md describes the format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "topology/machine.hpp"
#include "topology/net/network.hpp"
#include "topology/net/rdma_details.hpp"
#include "topology/visible_gpus.hpp"
#include "util/status.hpp"

namespace rw::tool::snapshot {

/// A machine has a path for each pair of devices, so these keep the work in step with the size of the input.
inline constexpr int kMaxGpus = 256;
inline constexpr int kMaxNics = 512;

/// A place in an input.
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
  std::vector<topology::net::GidTable> gid_tables = {};
  Origin origin = {};
  bool is_redacted = false;
  std::string redaction_batch = {};  ///< Set if the key was random. Addresses compare only within one batch.

  void fields(auto& field) {
    machine.fields(field);
    machine.network.fields(field);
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

struct Difference {
  std::string subject;  ///< Such as "GPU 3", "interface eth0" or "GPU 0 to GPU 1".
  std::string fact;     ///< The snapshot's key, or "listed" if only one side has the subject.
  std::string first;    ///< Empty if it is unknown.
  std::string second;

  void fields(auto& field) { field("subject", subject)("fact", fact)("first", first)("second", second); }
};

/// GPUs are matched by number, and all else by name, so the order of a list makes no difference.
std::vector<Difference> compare(Snapshot first, Snapshot second);

/// Takes out what identifies the machines. Addresses get stand-ins that keep what the planner needs: which are equal,
/// and which share a subnet. That holds between calls with the same `key` too, so whoever has the key can test a guess
/// at an address. For an empty one, a key is drawn at random and forgotten.
Result<std::vector<Snapshot>> redact_together(std::vector<Snapshot> hosts, std::string_view key);

Result<Snapshot> redact(Snapshot snapshot, std::string_view key);

}  // namespace rw::tool::snapshot
