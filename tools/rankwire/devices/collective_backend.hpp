// Who moves a team's data while it is measured: the library, or plain NCCL or RCCL.
#pragma once

#include <memory>

#include "rankwire/devices/team.hpp"
#include "rankwire/model/perf_tests.hpp"

namespace rw::tool::devices {

class Accelerator;

struct CollectiveArguments {
  TimedCollective collective;
  const std::byte* in;
  std::byte* out;
  std::size_t count;  ///< The elements in one block.
  rw_dtype type;
  rw_op op;
  int root;
};

/// Calls on device memory may only be enqueued; finish() waits for them. Every wait has a deadline.
class CollectiveBackend {
 public:
  virtual ~CollectiveBackend() = default;

  /// kSendRecv sends to the next rank and receives from the one before.
  virtual Status start(const CollectiveArguments& call) = 0;

  /// Only the two ends take part. `peer` is a rank of the team.
  virtual Status send(const std::byte* in, std::size_t bytes, int peer) = 0;
  virtual Status receive(std::byte* out, std::size_t bytes, int peer) = 0;

  virtual Status finish() = 0;

  /// Whether reductions have the library's bits.
  virtual bool is_exact() const { return true; }
};

/// For the memory of `gpu`, or for host memory if that is null. The first call for a team is collective. Both must
/// outlive the backend.
Result<std::unique_ptr<CollectiveBackend>> make_backend(const Team& team, const Accelerator* gpu);

/// The library's calls on `stream`, which is that of `gpu`. Both are null for host memory.
std::unique_ptr<CollectiveBackend> make_library_backend(const Team& team, const Accelerator* gpu, void* stream);

/// Copies device memory to the host and back around each of the library's calls.
std::unique_ptr<CollectiveBackend> make_staged_backend(const Team& team, const Accelerator& gpu);

}  // namespace rw::tool::devices
