#pragma once

#include "vendor/cuda/device.hpp"

namespace rw::gpu::p2p {

/// Keeps one object's work in the order of its calls, whichever streams they name, and knows when it has all ended.
/// Within one capture it does the same. It cannot order a graph's launches, at which no code of ours runs.
class StreamOrder {
 public:
  StreamOrder() = default;

  /// `device` must outlive the result.
  static Result<StreamOrder> create(const vendor::cuda::CudaDevice& device);

  /// Call these before and after putting work on `stream`.
  Status enter(CUstream stream);
  Status leave(CUstream stream);

  /// Of the stream that was entered last.
  bool is_capturing() const { return capture_ != 0; }

  /// These leave captured work out. Any thread may call them.
  Result<bool> is_idle() const;
  Status wait(Deadline deadline) const { return device_->wait(direct_.event.get(), deadline); }

 private:
  /// The end of the latest work.
  struct Tail {
    vendor::cuda::CudaEvent event;
    CUstream stream = nullptr;
    std::uint64_t capture = 0;
  };

  Tail& tail() { return is_capturing() ? captured_ : direct_; }

  const vendor::cuda::CudaDevice* device_ = nullptr;
  Tail direct_;
  Tail captured_;  ///< Apart, because an event that was recorded in a capture is of no use outside it.
  std::uint64_t capture_ = 0;
};

}  // namespace rw::gpu::p2p
