#pragma once

#include <optional>

#include "gpu/backends/mesh_rank.hpp"
#include "hardware/trial.hpp"

namespace rw::gpu {

/// How one GPU plays several ranks.
enum class Launch {
  kStreams,     ///< The library's own kernels, a stream for each rank. CUDA does not promise that they overlap.
  kCooperative  ///< The same bodies in one cooperative launch, where it does.
};

inline constexpr std::chrono::seconds kPlayedTimeout{5};

/// A whole communicator on one GPU. While any rank waits, nothing here allocates, frees or loads, which could block.
class PlayedRanks {
 public:
  struct Options {
    int ranks;
    std::size_t capacity_bytes;
    kernels::Geometry geometry =
        {};  ///< Its channels are cut down until all blocks of all ranks fit on the GPU at once.
    Duration timeout = kPlayedTimeout;
    bool is_staged = false;  ///< The mailboxes are in pinned host memory, as on a PCIe host.
  };

  struct Player {
    backends::MeshRank rank;
    vendor::cuda::CudaStream stream;
    TrialBuffers buffers;
    std::optional<kernels::DeviceCall> request;  ///< Set by stage().
  };

  static Result<PlayedRanks> create(const Gpu& gpu, const Options& options);

  Player& operator[](int rank) { return players_[rank]; }

  /// Readies every rank for `trial`.
  Status stage(const Trial& trial, kernels::DeviceAlgorithm algorithm, Placement placement = Placement::kAligned);

  /// Launches one rank's request on its stream.
  Status launch(int rank) const;

  /// Launches every rank's request at once, on the GPU's own stream.
  Status launch_cooperatively() const;

  /// Waits for all kernels to end, well or badly.
  Status drain() const;

  /// Drains, then checks every rank's failure record and output.
  Status verify(const Trial& trial) const;

  Status run(const Trial& trial, kernels::DeviceAlgorithm algorithm, Placement placement, Launch how);

 private:
  explicit PlayedRanks(const Gpu& gpu) : gpu_(&gpu) {}

  const Gpu* gpu_;
  std::vector<Player> players_;
  vendor::cuda::DeviceMemory calls_;  ///< Every rank's AllReduceArgs, for the cooperative launch.
  std::uint32_t blocks_ = 0;
};

}  // namespace rw::gpu
