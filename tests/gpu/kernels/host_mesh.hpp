#pragma once

#include <memory>
#include <vector>

#include "gpu/kernels/host_ops.hpp"
#include "gpu/kernels/protocol.hpp"

namespace rw::gpu {

/// The calls that one rank makes, in order, as on a stream.
using Program = std::vector<AllReduce>;

/// A communicator whose GPUs are host threads, running the kernels' own bodies.
class HostMesh {
 public:
  struct Options {
    int ranks;
    Geometry geometry = {3, 5, 2};  ///< Slots so small that short messages go round them.
    Duration timeout = std::chrono::seconds(30);
    Defect defect = Defect::kNone;
  };

  explicit HostMesh(const Options& options);

  /// Runs each rank's program to its end. Nothing but the protocol holds the ranks together. As with a graph's replay,
  /// no host code checks for failure between calls.
  void run(const std::vector<Program>& programs);

  /// The same for the other kernels. Sends and receives that follow each other are one launch.
  void run(const std::vector<std::vector<DeviceCall>>& programs);

  void abort(int rank) { request_stop(*ranks_[rank].record); }
  FailureRecord& record(int rank) { return *ranks_[rank].record; }
  Status check(int rank) { return read_failure(*ranks_[rank].record, ranks_[rank].options); }
  std::span<ChannelState> channels(int rank) {
    return {ranks_[rank].channels.data(), ranks_[rank].options.geometry.channels};
  }

 private:
  struct Rank {
    RankOptions options;
    std::vector<Vector> arena;
    std::vector<ChannelState> channels;
    std::unique_ptr<FailureRecord> record;
    DeviceComm device_comm;
  };

  void run_rank(const Rank& rank, const Program& program) const;
  void run_rank(const Rank& rank, const std::vector<DeviceCall>& program) const;

  Defect defect_;
  std::vector<Rank> ranks_;
};

/// One launch of the fold's body. It returns when that has ended.
void fold_on_threads(const FoldCall& call, std::uint32_t blocks);

}  // namespace rw::gpu
