#pragma once

#include <atomic>

#include "comm/device/device_rank.hpp"

namespace rw::comm::device {

/// A communicator's side for device memory. It starts the GPU when that is first needed, and holds a group's calls
/// until its end. Until then it has touched nothing of CUDA's.
class DeviceCalls {
 public:
  DeviceCalls(Communicator& communicator, Settings settings)
      : communicator_(communicator), settings_(std::move(settings)) {}

  /// For a communicator that is split from this one.
  Settings settings_for_child() const;

  /// Collective, if the settings name a GPU.
  Status start_if_named() { return settings_.device.kind == DeviceKind::kCuda ? start() : Status(); }

  /// One call of the API.
  Status submit(std::initializer_list<const calls::Description*> parts, void* stream);

  /// After the outermost rw_group_end.
  Status end_group();

  Result<void*> allocate(std::size_t bytes);
  bool free(void* buffer) { return rank_ && rank_->free(buffer); }

  /// Null until the GPU has been started. Any thread may call it.
  DeviceRank* started() const { return started_.load(std::memory_order_acquire); }

 private:
  Status start();
  Status flush();

  Communicator& communicator_;
  const Settings settings_;
  std::unique_ptr<DeviceRank> rank_;
  std::atomic<DeviceRank*> started_ = nullptr;
  Status failure_to_start_;
  std::vector<gpu::kernels::DeviceCall> calls_;     ///< Those of the open group.
  std::vector<gpu::kernels::DeviceCall> flushing_;  ///< Kept only for its memory.
  void* stream_ = nullptr;
};

}  // namespace rw::comm::device
