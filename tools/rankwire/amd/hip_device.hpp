// One AMD GPU and one stream on it. No call here waits without a deadline.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "rankwire/amd/libraries.hpp"
#include "util/deadline.hpp"

namespace rw::tool::amd {

/// What it allocates keeps it alive.
class HipDevice : public std::enable_shared_from_this<HipDevice> {
 public:
  /// Asked during a wait. A failure ends the wait.
  using Watch = std::function<Status()>;

  /// RW_ERROR_UNAVAILABLE, with the reason, if there is no HIP or no GPU.
  static Result<int> count(Duration timeout);
  static Result<std::shared_ptr<const HipDevice>> open(int ordinal, Duration timeout);

  HipDevice(const Hip& hip, int ordinal, Duration timeout) : hip_(hip), ordinal_(ordinal), timeout_(timeout) {}
  HipDevice(const HipDevice&) = delete;
  ~HipDevice();

  int ordinal() const { return ordinal_; }
  Duration timeout() const { return timeout_; }
  const std::string& name() const { return name_; }
  const std::string& pci_address() const { return pci_address_; }
  hipStream_t stream() const { return stream_; }

  /// Makes this the calling thread's GPU, as rocBLAS and RCCL need.
  Status enter() const { return RW_AMD(hip_, hipSetDevice, ordinal_); }

  /// For calls that may block. `work` must own all that it touches, since it is left behind if it does not return.
  /// `purpose` completes "ROCm did not answer while ...".
  Status call_driver(std::string_view purpose, std::function<Status()> work, const Watch& watch = {}) const;

  /// The same for tear-down, which is skipped once the GPU has been seen stuck.
  void release(std::function<void()> work) const;

  Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const;
  Result<std::shared_ptr<std::byte>> allocate_pinned(std::size_t bytes) const;

  /// Only enqueues, so each end must come from allocate() or allocate_pinned().
  Status start_copy(void* to, const void* from, std::size_t bytes) const;

  /// One end may be ordinary memory. It returns when the bytes have arrived.
  Status copy(void* to, const void* from, std::size_t bytes) const;

  /// Until the stream is empty.
  Status wait(const Watch& watch = {}) const;

 private:
  Status set_up();
  Result<std::shared_ptr<std::byte>> adopt(std::size_t bytes, std::function<Status(void**)> allocate,
                                           decltype(Hip::hipFree) free) const;
  bool owns(const void* address) const;

  Hip hip_;
  int ordinal_;
  Duration timeout_;
  std::string name_;
  std::string pci_address_;
  hipStream_t stream_ = nullptr;
  void* bounce_ = nullptr;  ///< Pinned. A copy straight from or to ordinary memory would block inside HIP.
  mutable std::atomic<bool> is_stuck_ = false;
  mutable std::mutex mutex_;
  mutable std::map<std::uintptr_t, std::size_t> allocations_;  ///< Their sizes, by address.
};

}  // namespace rw::tool::amd
