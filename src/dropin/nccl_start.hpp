#pragma once

#include <functional>
#include <future>

#include "dropin/real.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::dropin {

/// NCCL's creation of one rank, in a group on a thread of its own. Inside a group NCCL gives the handle at once, and
/// calls nobody before the group's end. So the program can have that handle before we know whether NCCL could start on
/// this cabling, and a start that hangs can be left behind.
class NcclStart {
 public:
  using Create = std::function<ncclResult_t(ncclComm_t*)>;

  /// Returns once `create` has.
  NcclStart(std::shared_ptr<const vendor::cuda::CudaDevice> device, const Create& create);

  /// NCCL before 2.27 keeps a non-blocking communicator's record in the thread's storage, so only this ends the thread.
  ~NcclStart();

  ncclResult_t created() const { return created_; }
  ncclComm_t handle() const { return *handle_; }

  /// Ends the group. Without this call it stays open, and the handle is never more than a name.
  void go();
  bool has_gone() const { return has_gone_; }

  /// What the group's end gave, once it has returned.
  std::optional<ncclResult_t> ended() const;

 private:
  const std::shared_ptr<ncclComm_t> handle_ = std::make_shared<ncclComm_t>();
  ncclResult_t created_ = vendor::ncclSuccess;
  bool has_gone_ = false;
  std::promise<bool> goes_;
  std::promise<void> is_over_;
  std::shared_future<ncclResult_t> ended_;
};

}  // namespace rw::dropin
