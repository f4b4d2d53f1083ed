#pragma once

#include <span>

#include "util/socket.hpp"

namespace rw::transport {

/// The failure of a handover whose other end gave up, and so knows the real cause.
inline constexpr const char* kHungUpInHandover = "the peer hung up instead of sharing its memory";

/// A file to send to one peer, or to receive from it, or both, over a Unix socket.
struct Handover {
  const Socket* socket = nullptr;
  const Fd* to_send = nullptr;  ///< Cleared once it is sent.
  bool to_receive = false;      ///< Likewise.
  Fd received = {};
  Status failure = {};

  bool is_pending() const { return failure.ok() && (to_send != nullptr || to_receive); }
};

/// Works on all handovers at once, since the kernel limits how many descriptors a user may have in flight. Returns
/// false if some are still pending at the deadline; the caller may call again.
bool pass_files(std::span<Handover> handovers, Deadline deadline);

}  // namespace rw::transport
