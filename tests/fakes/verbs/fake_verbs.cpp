// The rules are those of rdma-core's manual pages, and of the state table in Linux's drivers/infiniband/core/verbs.c.
#include "fakes/verbs/fake_verbs.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#undef ibv_query_port
#undef ibv_reg_mr

namespace rw::test::fake_verbs {
namespace {

constexpr std::uint32_t kMaxInlineBytes = 220;
constexpr std::uint32_t kVendorError = 0x81;

struct Region : ibv_mr {
  int access;
};

struct Channel : ibv_comp_channel {
  std::deque<ibv_cq*> events;
};

struct Pair;

struct Queue : ibv_cq {
  struct Entry {
    ibv_wc completion;
    Pair* pair;
    std::uint32_t frees;  ///< Places in the send queue, which are free only once this has been polled.
  };
  std::deque<Entry> entries;
  bool is_armed = false;
};

struct Request {
  ibv_send_wr wr;
  ibv_sge source;
  std::vector<std::byte> inlined;
  std::vector<std::uint32_t> pieces;  ///< The offsets that have yet to land, in the order in which they will.
  std::uint32_t piece_bytes;
};

struct Pair : ibv_qp {
  ibv_qp_cap cap;
  ibv_qp_attr attributes;
  std::deque<Request> sends;
  std::uint32_t places_taken = 0;
  std::uint32_t unsignalled = 0;
  std::uint32_t receives = 0;
  bool reorders_writes = false;
  bool has_lost_packet = false;
};

class Nic {
 public:
  static Nic& get() {
    static auto* const nic = new Nic;  // never destroyed, so that its thread may run to the end
    return *nic;
  }

  std::mutex mutex;
  std::condition_variable work;
  State state;
  std::map<std::uint32_t, Region> regions;  ///< By local key. The remote key is one more.
  std::map<std::uint32_t, Pair> pairs;
  std::uint32_t next_number = 2;
  std::mt19937 random;

  void complete(ibv_cq* cq, Pair& pair, ibv_wc completion, std::uint32_t frees) {
    auto& queue = *static_cast<Queue*>(cq);
    if (std::ssize(queue.entries) >= queue.cqe) ++state.misuses;
    completion.vendor_err = completion.status != IBV_WC_SUCCESS ? kVendorError : 0;
    queue.entries.push_back({completion, &pair, frees});
    if (!std::exchange(queue.is_armed, false)) return;
    static_cast<Channel*>(queue.channel)->events.push_back(cq);
    ::eventfd_write(queue.channel->fd, 1);
  }

  /// The first request gets `status`, and all else is flushed.
  void fail(Pair& pair, ibv_wc_status status) {
    pair.state = IBV_QPS_ERR;
    while (!pair.sends.empty()) finish(pair, std::exchange(status, IBV_WC_WR_FLUSH_ERR));
    ibv_wc flushed{};
    flushed.status = IBV_WC_WR_FLUSH_ERR;
    for (; pair.receives > 0; --pair.receives) complete(pair.recv_cq, pair, flushed, 0);
  }

 private:
  Nic() {
    std::thread([this] { run(); }).detach();
  }

  void run() {
    for (std::vector<Pair*> busy;; std::this_thread::yield()) {
      std::unique_lock lock(mutex);
      work.wait(lock, [&] {
        busy.clear();
        for (auto& [number, pair] : pairs) {
          if (!pair.sends.empty() && can_move(pair)) busy.push_back(&pair);
        }
        return !busy.empty();
      });
      Pair& pair = *busy[random() % busy.size()];
      for (auto steps = 1 + random() % 12; steps > 0 && !pair.sends.empty() && can_move(pair); --steps) step(pair);
    }
  }

  /// Packets for a queue pair that is gone get no answer, and the retries outlast any test.
  bool can_move(const Pair& pair) const {
    if (state.is_paused || pair.has_lost_packet) return false;
    const auto peer = pairs.find(pair.attributes.dest_qp_num);
    if (peer == pairs.end() || peer->second.state < IBV_QPS_RTR || peer->second.state == IBV_QPS_ERR) return false;
    return !is_held(pair.sends.front());
  }

  bool is_held(const Request& request) const {
    const auto lies_in = [&](std::uint64_t address) {
      return address - reinterpret_cast<std::uintptr_t>(state.held.data()) < state.held.size();
    };
    return lies_in(request.source.addr) || lies_in(request.wr.wr.rdma.remote_addr);
  }

  bool covers(std::uint32_t key, const Pair& pair, std::uint64_t address, std::uint32_t bytes, int access) const {
    const auto found = regions.find(key);
    if (found == regions.end()) return false;
    const Region& region = found->second;
    const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(region.addr);
    return region.pd == pair.pd && (region.access & access) == access && offset <= region.length &&
           bytes <= region.length - offset;
  }

  void step(Pair& pair) {
    Request& later = pair.sends[random() % std::min<std::size_t>(pair.sends.size(), 4)];
    const bool overtakes =
        pair.reorders_writes && !later.pieces.empty() && !is_held(later) && &later != &pair.sends.front();
    Request& request = overtakes ? later : pair.sends.front();
    Pair& peer = pairs.at(pair.attributes.dest_qp_num);
    const std::uint32_t bytes = request.source.length;
    const auto& [address, key] = request.wr.wr.rdma;
    if (state.fault != IBV_WC_SUCCESS && bytes >= state.fault_from_bytes) return fail(pair, state.fault);
    if (peer.attributes.rq_psn != pair.attributes.sq_psn || peer.attributes.pkey_index != pair.attributes.pkey_index)
      return fail(pair, IBV_WC_RETRY_EXC_ERR);
    if (!request.pieces.empty()) {
      if (request.inlined.empty() && !covers(request.source.lkey, pair, request.source.addr, bytes, 0))
        return fail(pair, IBV_WC_LOC_PROT_ERR);
      if (!covers(key - 1, peer, address, bytes, IBV_ACCESS_REMOTE_WRITE)) {
        fail(peer, IBV_WC_WR_FLUSH_ERR);
        return fail(pair, IBV_WC_REM_ACCESS_ERR);
      }
      // NOLINTBEGIN(performance-no-int-to-ptr): verbs has addresses as numbers
      const std::byte* from =
          request.inlined.empty() ? reinterpret_cast<const std::byte*>(request.source.addr) : request.inlined.data();
      auto* const to = reinterpret_cast<std::byte*>(address);
      // NOLINTEND(performance-no-int-to-ptr)
      const std::uint32_t offset = request.pieces.back();
      std::memcpy(to + offset, from + offset, std::min(request.piece_bytes, bytes - offset));
      if (state.spoils_plain_writes && request.wr.opcode == IBV_WR_RDMA_WRITE && bytes > 1000)
        to[offset] ^= std::byte{1};
      std::atomic_thread_fence(std::memory_order_release);
      request.pieces.pop_back();
      if (overtakes || !request.pieces.empty()) return;
    }
    if (request.wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
      if (peer.receives == 0) return fail(pair, IBV_WC_RNR_RETRY_EXC_ERR);
      --peer.receives;
      ibv_wc received{};
      received.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
      received.imm_data = request.wr.imm_data;
      complete(peer.recv_cq, peer, received, 0);
    }
    finish(pair, IBV_WC_SUCCESS);
  }

  void finish(Pair& pair, ibv_wc_status status) {
    const Request& request = pair.sends.front();
    state.bytes_in_flight -= request.source.length;
    ++pair.unsignalled;
    if (status != IBV_WC_SUCCESS || (request.wr.send_flags & IBV_SEND_SIGNALED) != 0) {
      ibv_wc completion{};
      completion.wr_id = request.wr.wr_id;
      completion.status = status;
      complete(pair.send_cq, pair, completion, std::exchange(pair.unsignalled, 0));
    }
    pair.sends.pop_front();
  }
};

/// Holds the NIC still, and wakes it afterwards.
struct Locked {
  ~Locked() { nic.work.notify_one(); }

  Nic& nic = Nic::get();
  std::lock_guard<std::mutex> lock{nic.mutex};
};

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** refused) {
  const Locked locked;
  Nic& nic = locked.nic;
  auto& pair = *static_cast<Pair*>(qp);
  if (first->num_sge != 0 || first->opcode != IBV_WR_RDMA_WRITE) {
    ++nic.state.posts;
    for (const ibv_send_wr* each = first; each != nullptr; each = each->next) ++nic.state.writes;
  }
  pair.has_lost_packet = std::exchange(nic.state.loses_next_post, false);
  for (ibv_send_wr* wr = first; wr != nullptr; wr = wr->next) {
    const ibv_sge source = wr->num_sge != 0 ? wr->sg_list[0] : ibv_sge{};
    const bool is_inline = (wr->send_flags & IBV_SEND_INLINE) != 0;
    const bool is_full = pair.places_taken == pair.cap.max_send_wr;
    // To mlx5, an element of no bytes is one of 2 GiB.
    if (is_full || pair.state < IBV_QPS_RTS || wr->num_sge > 1 || (wr->num_sge == 1 && source.length == 0) ||
        (is_inline && source.length > pair.cap.max_inline_data)) {
      ++nic.state.misuses;
      *refused = wr;
      return is_full ? ENOMEM : EINVAL;
    }
    ++pair.places_taken;
    Request& request = pair.sends.emplace_back(Request{*wr, source, {}, {}, (source.length + 7) / 8});
    const auto* const bytes = reinterpret_cast<const std::byte*>(source.addr);  // NOLINT(performance-no-int-to-ptr)
    if (is_inline) request.inlined.assign(bytes, bytes + source.length);
    for (std::uint32_t offset = 0; offset < source.length; offset += request.piece_bytes)
      request.pieces.push_back(offset);
    std::ranges::shuffle(request.pieces, nic.random);
    nic.state.bytes_in_flight += source.length;
    nic.state.max_bytes_in_flight = std::max(nic.state.max_bytes_in_flight, nic.state.bytes_in_flight);
  }
  if (pair.state == IBV_QPS_ERR) nic.fail(pair, IBV_WC_WR_FLUSH_ERR);
  return 0;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** refused) {
  const Locked locked;
  auto& pair = *static_cast<Pair*>(qp);
  if (pair.state != IBV_QPS_RESET && pair.receives < pair.cap.max_recv_wr) return ++pair.receives, 0;
  ++locked.nic.state.misuses;
  *refused = wr;
  return ENOMEM;
}

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
  const std::lock_guard lock(Nic::get().mutex);
  auto& entries = static_cast<Queue*>(cq)->entries;
  int count = 0;
  for (; count < most && !entries.empty(); entries.pop_front()) {
    completions[count++] = entries.front().completion;
    entries.front().pair->places_taken -= entries.front().frees;
  }
  return count;
}

int req_notify_cq(ibv_cq* cq, int /*solicited_only*/) {
  const Locked locked;
  static_cast<Queue*>(cq)->is_armed = true;
  return 0;
}

int number_of(const ibv_context* context) { return context->device->name[4] - '0'; }

bool has_exactly(int mask, int required) { return mask == (IBV_QP_STATE | required); }

bool may_change(const Pair& pair, const ibv_qp_attr& to, int mask, const State& state) {
  switch (to.qp_state) {
    case IBV_QPS_INIT:
      return pair.state == IBV_QPS_RESET && has_exactly(mask, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) &&
             to.port_num == 1 && to.pkey_index < kPartitions;
    case IBV_QPS_RTR:
      return pair.state == IBV_QPS_INIT && (to.ah_attr.is_global != 0 || !state.requires_route_header) &&
             has_exactly(mask, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    case IBV_QPS_RTS:
      return pair.state == IBV_QPS_RTR && to.timeout < 32 &&
             has_exactly(
                 mask, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
    default: return false;
  }
}

}  // namespace

void with_state(const std::function<void(State&)>& use) {
  const Locked locked;
  locked.nic.state.regions.clear();
  for (const auto& [key, region] : locked.nic.regions)
    locked.nic.state.regions.emplace_back(static_cast<const std::byte*>(region.addr), region.length);
  use(locked.nic.state);
}

// Like rdma-core before 32, it has no _ibv_query_gid_ex. Soft-RoCE tests a library that has.
#pragma GCC visibility push(default)
extern "C" {

int ibv_fork_init() { return 0; }

ibv_device** ibv_get_device_list(int* /*count*/) {
  static std::array<ibv_device, kDevices> devices = [] {
    std::array<ibv_device, kDevices> all{};
    for (int i = 0; i < kDevices; ++i) std::snprintf(all[i].name, sizeof all[i].name, "fake%d", i);
    return all;
  }();
  auto** const list = new ibv_device*[kDevices + 1]();
  for (int i = 0; i < kDevices; ++i) list[i] = &devices[i];
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

ibv_context* ibv_open_device(ibv_device* device) {
  auto* const context = new ibv_context{};
  context->device = device;
  context->async_fd = ::eventfd(0, EFD_CLOEXEC);
  context->num_comp_vectors = 4;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.poll_cq = poll_cq;
  context->ops.req_notify_cq = req_notify_cq;
  return context;
}

int ibv_close_device(ibv_context* context) {
  ::close(context->async_fd);
  delete context;
  return 0;
}

int ibv_query_port(ibv_context* context, std::uint8_t port, _compat_ibv_port_attr* compatible) {
  const Locked locked;
  auto& attributes = *reinterpret_cast<ibv_port_attr*>(compatible);
  attributes.state = IBV_PORT_ACTIVE;
  attributes.active_mtu = IBV_MTU_4096;
  attributes.gid_tbl_len = 2;
  attributes.lid = number_of(context) + 1;
  attributes.link_layer = IBV_LINK_LAYER_INFINIBAND;
  attributes.flags = locked.nic.state.requires_route_header ? IBV_QPF_GRH_REQUIRED : 0;
  return port == 1 ? 0 : EINVAL;
}

/// On InfiniBand, an unused entry has the subnet's prefix and no GUID.
int ibv_query_gid(ibv_context* context, std::uint8_t /*port*/, int index, ibv_gid* gid) {
  *gid = {.raw = {0xfe, 0x80}};
  if (index == 0) gid->raw[15] = number_of(context) + 1;
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) { return new ibv_pd{context, 0}; }
int ibv_dealloc_pd(ibv_pd* pd) { return delete pd, 0; }

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, std::size_t bytes, int access) {
  const Locked locked;
  Nic& nic = locked.nic;
  if ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && (access & IBV_ACCESS_LOCAL_WRITE) == 0) return errno = EINVAL, nullptr;
  if (nic.state.locked_bytes + bytes > nic.state.memlock_bytes) return errno = ENOMEM, nullptr;
  nic.state.locked_bytes += bytes;
  const std::uint32_t key = nic.next_number += 2;
  return &(nic.regions[key] = {{pd->context, pd, address, bytes, 0, key, key + 1}, access});
}

int ibv_dereg_mr(ibv_mr* region) {
  const Locked locked;
  locked.nic.state.locked_bytes -= region->length;
  locked.nic.regions.erase(std::uint32_t{region->lkey});
  return 0;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return new Channel{{context, ::eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE), 0}, {}};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  ::close(channel->fd);
  delete static_cast<Channel*>(channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* context, int depth, void* /*owner*/, ibv_comp_channel* channel, int vector) {
  if (vector < 0 || vector >= context->num_comp_vectors) return errno = EINVAL, nullptr;
  auto* const queue = new Queue{};
  queue->context = context;
  queue->channel = channel;
  queue->cqe = depth;
  return queue;
}

int ibv_destroy_cq(ibv_cq* cq) { return delete static_cast<Queue*>(cq), 0; }

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** /*owner*/) {
  eventfd_t one = 0;
  if (::eventfd_read(channel->fd, &one) != 0) return -1;
  const Locked locked;
  std::deque<ibv_cq*>& events = static_cast<Channel*>(channel)->events;
  *cq = events.front();
  events.pop_front();
  return 0;
}

void ibv_ack_cq_events(ibv_cq* /*cq*/, unsigned /*count*/) {}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* wanted) {
  const Locked locked;
  if (wanted->cap.max_inline_data > kMaxInlineBytes || wanted->qp_type != IBV_QPT_RC) return errno = EINVAL, nullptr;
  const std::uint32_t number = locked.nic.next_number += 2;
  Pair& pair = locked.nic.pairs[number];
  pair.context = pd->context;
  pair.pd = pd;
  pair.send_cq = wanted->send_cq;
  pair.recv_cq = wanted->recv_cq;
  pair.qp_num = number;
  pair.cap = wanted->cap;
  pair.reorders_writes = locked.nic.state.reorders_writes;
  return &pair;
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* to, int mask) {
  const Locked locked;
  auto& pair = *static_cast<Pair*>(qp);
  if (!may_change(pair, *to, mask, locked.nic.state)) return EINVAL;
  pair.state = to->qp_state;
  ibv_qp_attr& own = pair.attributes;
  if (pair.state == IBV_QPS_INIT) own.pkey_index = to->pkey_index;
  if (pair.state == IBV_QPS_RTR) own.ah_attr = to->ah_attr, own.dest_qp_num = to->dest_qp_num, own.rq_psn = to->rq_psn;
  if (pair.state != IBV_QPS_RTS) return 0;
  own.sq_psn = to->sq_psn, own.timeout = to->timeout, own.retry_cnt = to->retry_cnt;
  locked.nic.state.connections.push_back(own);
  return 0;
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attributes, int /*mask*/, ibv_qp_init_attr* /*initial*/) {
  const Locked locked;
  attributes->qp_state = qp->state;
  return 0;
}

int ibv_destroy_qp(ibv_qp* qp) {
  const Locked locked;
  for (const Request& request : static_cast<Pair*>(qp)->sends)
    locked.nic.state.bytes_in_flight -= request.source.length;
  locked.nic.pairs.erase(std::uint32_t{qp->qp_num});
  return 0;
}

const char* ibv_wc_status_str(ibv_wc_status status) {
  return status == IBV_WC_RETRY_EXC_ERR    ? "transport retry counter exceeded"
         : status == IBV_WC_REM_ACCESS_ERR ? "remote access error"
                                           : "unknown";
}

int ibv_get_async_event(ibv_context* /*context*/, ibv_async_event* /*event*/) { return errno = EAGAIN, -1; }
void ibv_ack_async_event(ibv_async_event* /*event*/) {}
const char* ibv_event_type_str(ibv_event_type /*event*/) { return "unknown"; }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace rw::test::fake_verbs
