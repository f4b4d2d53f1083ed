// The data path. verbs_setup.cpp makes and connects the queue pair.
#include "transport/verbs_stream.hpp"

#include <arpa/inet.h>

#include <array>
#include <cstring>

namespace rw::transport {
namespace {

// A credit's immediate data: this flag, then the number of writes, then the number of bytes.
constexpr std::uint32_t kCreditFlag = 1U << 31;
constexpr int kCreditWritesShift = 20;
static_assert(VerbsStream::kRingBytes < 1U << kCreditWritesShift);

constexpr std::uint64_t kSendId = 0;
constexpr std::uint64_t kReceiveId = 1;

}  // namespace

std::size_t VerbsStream::room() const {
  const bool is_full = writes_uncredited_ == kMaxWrites || posts_incomplete_ >= kMaxWrites || has_failed_;
  return is_full ? 0 : std::min(kRingBytes - bytes_uncredited_, kRingBytes - written_ % kRingBytes);
}

std::size_t VerbsStream::write(std::span<const iovec> parts) {
  std::size_t total = 0;
  for (const iovec& part : parts) total += part.iov_len;
  if (peer_has_gone_) return total;
  if (room() < total) take_completions();

  std::size_t taken = 0;
  for (std::size_t bytes = 0; (bytes = std::min(room(), total - taken)) != 0; taken += bytes) {
    const std::size_t offset = written_ % kRingBytes;
    std::size_t start = 0;  // of the part, among all the bytes
    for (const iovec& part : parts) {
      const std::size_t from = std::max(start, taken);
      const std::size_t to = std::min(start + part.iov_len, taken + bytes);
      if (from < to) {
        std::memcpy(staging_.data() + offset + (from - taken),
                    static_cast<const std::byte*>(part.iov_base) + (from - start), to - from);
      }
      start += part.iov_len;
    }
    post_write(offset, bytes, bytes);
    written_ += bytes;
    bytes_uncredited_ += bytes;
    ++writes_uncredited_;
  }
  return taken;
}

std::size_t VerbsStream::read(std::span<std::byte> to) {
  if (arrived_ == read_) take_completions();
  const std::size_t offset = read_ % kRingBytes;
  const std::size_t bytes = std::min({to.size(), arrived_ - read_, kRingBytes - offset});
  if (bytes == 0) return 0;
  std::memcpy(to.data(), incoming_.data() + offset, bytes);
  read_ += bytes;
  bytes_owed_ += bytes;
  return_credit();
  return bytes;
}

void VerbsStream::post_write(std::size_t offset, std::size_t bytes, std::uint32_t immediate) {
  ibv_sge source{reinterpret_cast<std::uintptr_t>(staging_.data() + offset), static_cast<std::uint32_t>(bytes),
                 staging_region_->lkey};
  ibv_send_wr request{};
  request.wr_id = kSendId;
  request.sg_list = &source;
  request.num_sge = bytes != 0 ? 1 : 0;
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  request.send_flags = IBV_SEND_SIGNALED | (bytes != 0 && bytes <= most_inline_bytes_ ? IBV_SEND_INLINE : 0);
  request.imm_data = htonl(immediate);
  request.wr.rdma = {peer_.ring + offset, peer_.key};
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(queue_pair_.get(), &request, &refused) != 0) has_failed_ = true;
  ++posts_incomplete_;
}

void VerbsStream::post_receive() {
  ibv_recv_wr request{};
  request.wr_id = kReceiveId;
  ibv_recv_wr* refused = nullptr;
  if (ibv_post_recv(queue_pair_.get(), &request, &refused) != 0) has_failed_ = true;
}

void VerbsStream::take_completions() {
  std::array<ibv_wc, 16> completions;
  for (int count = completions.size(); count == std::ssize(completions);) {
    count = ibv_poll_cq(completions_.get(), completions.size(), completions.data());
    if (count < 0) has_failed_ = true;
    for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
      if (completion.status != IBV_WC_SUCCESS) {
        has_failed_ = true;
      } else if (completion.wr_id == kSendId) {
        --posts_incomplete_;
      } else {
        post_receive();
        hear(ntohl(completion.imm_data));
      }
    }
  }
  return_credit();
}

void VerbsStream::hear(std::uint32_t immediate) {
  const bool is_credit = (immediate & kCreditFlag) != 0;
  const std::size_t bytes = immediate & ((1U << kCreditWritesShift) - 1);
  const std::size_t writes = (immediate & ~kCreditFlag) >> kCreditWritesShift;
  const bool fits = is_credit ? bytes <= bytes_uncredited_ && writes <= writes_uncredited_
                              : arrived_ - read_ + immediate <= kRingBytes;
  peer_is_malformed_ = peer_is_malformed_ || !fits;
  if (peer_is_malformed_) return;
  if (is_credit) {
    bytes_uncredited_ -= bytes;
    writes_uncredited_ -= writes;
  } else {
    arrived_ += bytes;
    ++writes_owed_;
  }
}

/// A credit is for a quarter of the bytes or of the writes, so at most eight are on their way. The queues have room
/// for those beside kMaxWrites.
void VerbsStream::return_credit() {
  const bool is_due = bytes_owed_ >= kRingBytes / 4 || writes_owed_ >= kMaxWrites / 4;
  if (!is_due || has_failed_ || posts_incomplete_ == kQueueDepth) return;
  post_write(0, 0, kCreditFlag | std::exchange(writes_owed_, 0) << kCreditWritesShift | std::exchange(bytes_owed_, 0));
}

bool VerbsStream::has_hung_up() const { return lifeline_ && wait_for(lifeline_.fd(), POLLRDHUP, Deadline::after({})); }

std::string VerbsStream::why_closed() {
  peer_has_gone_ = peer_has_gone_ || has_hung_up();
  take_completions();  // after checking the TCP connection, which the peer closes only once its writes are complete
  if (arrived_ != read_) return "";
  return peer_is_malformed_ ? "the peer wrote more than its ring holds" : peer_has_gone_ ? "the peer hung up" : "";
}

bool VerbsStream::drain() {
  take_completions();
  return posts_incomplete_ == 0 || has_failed_ || has_hung_up();
}

bool VerbsStream::watch(Interest interest, std::vector<pollfd>& events) {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (verbs().get_cq_event(channel_.get(), &queue, &context) == 0) verbs().ack_cq_events(queue, 1);
  ibv_req_notify_cq(completions_.get(), 0);
  take_completions();  // those that came before the request raise no event
  events.push_back({channel_->fd, POLLIN, 0});
  if (!peer_has_gone_) events.push_back({lifeline_.fd(), POLLRDHUP, 0});
  return !(interest.read && arrived_ != read_) && !(interest.write && (room() != 0 || peer_has_gone_));
}

bool VerbsStream::is_cut(Duration /*silence*/) const {
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  const bool has_failed =
      has_failed_ || (verbs().query_qp(queue_pair_.get(), &attributes, IBV_QP_STATE, &initial) == 0 &&
                      attributes.qp_state == IBV_QPS_ERR);
  return has_failed && !has_hung_up();
}

}  // namespace rw::transport
