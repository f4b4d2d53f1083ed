#include "transport/verbs/queue_pair.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

namespace rw::transport::verbs {
namespace {

/// Seven means "for ever" to Soft-RoCE.
constexpr int kRetries = 6;

/// A frame and a few words. Devices that refuse this much get none.
constexpr std::uint32_t kWantedInlineBytes = 128;

/// A status of our own, beyond ibv_wc_status: the library refused a call. Its detail is the errno.
constexpr std::uint32_t kRefused = UINT32_MAX;

/// One attempt lasts 4.096 µs times two to this power, and all of them together at least `timeout`.
std::uint8_t attempt_exponent(Duration timeout) {
  const double attempt_seconds = to_seconds(timeout) / (kRetries + 1);
  return static_cast<std::uint8_t>(std::clamp(std::ceil(std::log2(attempt_seconds / 4.096e-6)), 14.0, 31.0));
}

/// Good to a few milliseconds, and never a system call, whatever the clock source.
Duration coarse_now() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

ibv_gid gid_of(const QueuePair::Address& address) {
  ibv_gid gid{};
  std::memcpy(gid.raw, address.gid.data(), std::min(address.gid.size(), sizeof gid));
  return gid;
}

}  // namespace

QueuePair::QueuePair(std::shared_ptr<Domains> domains, std::shared_ptr<Domain> domain, const plan::Port& port)
    : domains_(std::move(domains)),
      domain_(std::move(domain)),
      channel_(nullptr, verbs().destroy_comp_channel),
      sends_(nullptr, verbs().destroy_cq),
      receives_(nullptr, verbs().destroy_cq),
      pair_(nullptr, verbs().destroy_qp),
      port_(port) {
  domains_->count_stream(+1);
}

QueuePair::~QueuePair() { domains_->count_stream(-1); }

// ---- Setting up ----

/// The GID is looked up by its address each time, because its index moves when a link flaps.
Status QueuePair::find_address() {
  const bool is_roce = port_.lid == 0;
  RW_ASSIGN(const ibv_port_attr attributes, domain_->device.port(port_.number));
  own_.lid = attributes.lid;
  own_.mtu = attributes.active_mtu;
  own_.needs_route_header = is_roce || (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0;
  const unsigned interface = is_roce ? ::if_nametoindex(port_.interface.c_str()) : 0;
  for (const vendor::VerbsDevice::GidEntry& entry : domain_->device.gids(port_.number)) {
    if (entry.address != port_.address || (is_roce && entry.interface_index != interface)) continue;
    gid_index_ = entry.index;
    own_.gid.assign(std::begin(entry.gid.raw), std::end(entry.gid.raw));
    return {};
  }
  return make_error(RW_ERROR_LINK, "{} no longer has a GID for {}", port_.name(), port_.address);
}

Status QueuePair::create() {
  RW_TRY(find_address());
  const auto failure = [&](const char* action) {
    return errno == ENOMEM ? domains_->memlock_error(errno) : port_error(action);
  };
  std::random_device random;
  ibv_context* context = domain_->device.context();
  channel_.reset(verbs().create_comp_channel(context));
  if (!channel_ || ::fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0) return system_error("make a completion channel");
  const auto interrupt = static_cast<int>(random() % std::max(context->num_comp_vectors, 1));
  for (vendor::VerbsOwner<ibv_cq>* queue : {&sends_, &receives_}) {
    queue->reset(verbs().create_cq(context, kDepth + kMaxLossProbes, nullptr, channel_.get(), interrupt));
    if (!*queue) return failure("make a completion queue");
  }

  for (const std::uint32_t inline_bytes : {kWantedInlineBytes, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = sends_.get();
    wanted.recv_cq = receives_.get();
    wanted.cap = {kDepth + kMaxLossProbes, kDepth, 1, 1, inline_bytes};
    wanted.qp_type = IBV_QPT_RC;
    pair_.reset(verbs().create_qp(domain_->protection.get(), &wanted));
    max_inline_bytes_ = std::min(inline_bytes, wanted.cap.max_inline_data);
    if (pair_) break;
  }
  if (!pair_) return failure("make a queue pair");
  own_.number = pair_->qp_num;
  own_.first_packet = random() & 0xFFFFFF;  // so that a late packet for an earlier pair does not fit

  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = port_.number;
  attributes.pkey_index = domains_->fabric().partition_index.value_or(0);
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  const std::string state = attributes.pkey_index == 0
                                ? "initialised"
                                : fmt::format("initialised with NCCL_IB_PKEY={}", attributes.pkey_index);
  RW_TRY(change_state(attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, state.c_str()));
  for (std::size_t i = 0; i < kDepth; ++i) post_receive();
  return {};
}

Status QueuePair::connect(const Address& peer, Duration timeout) {
  if (peer.gid.size() != sizeof(ibv_gid)) return make_error(RW_ERROR_LINK, "the peer sent a malformed GID");
  peer_ = peer;
  const FabricSettings& fabric = domains_->fabric();

  ibv_qp_attr receiving{};
  receiving.qp_state = IBV_QPS_RTR;
  receiving.path_mtu = static_cast<ibv_mtu>(std::min(own_.mtu, peer.mtu));
  receiving.dest_qp_num = peer.number;
  receiving.rq_psn = peer.first_packet;
  receiving.max_dest_rd_atomic = 1;
  receiving.min_rnr_timer = 12;
  receiving.ah_attr.port_num = port_.number;
  receiving.ah_attr.dlid = peer.lid;
  receiving.ah_attr.sl = fabric.service_level.value_or(0);
  if (own_.needs_route_header || peer.needs_route_header) {
    receiving.ah_attr.is_global = 1;
    receiving.ah_attr.grh.dgid = gid_of(peer);
    receiving.ah_attr.grh.sgid_index = gid_index_;
    receiving.ah_attr.grh.hop_limit = 255;
    receiving.ah_attr.grh.traffic_class = fabric.traffic_class.value_or(0);
  }
  RW_TRY(change_state(
      receiving,
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
      "ready to receive"));

  ibv_qp_attr sending{};
  sending.qp_state = IBV_QPS_RTS;
  sending.sq_psn = own_.first_packet;
  sending.max_rd_atomic = 1;
  sending.retry_cnt = kRetries;
  sending.rnr_retry = kRetries;
  sending.timeout = attempt_exponent(timeout);
  return change_state(sending,
                      IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
                      "ready to send");
}

Status QueuePair::change_state(ibv_qp_attr& attributes, int mask, const char* state) {
  const int error = verbs().modify_qp(pair_.get(), &attributes, IBV_QP_STATE | mask);
  return error == 0 ? Status() : port_error(fmt::format("make a queue pair {}", state), error);
}

// ---- The data path ----

void QueuePair::post(std::span<const Write> chain, std::optional<std::uint32_t> immediate) {
  std::array<ibv_sge, kMaxChain> sources;
  std::array<ibv_send_wr, kMaxChain> requests;
  for (std::size_t i = 0; i < chain.size(); ++i) {
    const Write& write = chain[i];
    const bool is_last = i + 1 == chain.size();
    sources[i] = {reinterpret_cast<std::uintptr_t>(write.from), static_cast<std::uint32_t>(write.bytes),
                  write.local_key};
    ibv_send_wr& request = requests[i] = {};
    request.next = is_last ? nullptr : &requests[i + 1];
    request.sg_list = &sources[i];
    request.num_sge = write.bytes != 0 ? 1 : 0;
    request.opcode = is_last && immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
    request.send_flags = (is_last ? IBV_SEND_SIGNALED : 0) |
                         (write.bytes != 0 && write.bytes <= max_inline_bytes_ ? IBV_SEND_INLINE : 0);
    request.imm_data = htonl(immediate.value_or(0));
    request.wr.rdma = {write.to, write.remote_key};
  }
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(pair_.get(), requests.data(), &refused); error != 0) fail(kRefused, error);
  last_post_.store(coarse_now(), std::memory_order_relaxed);
  posted_.store(posted() + 1, std::memory_order_release);  // Its partner is in is_cut(), for the time above.
}

void QueuePair::post_receive() {
  ibv_recv_wr request{};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(pair_.get(), &request, &refused); error != 0) fail(kRefused, error);
}

std::uint64_t QueuePair::reap() const {
  std::array<ibv_wc, 16> completions;
  for (int count = completions.size(); count == std::ssize(completions) && completed() < posted();) {
    count = ibv_poll_cq(sends_.get(), completions.size(), completions.data());
    if (count < 0) fail(kRefused, EIO);
    for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
      if (completion.status != IBV_WC_SUCCESS) {
        fail(completion.status, completion.vendor_err);
      } else {
        completed_.fetch_add(1, std::memory_order_release);
      }
    }
  }
  return completed();
}

std::span<std::uint32_t> QueuePair::receive(std::span<std::uint32_t> values) {
  std::array<ibv_wc, 16> completions;
  const int count =
      ibv_poll_cq(receives_.get(), static_cast<int>(std::min(completions.size(), values.size())), completions.data());
  if (count < 0) fail(kRefused, EIO);
  std::size_t received = 0;
  for (const ibv_wc& completion : std::span(completions).first(std::max(count, 0))) {
    if (completion.status != IBV_WC_SUCCESS) {
      reap();  // a send that failed has flushed this receive, and says why
      fail(completion.status, completion.vendor_err);
    } else {
      post_receive();
      values[received++] = ntohl(completion.imm_data);
    }
  }
  return values.first(received);
}

void QueuePair::watch(bool includes_lifeline, std::vector<pollfd>& events) {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  while (verbs().get_cq_event(channel_.get(), &queue, &context) == 0) verbs().ack_cq_events(queue, 1);
  ibv_req_notify_cq(sends_.get(), 0);
  ibv_req_notify_cq(receives_.get(), 0);
  events.push_back({channel_->fd, POLLIN, 0});
  if (includes_lifeline) events.push_back({lifeline_.fd(), POLLRDHUP, 0});
}

// ---- Failure ----

void QueuePair::fail(std::uint32_t status, std::uint32_t detail) const {
  std::uint64_t none = 0;
  failure_.compare_exchange_strong(none, std::uint64_t{detail} << 32 | status);
}

bool QueuePair::has_hung_up() const { return lifeline_ && wait_for(lifeline_.fd(), POLLRDHUP, Deadline::after({})); }

void QueuePair::probe_for_loss() const {
  constexpr Duration kFirstAfter = std::chrono::milliseconds(100);
  const std::uint64_t awaited = posted_.load(std::memory_order_acquire);
  const std::uint64_t complete = reap();
  // A probe reports no completion. That of a later chain frees its place.
  if (complete > posted_at_loss_probe_ + 1) loss_probes_ = 0;
  const Duration silence = coarse_now() - last_post_.load(std::memory_order_relaxed);
  if (complete >= awaited || has_failed() || loss_probes_ >= kMaxLossProbes - 1 ||
      silence < kFirstAfter * (1 << loss_probes_))
    return;
  ibv_send_wr request{};
  request.opcode = IBV_WR_RDMA_WRITE;
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(pair_.get(), &request, &refused) == 0) ++loss_probes_;
  posted_at_loss_probe_ = posted();
}

bool QueuePair::is_cut(Duration silence) const {
  const std::uint64_t awaited = posted_.load(std::memory_order_acquire);
  const bool is_stuck = reap() < awaited && coarse_now() - last_post_.load(std::memory_order_relaxed) >= silence;
  // A fault of the adapter stops a queue pair that has nothing posted, too.
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  if (verbs().query_qp(pair_.get(), &attributes, IBV_QP_STATE, &initial) == 0 && attributes.qp_state == IBV_QPS_ERR) {
    reap();
    fail(IBV_WC_WR_FLUSH_ERR, 0);
  }
  return (has_failed() ? static_cast<std::uint32_t>(failure_) == IBV_WC_RETRY_EXC_ERR : is_stuck) && !has_hung_up();
}

std::string QueuePair::describe_failure() const {
  const std::uint64_t failure = failure_;
  const auto status = static_cast<std::uint32_t>(failure);
  const auto detail = static_cast<std::uint32_t>(failure >> 32);
  const std::string cause = failure == 0 ? "no completion"
                            : status == kRefused
                                ? system_error("use the queue pair", static_cast<int>(detail)).message
                                : fmt::format("completion status {} ({}), vendor error {:#x}", status,
                                              verbs().wc_status_str(static_cast<ibv_wc_status>(status)), detail);
  const std::string event = domain_->device.last_event();
  return fmt::format("{} on adapter {} port {}, from GID {} to GID {}{}", cause, port_.device, port_.number,
                     vendor::address_of(gid_of(own_)), vendor::address_of(gid_of(peer_)),
                     event.empty() ? "" : "; the adapter's last event is " + event);
}

}  // namespace rw::transport::verbs
