#pragma once

#include "comm/device/device_calls.hpp"
#include "dropin/sentinel.hpp"

namespace rw::dropin {

/// A call that moves data, in our terms. One that only moves it counts in bytes, as NCCL lets its ranks' types differ.
struct Request {
  algorithms::Collective kind;
  const void* in;
  void* out;
  std::size_t count;
  rw_dtype type = RW_U8;
  rw_op op = RW_SUM;
  int root = 0;  ///< Or the peer.
  std::optional<reduce::Factor> factor = {};
  void* stream = nullptr;
  void* launched = nullptr;  ///< An event to record behind it.
};

/// Our communicator behind one of the program's.
class Session {
 public:
  /// `settings` say which GPU, and whether NCCL is beside us.
  Session(std::unique_ptr<comm::Communicator> communicator, const Settings& settings);

  /// Collective. It fails only where NCCL cannot stand in for us.
  Status start_gpu();

  comm::Communicator& communicator() const { return *communicator_; }
  monitor::Monitor& monitor() const { return communicator_->monitor(); }
  const Sentinel& sentinel() const { return sentinel_; }

  /// It goes only by kind, type, operation and size, so all ranks choose alike.
  bool takes(const Request& request) const;

  void record_passed_on(const Request& request);

  /// Checks a call that we take.
  Result<gpu::kernels::DeviceCall> describe(const Request& request);
  Status enqueue_collective(gpu::kernels::DeviceCall& call, void* stream, void* launched);
  /// They progress together, behind all of the streams and before whatever follows on any.
  Status enqueue_transfers(std::vector<gpu::kernels::DeviceCall> calls, std::span<void* const> streams);

  /// For ncclCommGetAsyncError: a failure that dooms calls of the program. NCCL tells of its own.
  Status async_error();

  /// Returns once our work on the GPU has ended.
  void finish();

  /// The program gives the communicator up, so a stream that we hold or would hold goes on. The other ranks see a
  /// failure only if work is still unfinished after `grace`.
  void release(Duration grace);

  /// Fails the communicator on all ranks, which are told that this one did `deed`.
  void abort(std::string_view deed) const;

 private:
  Settings with_hold(Settings settings);
  void hold(const char* message);

  const Settings settings_;
  std::atomic<bool> is_asked_for_errors_ = false;
  std::atomic<bool> has_failed_a_call_ = false;
  std::atomic<bool> is_released_ = false;
  std::mutex mutex_;  ///< Held in a call.
  const std::unique_ptr<comm::Communicator> communicator_;
  Sentinel sentinel_;
  comm::device::DeviceCalls device_;
};

}  // namespace rw::dropin
