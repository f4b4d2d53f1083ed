#include "transport/pass_files.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

namespace rw::transport {
namespace {

/// One byte, with room for one descriptor beside it.
struct Message {
  Message() {
    header.msg_iov = &vector;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  char byte = 0;
  iovec vector{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

void try_to_send(Handover& handover) {
  Message message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = handover.to_send->get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (::sendmsg(handover.socket->fd(), &message.header, MSG_NOSIGNAL) == 1) {
    handover.to_send = nullptr;
  } else if (!would_block() && errno != ETOOMANYREFS) {
    handover.failure = system_error("send shared memory");
  }
}

void try_to_receive(Handover& handover) {
  Message message;
  const ssize_t received = ::recvmsg(handover.socket->fd(), &message.header, MSG_CMSG_CLOEXEC);
  if (received < 0 && would_block()) return;
  const cmsghdr* rights = received == 1 ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) {
    // The kernel drops a descriptor that our table has no room for.
    handover.failure = received == 1 ? system_error("receive shared memory", EMFILE)
                                     : make_error(RW_ERROR_LINK, "{}", kHungUpInHandover);
    return;
  }
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  handover.received = Fd(fd);
  handover.to_receive = false;
}

}  // namespace

bool pass_files(std::span<Handover> handovers, Deadline deadline) {
  for (;;) {
    std::vector<pollfd> pending;
    bool sends_remain = false;
    for (Handover& handover : handovers) {
      if (handover.is_pending() && handover.to_send != nullptr) try_to_send(handover);
      if (handover.is_pending() && handover.to_receive) try_to_receive(handover);
      if (!handover.is_pending()) continue;
      pending.push_back({handover.to_receive ? handover.socket->fd() : -1, POLLIN, 0});
      sends_remain = sends_remain || handover.to_send != nullptr;
    }
    if (pending.empty()) return true;
    if (deadline.passed()) return false;
    // No event says that the in-flight limit has room again.
    wait_for(pending, sends_remain ? deadline.at_most(std::chrono::milliseconds(1)) : deadline);
  }
}

}  // namespace rw::transport
