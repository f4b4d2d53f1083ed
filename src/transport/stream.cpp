#include "transport/stream.hpp"

#include "util/socket.hpp"

namespace rw::transport {
namespace {

void await(Stream& stream, Stream::Interest interest, Deadline deadline) {
  std::vector<pollfd> events;
  if (stream.watch(interest, events) && !wait_for(events, deadline.at_most(std::chrono::milliseconds(200))))
    stream.probe_for_loss();
}

}  // namespace

Status write_all(Stream& stream, std::string_view bytes, Deadline deadline) {
  for (;;) {
    const iovec rest{const_cast<char*>(bytes.data()), bytes.size()};
    bytes.remove_prefix(stream.write({&rest, 1}));
    if (bytes.empty()) return {};
    if (deadline.passed() || stream.is_broken()) return make_error(RW_ERROR_LINK, "it could not be sent");
    await(stream, {.write = true}, deadline);
  }
}

Result<std::string> read_exactly(Stream& stream, std::size_t bytes, Deadline deadline) {
  std::string arrived(bytes, '\0');
  for (auto missing = std::as_writable_bytes(std::span(arrived)); !missing.empty();) {
    const std::size_t count = stream.read(missing);
    missing = missing.subspan(count);
    if (count != 0) continue;
    if (const std::string cause = stream.why_closed(); !cause.empty()) return Error{RW_ERROR_LINK, cause};
    if (stream.is_broken()) return Error{RW_ERROR_LINK, stream.describe_failure()};
    if (deadline.passed()) {
      const std::string failure = stream.is_cut({}) ? stream.describe_failure() : "";
      return make_error(RW_ERROR_LINK, "{} of {} bytes came in time{}{}", bytes - missing.size(), bytes,
                        failure.empty() ? "" : ": ", failure);
    }
    await(stream, {.read = true}, deadline);
  }
  return arrived;
}

}  // namespace rw::transport
