// The C API of the peer transport.
#include "api/handle.hpp"
#include "gpu/p2p/peer_transport.hpp"

using rw::Duration;
using rw::Status;
using rw::gpu::p2p::PeerTransport;

struct rw_peer {
  std::unique_ptr<rw::gpu::p2p::PeerTransport> transport;
};

namespace {

/// Runs `body(timeout)`, if `result` has somewhere to go.
rw_status with_timeout(const char* function, const void* result, const char* name, auto body) {
  return rw::api::guarded(nullptr, function, [&]() -> rw::Status {
    RW_TRY(rw::api::require(result, name));
    RW_ASSIGN(const rw::Settings settings, rw::read_settings(nullptr, rw::process_environment));
    return body(settings.timeout);
  });
}

rw_status with_peer(const rw_peer* peer, const char* function, auto body) {
  return rw::api::guarded(nullptr, function, [&]() -> rw::Status {
    RW_TRY(rw::api::require(peer, "peer"));
    return body(*peer->transport);
  });
}

}  // namespace

rw_status rw_device_count(int* count) {
  if (count != nullptr) *count = 0;
  return with_timeout(__func__, count, "count", [&](Duration timeout) -> rw::Status {
    RW_ASSIGN(*count, rw::gpu::p2p::count_devices(timeout));
    return {};
  });
}

rw_status rw_device_uuid(int device, char uuid[RW_UUID_BYTES]) {
  return with_timeout(__func__, uuid, "uuid", [&](Duration timeout) -> rw::Status {
    RW_ASSIGN(const std::string text, rw::gpu::p2p::device_uuid(device, timeout));
    uuid[text.copy(uuid, RW_UUID_BYTES - 1)] = '\0';
    return {};
  });
}

rw_status rw_peer_available(int near, int far, int* available) {
  if (available != nullptr) *available = 0;
  return with_timeout(__func__, available, "available", [&](Duration timeout) -> rw::Status {
    RW_ASSIGN(*available, rw::gpu::p2p::claims_peer_access(near, far, timeout));
    return {};
  });
}

rw_status rw_peer_open(int near, int far, rw_peer** peer) {
  if (peer != nullptr) *peer = nullptr;
  return with_timeout(__func__, peer, "peer", [&](Duration timeout) -> rw::Status {
    RW_ASSIGN(auto transport, rw::gpu::p2p::open_peer_transport(near, far, timeout));
    *peer = new rw_peer{std::move(transport)};
    return {};
  });
}

void rw_peer_release(rw_peer* peer) { delete peer; }

rw_status rw_peer_send(rw_peer* peer, void* far_out, const void* near_in, size_t bytes, void* stream) {
  return with_peer(peer, __func__,
                   [&](rw::gpu::p2p::PeerTransport& pair) { return pair.copy(far_out, near_in, bytes, stream); });
}

rw_status rw_peer_recv(rw_peer* peer, void* near_out, const void* far_in, size_t bytes, void* stream) {
  return with_peer(peer, __func__,
                   [&](rw::gpu::p2p::PeerTransport& pair) { return pair.copy(near_out, far_in, bytes, stream); });
}

rw_status rw_peer_ready(const rw_peer* peer, int* ready) {
  return with_peer(peer, __func__, [&](rw::gpu::p2p::PeerTransport& pair) -> rw::Status {
    RW_TRY(rw::api::require(ready, "ready"));
    RW_ASSIGN(*ready, pair.is_ready());
    return {};
  });
}

rw_status rw_peer_synchronize(const rw_peer* peer) {
  return with_peer(peer, __func__, [](rw::gpu::p2p::PeerTransport& pair) { return pair.synchronize(); });
}

rw_status rw_peer_describe(const rw_peer* peer, rw_peer_link* link) {
  return with_peer(peer, __func__, [&](rw::gpu::p2p::PeerTransport& pair) -> rw::Status {
    if (link == nullptr || link->struct_size < sizeof *link) {
      return rw::invalid_argument("link must point to an rw_peer_link whose struct_size is sizeof(rw_peer_link)");
    }
    *link = pair.link();
    return {};
  });
}

rw_status rw_peer_export(const void* buffer, rw_peer_ticket* ticket) {
  return with_timeout(__func__, ticket, "ticket", [&](Duration timeout) -> rw::Status {
    RW_ASSIGN(*ticket, rw::gpu::p2p::make_ticket(buffer, timeout));
    return {};
  });
}

rw_status rw_peer_map(rw_peer* peer, const rw_peer_ticket* ticket, void** buffer) {
  return with_peer(peer, __func__, [&](rw::gpu::p2p::PeerTransport& pair) -> rw::Status {
    RW_TRY(rw::api::require(ticket, "ticket"));
    RW_TRY(rw::api::require(buffer, "buffer"));
    RW_ASSIGN(*buffer, pair.map(*ticket));
    return {};
  });
}

rw_status rw_peer_unmap(rw_peer* peer, void* buffer) {
  return with_peer(peer, __func__, [&](rw::gpu::p2p::PeerTransport& pair) { return pair.unmap(buffer); });
}
