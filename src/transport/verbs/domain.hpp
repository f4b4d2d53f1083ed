// The RDMA devices that a job's queue pairs share, and the memory that is registered with them.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>

#include "util/settings.hpp"
#include "vendor/verbs.hpp"

namespace rw::transport::verbs {

struct Domain {
  vendor::VerbsDevice device;
  vendor::VerbsOwner<ibv_pd> protection;
};

/// Registered memory. No NIC touches it once the last copy of this has gone.
using Region = std::shared_ptr<const ibv_mr>;

inline constexpr int kRemoteWrite = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

/// Any thread may use it.
class Domains {
 public:
  /// What one stream locks: two rings, and an estimate of mlx5's queues.
  static constexpr std::size_t kStreamRingBytes = 256 * 1024;
  static constexpr std::size_t kStreamBytes = 2 * kStreamRingBytes + 96 * 1024;

  explicit Domains(const FabricSettings& fabric = {}) : fabric_(fabric) {}

  Result<std::shared_ptr<Domain>> open(const std::string& device);
  const FabricSettings& fabric() const { return fabric_; }

  /// So that a memlock limit that is too low can be reported with all that is needed, and not just the next piece.
  void expect_streams(std::size_t more) { expected_streams_ = streams_ + more; }
  void count_stream(int change) { streams_ += change; }

  /// RW_ERROR_SYSTEM if it cannot be locked.
  Result<Region> lock(const std::shared_ptr<Domain>& domain, std::span<std::byte> memory, int access) const;

  /// For memory that only saves copies. Null unless it leaves three quarters of the memlock limit, and all that the
  /// expected streams need, to the streams, without which there is no link.
  Region lock_if_spare(const std::shared_ptr<Domain>& domain, std::span<std::byte> memory, int access) const;

  Error memlock_error(int cause) const;

 private:
  const FabricSettings fabric_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Domain>> domains_;
  std::atomic<std::size_t> streams_ = 0;
  std::atomic<std::size_t> expected_streams_ = 0;
};

/// A failure that is the port's, which another plan may avoid.
Error port_error(std::string_view action, int number = errno);

}  // namespace rw::transport::verbs
