// Stream sockets. All are non-blocking, and none survives an exec or a fork.
#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "util/deadline.hpp"
#include "util/fd.hpp"
#include "util/status.hpp"

namespace rw {

/// A numeric IP address and port, or an abstract Unix socket, whose name starts with '@' and leaves no file behind.
struct Address {
  std::string host;
  std::uint16_t port = 0;

  bool is_unix() const { return host.starts_with('@'); }
  std::string text() const;
  void fields(auto& archive) { archive(host, port); }
};

/// Where a connection leaves from. The routing table chooses whatever is empty.
struct SocketSource {
  std::string ip = {};
  std::string interface = {};
};

/// The TCP ports that a listener may choose from. Any, if `first` is 0.
struct PortRange {
  int first = 0;
  int last = 0;
  int meeting = 0;  ///< Taken last, because the job's next meeting needs it.
};

class Socket {
 public:
  Socket() = default;
  explicit Socket(Fd fd);
  Socket(Socket&&) noexcept = default;
  Socket& operator=(Socket other) noexcept;
  ~Socket();

  /// RW_ERROR_UNAVAILABLE if the address is taken. An empty host means every interface, and port 0 any free port.
  static Result<Socket> listen(const Address& address);

  /// On a free port of the range. RW_ERROR_UNAVAILABLE if there is none.
  static Result<Socket> listen_within(const std::string& host, const PortRange& ports);

  /// The two halves of `listen`, for holding a port without yet being reachable on it.
  static Result<Socket> bind(const Address& address);
  Status start_listening() const;

  /// Another listener on this one's port, for connections that come in through `interface`. They answer through it too,
  /// where the routing table would send all answers through the first interface of a subnet.
  Result<Socket> listen_also_on(const std::string& interface) const;

  /// RW_ERROR_UNAVAILABLE if nobody answers there.
  static Result<Socket> connect(const Address& address, Deadline deadline, const SocketSource& source = {});

  /// An empty socket if no connection is waiting. Unix connections from another user are dropped.
  Result<Socket> accept() const;

  Address local_address() const;
  Address peer_address() const;
  /// The process at the other end of a Unix connection.
  int peer_process() const;
  /// False while the peer's host leaves what we sent unacknowledged. A kernel acknowledges for a stopped process too.
  bool is_acknowledged() const;
  /// The interface by which this connection's packets leave. Empty if that cannot be told.
  std::string exit_interface() const;
  int fd() const { return fd_.get(); }
  explicit operator bool() const { return static_cast<bool>(fd_); }

 private:
  Fd fd_;
};

/// poll(2) until the deadline, through signals. False if nothing happened.
bool wait_for(std::span<pollfd> events, Deadline deadline);
bool wait_for(int fd, short events, Deadline deadline);

/// True after a socket call that failed only because it would have had to wait.
inline bool would_block() { return errno == EAGAIN || errno == EINTR; }

/// The numeric addresses of a host name.
Result<std::vector<std::string>> resolve(const std::string& host);

bool is_loopback(const std::string& host);

/// Whether this numeric address belongs to one of this host's interfaces.
bool is_local(const std::string& ip);

/// The address from which the routing table would send to `host`. Nothing is sent. Empty if there is no route.
std::optional<std::string> own_address_toward(const std::string& host);

/// The interface by which the routing table would send from one numeric address to another. Empty if there is no route.
std::string interface_toward(const std::string& ip, const std::string& source);

/// Raises the soft limit on descriptors to the hard one, as NCCL does: launchers pass on a login shell's 1,024.
void allow_all_descriptors();

/// Whether a numeric address is loopback, private, carrier-grade NAT, link-local or unique-local.
bool is_private(const std::string& ip);

/// Whether the routing table would send to a numeric address with no gateway. Nothing is sent.
bool is_on_link(const std::string& ip);

}  // namespace rw
