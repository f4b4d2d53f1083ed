// The thread that carries mailboxes between ranks whose GPUs cannot reach each other. To the kernels a proxied peer
// looks like any other: they fill a slot in pinned host memory and set its signal, and find the peer's slot and signal
// beside it. The proxy sends each slot as two messages, its header and its payload, over a private communicator. So it
// has that communicator's links, relays and failure handling, and it calls nothing in CUDA.
//
// It needs no credits of its own. A kernel refills a slot only after the peer has signalled the next step, which the
// peer does only after this slot has reached it and been read.
#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "comm/communicator.hpp"
#include "gpu/kernels/arguments.hpp"

namespace rw::comm::device {

class Proxy {
 public:
  /// `device_comm` has the host's addresses, and its memory must outlive the proxy.
  Proxy(std::unique_ptr<Communicator> network, const gpu::kernels::DeviceComm& device_comm);

  /// Returns once every slot that a kernel has signalled has left, or the kernels have been stopped.
  ~Proxy();

  /// Why the proxy has stopped the kernels, if it has. Any thread may call it.
  Status check() const;

 private:
  struct Peer {
    int rank;
    std::vector<std::uint32_t> sent;  ///< The last step, by channel.
    std::vector<std::uint32_t> received;
    std::vector<host::Request*> leaving = {};  ///< Oldest first.
    gpu::kernels::SlotHeader header = {};
    host::Request* arriving = nullptr;
    bool has_header = false;
  };

  bool is_stopped() const;
  void run();
  Status carry();
  Status send_ready_slots(Peer& peer);
  Status receive_slots(Peer& peer);
  Status retire_sends(Peer& peer);
  Status check_header(const Peer& peer) const;
  Status send(Peer& peer, const void* data, std::size_t bytes);
  Status receive(Peer& peer, void* data, std::size_t bytes);

  std::unique_ptr<Communicator> network_;
  const gpu::kernels::DeviceComm device_comm_;
  std::vector<Peer> peers_;
  std::uint64_t messages_ = 0;  ///< Started or finished; it tells that something moves.
  std::atomic<bool> is_closing_ = false;
  std::atomic<bool> has_failed_ = false;
  Status failure_;
  std::thread thread_;
};

}  // namespace rw::comm::device
