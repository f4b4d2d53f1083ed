#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "comm/device/startup.hpp"

namespace rw::comm::device {

/// The thread that joins the GPU's failures to the communicator's, in both directions. A call on device memory returns
/// before its work runs, and no host code runs when a graph is replayed, so nobody else would look.
class Watcher {
 public:
  Watcher(const Communicator& communicator, std::shared_ptr<GpuResources> resources, const Settings& settings);
  ~Watcher();

  /// Tells the monitor of a failure on the GPU now. Any thread may call it.
  void collect_failure() const;

  /// From now until that work has ended, the watcher also checks that the GPU still answers.
  void note_work() { has_work_.store(true, std::memory_order_relaxed); }

 private:
  void run();
  /// Waits for the next look. True if that is the last.
  bool rest();
  void check_gpu();
  void end_work();

  const Communicator& communicator_;
  monitor::Monitor& monitor_;
  const std::shared_ptr<GpuResources> resources_;
  const Duration timeout_;
  const rw_stream_hold hold_;
  std::vector<gpu::backends::Backend*> backends_;
  std::atomic<bool> has_work_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace rw::comm::device
