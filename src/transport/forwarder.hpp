// The relay: a thread that copies bytes between the two streams of each path that crosses this rank.
//
// It knows nothing of frames or calls, so it works while the application sleeps and for communicators that this rank
// is not in, and bytes leave as soon as they come. Each path has its own streams and buffers, so a full one holds up no
// other, and traffic round a ring cannot deadlock.
#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "transport/stream.hpp"
#include "util/fd.hpp"

namespace rw::transport {

class Forwarder {
 public:
  /// `may_spin` says that the thread has a CPU to itself.
  static Result<std::unique_ptr<Forwarder>> start(bool may_spin);
  Forwarder(Fd wake, bool may_spin);
  ~Forwarder();

  /// Forwards between them until one closes and what it sent has been passed on. From any thread.
  void splice(std::shared_ptr<Stream> one, std::shared_ptr<Stream> other, std::uint64_t owner = 0);

  /// Closes the paths that were spliced for `owner`, whatever they hold. From any thread.
  void drop(std::uint64_t owner);

  /// Waits until every path has been closed by one of its ends, or none has carried anything for `delivery_timeout`.
  void linger(Duration delivery_timeout) const;

 private:
  class Circuit;

  void run();
  void spin();
  void sleep();

  const Fd wake_;
  const bool may_spin_;
  std::list<Circuit> circuits_;  ///< The thread's own, as is the next.
  std::vector<pollfd> events_;

  std::mutex mutex_;
  std::list<Circuit> arrivals_;
  std::vector<std::uint64_t> dropped_owners_;
  std::atomic<bool> has_news_ = false;  ///< Only a hint to take the mutex.
  bool is_stopping_ = false;

  std::atomic<std::size_t> open_circuits_ = 0;
  std::atomic<std::uint64_t> moves_ = 0;
  std::thread thread_;
};

}  // namespace rw::transport
