#pragma once

#include <span>
#include <vector>

#include "vendor/cuda/device.hpp"

namespace rw::gpu::p2p {

/// Keeps the work of each *line* in the order of its calls, whichever streams they name, and knows when all work has
/// ended. Within one capture it does the same. No code of ours runs at a graph's launch, so ordering those takes
/// two kinds of event node in the graph, which cost time, as they do in NCCL.
class StreamOrder {
 public:
  static constexpr int kFirstLine[] = {0};

  StreamOrder() = default;

  /// `device` must outlive the result.
  static Result<StreamOrder> create(const vendor::cuda::CudaDevice& device, int lines = 1, bool orders_graphs = false);

  /// Call these before and after putting work on `stream`, with the lines that the work belongs to.
  Status enter(CUstream stream, std::span<const int> lines = kFirstLine);
  Status leave(CUstream stream, std::span<const int> lines = kFirstLine);

  /// Of the stream that was entered last.
  bool is_capturing() const { return capture_ != 0; }

  /// These leave out the graphs that are not ordered. Any thread may call them.
  Result<bool> is_idle() const;
  Status wait(Deadline deadline) const;

 private:
  /// The end of a line's latest work.
  struct Tail {
    vendor::cuda::CudaEvent event;
    CUstream stream = nullptr;
    std::uint64_t capture = 0;
  };

  Tail& tail(int line) { return (is_capturing() ? captured_ : direct_)[line]; }

  const vendor::cuda::CudaDevice* device_ = nullptr;
  std::vector<Tail> direct_;
  std::vector<Tail> captured_;  ///< Apart, because an event that was recorded in a capture is of no use outside it.
  std::uint64_t capture_ = 0;
  bool orders_graphs_ = false;
  bool has_ordered_graphs_ = false;  ///< A launch may then have moved a direct tail to any stream.
};

}  // namespace rw::gpu::p2p
