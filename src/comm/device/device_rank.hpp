// One rank's GPU in a communicator. This header needs none of NVIDIA's.
#pragma once

#include <memory>
#include <span>

#include "comm/communicator.hpp"
#include "comm/device/tuning.hpp"
#include "gpu/kernels/device_call.hpp"

namespace rw::comm::device {

/// What start-up chose. But for `transports` and `has_independent_sends`, it is the same on every rank.
struct DeviceRoutes {
  std::vector<const char*> transports;  ///< By peer, as rw_comm_device_transport() names them.
  std::string reason;
  std::vector<std::string> findings;
  bool has_nccl = false;
  bool has_independent_sends = false;
  bool leaves_calls_to_caller = false;  ///< Those above the limits; see Settings::callers_nccl.
  std::string why_no_kernels;           ///< Set if some rank's driver cannot load them.
  plan::GpuLimits limits;
  std::optional<TuningKey> tuning_key;  ///< Set if there are both backends. Only rank 0's counts.
  std::string tuning_warning;
};

class DeviceRank {
 public:
  virtual ~DeviceRank() = default;

  virtual int ordinal() const = 0;
  virtual const DeviceRoutes& routes() const = 0;

  /// Enqueues the collectives in order, and then the sends and receives together. It chooses their backends.
  virtual Status enqueue(std::span<gpu::kernels::DeviceCall> calls, void* stream) = 0;

  /// Numbers a collective that the caller has passed on itself.
  virtual void count_passed_on() = 0;

  /// Puts `stream` behind the earlier collectives, and the later ones behind what is on it now.
  virtual Status join(void* stream) = 0;

  virtual Status record(void* event, void* stream) = 0;

  /// Whether the enqueued work ends in that time. Any thread may call it, also beside a capture.
  virtual bool becomes_idle(Duration patience) = 0;

  /// For timing each backend, where there are both. All ranks must call it between the same two calls.
  virtual void set_limits(const plan::GpuLimits& limits) = 0;

  virtual Result<void*> allocate(std::size_t bytes) = 0;

  /// False if `buffer` is not from allocate().
  virtual bool free(void* buffer) = 0;

  /// Fails the communicator if the GPU's work has failed. Any thread may call it.
  virtual void collect_failure() = 0;
};

/// Collective. Opens each rank's GPU, proves the paths between them, and chooses one. `ordinal` may be left to the
/// calling thread's context, and else to the rank's place on its host.
Result<std::unique_ptr<DeviceRank>> start_device_rank(Communicator& communicator, const Settings& settings,
                                                      std::optional<int> ordinal);

/// A group's collectives run first, in order, and then its sends and receives together. This refuses one whose calls
/// share bytes so that its result would depend on timing, or would not be that of the order of its calls.
Status check_shared_buffers(std::span<const gpu::kernels::DeviceCall> group, int ranks);

/// Whether a receive of the group may overwrite what `send` has yet to send.
bool is_overwritten(const gpu::kernels::DeviceCall& send, std::span<const gpu::kernels::DeviceCall> group);

}  // namespace rw::comm::device
