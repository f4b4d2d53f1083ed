// Plain NCCL or RCCL: a blocking communicator with nothing of the library's in the way, as nccl-tests and frameworks
// use it. It is kept to deadlines from outside.
#pragma once

#include "rankwire/devices/collective_backend.hpp"
#include "vendor/nccl.hpp"

namespace rw::tool::devices {

/// What that takes of a GPU and its one stream.
class VendorGpu {
 public:
  /// Asked during a wait. A failure ends the wait.
  using Watch = std::function<Status()>;

  virtual ~VendorGpu() = default;

  /// "NCCL" or "RCCL".
  virtual const char* library_name() const = 0;
  virtual Result<vendor::Nccl> load_library() const = 0;
  virtual void* stream() const = 0;
  virtual Duration timeout() const = 0;

  /// Makes the calls with this as the thread's GPU.
  virtual Status on_gpu(const std::function<Status()>& calls) const = 0;

  /// The same for calls that may block. `work` must own all that it touches, since it is left behind if it does not
  /// return in time.
  virtual Status call_driver(std::string_view purpose, std::function<Status()> work, const Watch& watch) const = 0;
  virtual void release(std::function<void()> work) const = 0;

  virtual Status wait(const Watch& watch) const = 0;
  virtual Result<std::shared_ptr<std::byte>> allocate(std::size_t bytes) const = 0;
  virtual Status start_copy(void* to, const void* from, std::size_t bytes) const = 0;
};

/// The first call for a team is collective: it makes the vendor's communicator, which lasts as long as the team.
Result<std::unique_ptr<CollectiveBackend>> make_vendor_backend(const Team& team,
                                                               const std::shared_ptr<const VendorGpu>& gpu);

/// Collective. Makes that communicator and runs one all-reduce on it. RW_ERROR_UNAVAILABLE on all ranks, and no harm to
/// the team, if that fails on any.
Status try_vendor_library(const Team& team, const std::shared_ptr<const VendorGpu>& gpu);

}  // namespace rw::tool::devices
