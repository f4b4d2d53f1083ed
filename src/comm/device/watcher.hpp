#pragma once

#include <future>
#include <map>
#include <thread>

#include "comm/device/startup.hpp"
#include "monitor/stall.hpp"

namespace rw::comm::device {

/// Tells the monitor what the GPU waits for, keeps those waits to their deadline, and joins the GPU's failures to the
/// communicator's, in both directions. A call on device memory returns before its work runs, and no host code runs when
/// a graph is replayed, so nobody else would look.
class Watcher {
 public:
  /// The process's thread for them all.
  static Poller& poller();

  /// `proxy` may be null.
  Watcher(const Communicator& communicator, std::shared_ptr<GpuResources> resources, const Proxy* proxy,
          const Settings& settings, bool has_lines);
  ~Watcher();

  /// Tells the monitor of a failure on the GPU now. Any thread may call it.
  void collect_failure() const;

  /// From now until that work has ended, the watcher also checks that the GPU still answers.
  void note_work() { has_work_.store(true, std::memory_order_relaxed); }

 private:
  bool look();
  void keep_deadlines();
  void check_gpu();
  void begin_to_end_work();
  /// Makes the GPU's work fail, and calls the handler if that holds a stream. False while the handler is still due.
  bool stop_work();
  void end_work(bool awaits_graphs);

  const Communicator& communicator_;
  monitor::Monitor& monitor_;
  const std::shared_ptr<GpuResources> resources_;
  const Proxy* const proxy_;
  const Duration timeout_;
  rw_stream_hold hold_;  ///< Its handler is called once.
  const bool has_lines_;
  std::vector<gpu::backends::Backend*> backends_;
  std::atomic<bool> has_work_ = false;

  std::map<std::uint64_t, monitor::Stall> stalls_;  ///< By the moment at which they stand still.
  monitor::GpuProgress published_;
  int looks_ = 0;
  std::future<void> gpu_check_;

  std::promise<void> closing_;
  std::future<void> is_closing_ = closing_.get_future();
  std::thread ending_;  ///< A handler or NCCL may hold up end_work(), and other communicators must still be watched.
  std::optional<Poller::Seat> seat_;
};

}  // namespace rw::comm::device
