#pragma once

#include <memory>
#include <vector>

#include "gpu/kernels/host_ops.hpp"
#include "gpu/kernels/protocol.hpp"

namespace rw::gpu {

/// The calls that one rank makes, in order, as on a stream.
using Program = std::vector<kernels::DeviceCall>;

/// Which pairs of ranks have their mailboxes in host memory: none, all, or all but those of neighbours.
enum class Wiring { kNvlink, kPcie, kBridged };

/// A communicator whose GPUs are host threads, running the kernels' own bodies.
class HostMesh {
 public:
  struct Options {
    int ranks = 1;
    Wiring wiring = Wiring::kNvlink;
    kernels::Geometry geometry = {3, 5, 2, 2};  ///< Slots so small that short messages go round them.
    Duration timeout = std::chrono::seconds(30);
    Defect defect = Defect::kNone;
  };

  explicit HostMesh(const Options& options);

  /// Runs each rank's program to its end. Nothing but the protocol holds the ranks together. As with a graph's replay,
  /// no host code checks for failure between calls. Sends and receives that follow each other are one launch.
  void run(const std::vector<Program>& programs);

  void abort(int rank) { kernels::request_stop(*ranks_[rank].record); }
  kernels::ProgressRecord& record(int rank) { return *ranks_[rank].record; }
  Status check(int rank) { return kernels::read_failure(*ranks_[rank].record, ranks_[rank].options); }
  std::span<kernels::ChannelState> channels(int rank) {
    return {ranks_[rank].channels.data(), ranks_[rank].options.geometry.channels};
  }

 private:
  struct Rank {
    kernels::RankOptions options;
    std::vector<kernels::Vector> arena;
    std::vector<kernels::Vector> outboxes;
    std::vector<kernels::ChannelState> channels;
    std::unique_ptr<kernels::ProgressRecord> record;
    kernels::DeviceComm device_comm;
  };

  void run_rank(const Rank& rank, const Program& program) const;

  Defect defect_;
  std::vector<Rank> ranks_;
};

/// One launch of the fold's body. It returns when that has ended.
void fold_on_threads(const kernels::FoldCall& call, std::uint32_t blocks);

}  // namespace rw::gpu
