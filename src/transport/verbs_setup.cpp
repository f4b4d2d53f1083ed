// Making and connecting a VerbsStream.
#include <fcntl.h>
#include <net/if.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cmath>
#include <cstring>
#include <random>

#include "transport/verbs_stream.hpp"

namespace rw::transport {
namespace {

/// Seven means "for ever" to Soft-RoCE.
constexpr int kRetries = 6;

/// A frame and a few words. Devices that refuse this much get none.
constexpr std::uint32_t kWantedInlineBytes = 128;

Error port_error(std::string_view action, int number = errno) {
  return {RW_ERROR_LINK, system_error(action, number).message};
}

/// One attempt lasts 4.096 µs times two to this power. All of them get a third of the time, but one never more than a
/// second, because that is also how long a single lost packet can hold the stream up.
std::uint8_t attempt_exponent(Duration timeout) {
  const double attempt_seconds = to_seconds(timeout) / 3 / (kRetries + 1);
  return static_cast<std::uint8_t>(std::clamp(std::log2(attempt_seconds / 4.096e-6), 14.0, 18.0));
}

Error memlock_error(int cause, std::size_t streams) {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY || (cause != ENOMEM && cause != EPERM))
    return system_error("register memory for RDMA", cause);
  return make_error(RW_ERROR_SYSTEM,
                    "cannot register memory for RDMA: the memlock limit is {} KiB, and this rank needs about {} KiB. "
                    "Raise it with `ulimit -l unlimited`, or `--ulimit memlock=-1` for a container",
                    limit.rlim_cur / 1024, std::max<std::size_t>(streams, 1) * VerbsStream::kLockedBytes / 1024);
}

}  // namespace

Result<std::shared_ptr<VerbsDomains::Domain>> VerbsDomains::open(const std::string& device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Domain>& domain = domains_[device];
  if (domain) return domain;
  RW_ASSIGN(vendor::VerbsDevice opened, vendor::VerbsDevice::open(device));
  vendor::VerbsOwner<ibv_pd> protection(opened.verbs().alloc_pd(opened.context()), opened.verbs().dealloc_pd);
  if (!protection) return port_error("make a protection domain on " + device);
  return domain = std::make_shared<Domain>(Domain{std::move(opened), std::move(protection)});
}

void VerbsDomains::expect_streams(std::size_t more) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, domain] : domains_) more += domain ? domain.use_count() - 1 : 0;
  expected_streams_ = more;
}

Result<std::shared_ptr<VerbsStream>> VerbsStream::open(VerbsDomains& domains, const plan::Port& port) {
  RW_ASSIGN(auto domain, domains.open(port.device));
  auto stream = std::make_shared<VerbsStream>(std::move(domain), port);
  RW_TRY(stream->find_address(port));
  RW_TRY(stream->lock_memory(domains.expected_streams()));
  RW_TRY(stream->create_queues(domains.expected_streams()));
  return stream;
}

VerbsStream::VerbsStream(std::shared_ptr<VerbsDomains::Domain> domain, const plan::Port& port)
    : domain_(std::move(domain)),
      incoming_region_(nullptr, verbs().dereg_mr),
      staging_region_(nullptr, verbs().dereg_mr),
      channel_(nullptr, verbs().destroy_comp_channel),
      completions_(nullptr, verbs().destroy_cq),
      queue_pair_(nullptr, verbs().destroy_qp),
      port_(port.number),
      is_roce_(port.lid == 0) {}

/// The GID is looked up by its address each time, because its index moves when a link flaps.
Status VerbsStream::find_address(const plan::Port& port) {
  RW_ASSIGN(const ibv_port_attr attributes, domain_->device.port(port_));
  own_.lid = attributes.lid;
  own_.mtu = attributes.active_mtu;
  const unsigned interface = is_roce_ ? ::if_nametoindex(port.interface.c_str()) : 0;
  for (const vendor::VerbsDevice::GidEntry& entry : domain_->device.gids(port_)) {
    if (entry.address != port.address || (is_roce_ && entry.interface_index != interface)) continue;
    gid_index_ = entry.index;
    own_.gid.assign(std::begin(entry.gid.raw), std::end(entry.gid.raw));
    return {};
  }
  return make_error(RW_ERROR_LINK, "{} no longer has a GID for {}", port.name(), port.address);
}

Status VerbsStream::lock_memory(std::size_t expected_streams) {
  const auto lock = [&](Mapping& memory, vendor::VerbsOwner<ibv_mr>& region, int access) -> Status {
    RW_ASSIGN(memory, Mapping::zeros(kRingBytes));
    ::madvise(memory.data(), kRingBytes,
              MADV_DONTFORK);  // after a fork, old kernels leave the NIC with the child's pages
    region.reset(verbs().reg_mr(domain_->protection.get(), memory.data(), kRingBytes, access));
    return region ? Status() : memlock_error(errno, expected_streams);
  };
  RW_TRY(lock(incoming_, incoming_region_, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
  RW_TRY(lock(staging_, staging_region_, 0));
  own_.ring = reinterpret_cast<std::uintptr_t>(incoming_.data());
  own_.key = incoming_region_->rkey;
  return {};
}

Status VerbsStream::create_queues(std::size_t expected_streams) {
  const auto failure = [&](const char* action) {
    return errno == ENOMEM ? memlock_error(errno, expected_streams) : port_error(action);
  };
  ibv_context* context = domain_->device.context();
  channel_.reset(verbs().create_comp_channel(context));
  if (!channel_ || ::fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0) return system_error("make a completion channel");
  completions_.reset(verbs().create_cq(context, 2 * kQueueDepth, nullptr, channel_.get(), 0));
  if (!completions_) return failure("make a completion queue");

  for (const std::uint32_t inline_bytes : {kWantedInlineBytes, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.send_cq = wanted.recv_cq = completions_.get();
    wanted.cap = {kQueueDepth, kQueueDepth, 1, 1, inline_bytes};
    wanted.qp_type = IBV_QPT_RC;
    queue_pair_.reset(verbs().create_qp(domain_->protection.get(), &wanted));
    most_inline_bytes_ = std::min(inline_bytes, wanted.cap.max_inline_data);
    if (queue_pair_) break;
  }
  if (!queue_pair_) return failure("make a queue pair");
  own_.queue_pair = queue_pair_->qp_num;
  own_.first_packet = std::random_device()() & 0xFFFFFF;  // so that a late packet for an earlier pair does not fit

  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = port_;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  RW_TRY(change_state(attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "initialised"));
  for (std::size_t i = 0; i < kQueueDepth; ++i) post_receive();
  return {};
}

Status VerbsStream::connect(const Endpoint& peer, Duration timeout) {
  if (peer.gid.size() != sizeof(ibv_gid)) return make_error(RW_ERROR_LINK, "the peer sent a malformed GID");
  peer_ = peer;

  ibv_qp_attr receiving{};
  receiving.qp_state = IBV_QPS_RTR;
  receiving.path_mtu = static_cast<ibv_mtu>(std::min(own_.mtu, peer.mtu));
  receiving.dest_qp_num = peer.queue_pair;
  receiving.rq_psn = peer.first_packet;
  receiving.max_dest_rd_atomic = 1;
  receiving.min_rnr_timer = 12;
  receiving.ah_attr.port_num = port_;
  receiving.ah_attr.dlid = peer.lid;
  if (is_roce_) {
    receiving.ah_attr.is_global = 1;
    std::memcpy(receiving.ah_attr.grh.dgid.raw, peer.gid.data(), sizeof(ibv_gid));
    receiving.ah_attr.grh.sgid_index = gid_index_;
    receiving.ah_attr.grh.hop_limit = 255;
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

Status VerbsStream::change_state(ibv_qp_attr& attributes, int mask, const char* state) {
  const int error = verbs().modify_qp(queue_pair_.get(), &attributes, IBV_QP_STATE | mask);
  return error == 0 ? Status() : port_error(fmt::format("make a queue pair {}", state), error);
}

}  // namespace rw::transport
