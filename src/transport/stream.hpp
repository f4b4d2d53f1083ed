// A stream carries bytes, in order and both ways, over one rail. TCP and verbs differ only here: framing, striping and
// relaying are written once, above it.
#pragma once

#include <poll.h>
#include <sys/uio.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "util/deadline.hpp"
#include "util/status.hpp"

namespace rw::transport {

/// One thread at a time may use it, except where a function says otherwise. Nothing blocks.
class Stream {
 public:
  struct Interest {
    bool read = false;
    bool write = false;
  };

  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  /// How many of the bytes it took. Bytes for a peer that has gone count as taken; reading reports the loss.
  virtual std::size_t write(std::span<const iovec> parts) = 0;

  /// How many bytes it gave; 0 if none has arrived.
  virtual std::size_t read(std::span<std::byte> to) = 0;

  /// After a read that gave nothing: empty if more may come, and otherwise why not.
  virtual std::string why_closed() = 0;

  /// True once closing would lose nothing that the peer has yet to receive.
  virtual bool drain() = 0;

  /// Adds what to poll(2) for. False if there is work already, which the poll would not show.
  virtual bool watch(Interest interest, std::vector<pollfd>& events) = 0;

  /// Whether a read that finds nothing costs no system call.
  virtual bool is_cheap_to_poll() const { return false; }

  /// From any thread: whether the network has answered none of our packets for this long. A peer that is merely
  /// stopped or slow still answers, from its kernel or its NIC.
  virtual bool is_cut(Duration silence) const = 0;

  /// From any thread, and cheaply: whether it has given up, because it is cut or for a fault of the device.
  virtual bool is_broken() const { return false; }

  /// From any thread, now and then: has the network repeat a last packet that it may have lost.
  virtual void probe_for_loss() const {}

  /// From any thread, once it is cut or broken: what the device says, if anything.
  virtual std::string describe_failure() const { return ""; }
};

/// Shared, so that another thread can ask is_cut() without the stream vanishing under it.
using Streams = std::vector<std::shared_ptr<Stream>>;

/// For setting a stream up. These wait, and fail with RW_ERROR_LINK.
Status write_all(Stream& stream, std::string_view bytes, Deadline deadline);
Result<std::string> read_exactly(Stream& stream, std::size_t bytes, Deadline deadline);

}  // namespace rw::transport
