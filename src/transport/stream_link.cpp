#include "transport/stream_link.hpp"

#include <algorithm>

namespace rw::transport {

StreamLink::StreamLink(Streams streams, std::span<std::byte> arena, std::shared_ptr<const void> owner,
                       std::string remark)
    : Link(arena, nullptr), arena_owner_(std::move(owner)), remark_(std::move(remark)) {
  for (std::shared_ptr<Stream>& stream : streams) streams_.push_back({std::move(stream)});
  events_.reserve(2 * streams_.size());
  await_frame();
}

StreamLink::StreamState& StreamLink::least_used(std::uint64_t StreamState::*count) {
  return *std::min_element(streams_.begin(), streams_.end(),
                           [&](const StreamState& a, const StreamState& b) { return a.*count < b.*count; });
}

/// Calls `visit(stream, offset, bytes)` for each stripe of a body; for an empty one too.
template <class Visit>
void StreamLink::stripe(StreamState& first, std::size_t bytes, Visit visit) {
  const Striping striping(bytes, streams_.size());
  for (std::size_t k = 0; k < striping.stripes; ++k)
    visit(streams_[(&first - streams_.data() + k) % streams_.size()], striping[k].first, striping[k].second);
}

void StreamLink::transmit(const Put& put) {
  Frame frame{put.signal, put.note, static_cast<std::uint32_t>(put.signal_offset),
              static_cast<std::uint32_t>(put.offset), put.bytes};
  auto* body = static_cast<std::byte*>(const_cast<void*>(put.data));
  StreamState& first = least_used(&StreamState::sent);
  stripe(first, put.bytes, [&](StreamState& stream_state, std::size_t offset, std::size_t bytes) {
    const std::array<iovec, 2> parts = {{{&frame, &stream_state == &first ? sizeof frame : 0}, {body + offset, bytes}}};
    stream_state.sent += parts[0].iov_len + bytes;
    write(stream_state, parts);
  });
}

void StreamLink::write(StreamState& stream_state, std::span<const iovec> parts) {
  std::size_t written = stream_state.backlog.empty() ? stream_state.stream->write(parts) : 0;
  for (const iovec& part : parts) {
    const std::size_t skipped = std::min(written, part.iov_len);
    written -= skipped;
    const auto* bytes = static_cast<const std::byte*>(part.iov_base);
    if (skipped < part.iov_len)
      stream_state.backlog.insert(stream_state.backlog.end(), bytes + skipped, bytes + part.iov_len);
  }
  flushed_ = flushed_ && stream_state.backlog.empty();
}

void StreamLink::write_backlogs() {
  flushed_ = true;
  for (StreamState& stream_state : streams_) {
    const iovec rest{stream_state.backlog.data() + stream_state.backlog_written,
                     stream_state.backlog.size() - stream_state.backlog_written};
    if (rest.iov_len != 0) stream_state.backlog_written += stream_state.stream->write({&rest, 1});
    if (stream_state.backlog_written < stream_state.backlog.size()) {
      flushed_ = false;
    } else {
      stream_state.backlog.clear();
      stream_state.backlog_written = 0;
    }
  }
}

void StreamLink::progress(Awaited* awaited) {
  if (!flushed_) write_backlogs();
  while (why_refused_.empty() && fill()) {
    if (!in_body_) {
      in_body_ = begin_body(awaited);
      continue;
    }
    set_signal(arena().data() + frame_.signal_offset, frame_.signal, frame_.note);
    await_frame();
    if (awaited != nullptr && awaited->signal_offset == frame_.signal_offset) return;
  }
}

void StreamLink::await_frame() {
  in_body_ = false;
  frame_stream_state_ = &least_used(&StreamState::received);
  frame_stream_state_->missing = std::as_writable_bytes(std::span(&frame_, 1));
  frame_stream_state_->received += sizeof frame_;
}

/// Reads what is due on each stream. True once nothing is missing.
bool StreamLink::fill() {
  bool is_complete = true;
  for (StreamState& stream_state : streams_) {
    for (std::size_t bytes = 1; !stream_state.missing.empty() && bytes != 0;) {
      bytes = stream_state.stream->read(stream_state.missing);
      stream_state.missing = stream_state.missing.subspan(bytes);
    }
    is_complete = is_complete && stream_state.missing.empty();
  }
  return is_complete;
}

bool StreamLink::begin_body(Awaited* awaited) {
  const auto fits = [&](std::size_t offset, std::size_t bytes) {
    return bytes <= arena().size() && offset <= arena().size() - bytes;
  };
  if (frame_.signal_offset % sizeof frame_.signal != 0 || !fits(frame_.signal_offset, Put::kSignalBytes) ||
      !fits(frame_.offset, frame_.bytes)) {
    why_refused_ = "the peer sent a frame that lies outside the arena";
    return false;
  }
  std::span<std::byte> body = arena().subspan(frame_.offset, frame_.bytes);
  if (awaited != nullptr && awaited->signal_offset == frame_.signal_offset && frame_.bytes != 0 &&
      awaited->destination.size() == frame_.bytes) {
    body = awaited->destination;
    awaited->delivered = true;
  }
  stripe(*frame_stream_state_, body.size(), [&](StreamState& stream_state, std::size_t offset, std::size_t bytes) {
    stream_state.missing = body.subspan(offset, bytes);
    stream_state.received += bytes;
  });
  return true;
}

/// A stream that has closed matters only once its bytes are due: the others may still hold earlier puts.
std::string StreamLink::why_closed() {
  std::string reason = why_refused_;
  for (StreamState& stream_state : streams_) {
    const std::string cause = stream_state.stream->why_closed();
    if (!cause.empty() && !stream_state.missing.empty()) reason = cause + remark_;
  }
  return reason;
}

void StreamLink::sleep(Duration duration) {
  events_.clear();
  for (StreamState& stream_state : streams_) {
    const Stream::Interest interest{!stream_state.missing.empty(), !stream_state.backlog.empty()};
    if ((interest.read || interest.write) && !stream_state.stream->watch(interest, events_)) return;
  }
  const auto seconds = std::chrono::floor<std::chrono::seconds>(duration);
  const timespec limit{seconds.count(), std::chrono::nanoseconds(duration - seconds).count()};
  ::ppoll(events_.data(), events_.size(), &limit, nullptr);
}

bool StreamLink::drain() {
  progress(nullptr);
  const auto is_drained = [](StreamState& stream_state) {
    return stream_state.backlog.empty() && stream_state.stream->drain();
  };
  return !why_closed().empty() || std::all_of(streams_.begin(), streams_.end(), is_drained);
}

}  // namespace rw::transport
