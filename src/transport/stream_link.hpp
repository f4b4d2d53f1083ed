// A link over streams, one for each path of a route.
//
// A put is a frame and a body. The frame goes on the stream that has carried least, and a large body is cut into equal
// stripes over that stream and the ones after it. The receiver keeps the same counts, so it knows where each piece
// comes, and puts stay in order with no sequence numbers. It checks a frame's bounds before it reads the body.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "transport/link.hpp"
#include "transport/stream.hpp"

namespace rw::transport {

class StreamLink final : public Link {
 public:
  struct Frame {
    std::uint64_t signal;
    std::array<std::uint64_t, 3> note;
    std::uint32_t signal_offset;
    std::uint32_t offset;
    std::uint64_t bytes;
  };

  /// Both ends must give their streams in the same order. `owner` keeps `arena`, which starts as zeros. `remark` is
  /// added to the reason why it closed.
  StreamLink(Streams streams, std::span<std::byte> arena, std::shared_ptr<const void> owner, std::string remark = {});

  void progress(Awaited* awaited) override;
  std::string why_closed() override;
  void sleep(Duration duration) override;
  bool drain() override;

 private:
  struct StreamState {
    std::shared_ptr<Stream> stream;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::vector<std::byte> backlog = {};  ///< What the stream had no room for. Credits bound it.
    std::size_t backlog_written = 0;
    std::span<std::byte> missing = {};  ///< Where its next bytes belong, if any are due.
  };

  void transmit(const Put& put) override;
  StreamState& least_used(std::uint64_t StreamState::*count);
  template <class Visit>
  void stripe(StreamState& first, std::size_t bytes, Visit visit);

  void write(StreamState& stream_state, std::span<const iovec> parts);
  void write_backlogs();

  void await_frame();
  bool fill();
  bool begin_body(Awaited* awaited);

  std::shared_ptr<const void> arena_owner_;
  std::vector<StreamState> streams_;
  std::vector<pollfd> events_;
  std::string remark_;
  std::string why_refused_;
  Frame frame_{};
  StreamState* frame_stream_state_ = nullptr;
  bool in_body_ = false;
};

}  // namespace rw::transport
