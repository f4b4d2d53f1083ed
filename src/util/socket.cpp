#include "util/socket.hpp"

#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/tcp.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "util/text.hpp"

namespace rw {
namespace {

/// Peers learn of a death from the hang-up of its sockets, which a forked child (a data loader, say) would hold open.
/// So the child's copies are replaced by /dev/null; closing them would free numbers that its Sockets still own.
class OpenSockets {
 public:
  static OpenSockets& all() {
    static auto* const sockets = new OpenSockets;  // never destroyed: a Socket may outlive static objects
    return *sockets;
  }

  void add(int fd) {
    const std::lock_guard lock(mutex_);
    fds_.insert(fd);
  }

  void remove(int fd) {
    const std::lock_guard lock(mutex_);
    fds_.erase(fd);
  }

 private:
  OpenSockets() {
    pthread_atfork([] { all().mutex_.lock(); }, [] { all().mutex_.unlock(); }, [] { all().disown_in_child(); });
  }

  void disown_in_child() {
    if (const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC)); null) {
      for (const int fd : fds_) ::dup3(null.get(), fd, O_CLOEXEC);
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::set<int> fds_;
};

struct RawAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

using AddressList = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Result<AddressList> look_up(const std::string& host, std::uint16_t port, int flags) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
    return make_error(RW_ERROR_UNAVAILABLE, "cannot resolve '{}': {}", host, ::gai_strerror(error));
  }
  return AddressList(found, ::freeaddrinfo);
}

Result<RawAddress> to_raw(const Address& address) {
  RawAddress raw;
  if (address.is_unix()) {
    auto& name = reinterpret_cast<sockaddr_un&>(raw.storage);
    if (address.host.size() > sizeof name.sun_path) return invalid_argument("{} is too long a name", address.host);
    name.sun_family = AF_UNIX;
    address.host.copy(name.sun_path + 1, std::string::npos, 1);
    raw.length = offsetof(sockaddr_un, sun_path) + address.host.size();
  } else {
    RW_ASSIGN(const AddressList found, look_up(address.host, address.port, AI_NUMERICHOST));
    std::memcpy(&raw.storage, found->ai_addr, found->ai_addrlen);
    raw.length = found->ai_addrlen;
  }
  return raw;
}

Address from_raw(const sockaddr* raw, socklen_t length) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (raw->sa_family == AF_UNIX || ::getnameinfo(raw, length, host.data(), host.size(), port.data(), port.size(),
                                                 NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  std::string_view ip = host.data();
  constexpr std::string_view kMappedIpv4 = "::ffff:";
  if (ip.starts_with(kMappedIpv4) && ip.find('.') != std::string_view::npos) ip.remove_prefix(kMappedIpv4.size());
  return {std::string(ip), parse_number<std::uint16_t>(port.data()).value_or(0)};
}

Result<Socket> open_socket(int family) {
  Fd fd(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) return system_error("open a socket");
  return Socket(std::move(fd));
}

void set_option(const Socket& socket, int level, int option, int value) {
  ::setsockopt(socket.fd(), level, option, &value, sizeof value);
}

bool bind_to_interface(const Socket& socket, const std::string& name) {
  return ::setsockopt(socket.fd(), SOL_SOCKET, SO_BINDTODEVICE, name.data(), name.size()) == 0;
}

/// 0, or the reason as an errno value.
int leave_from(const Socket& socket, const SocketSource& source) {
  if (!source.interface.empty() && !bind_to_interface(socket, source.interface)) return errno;
  if (source.ip.empty()) return 0;
  Result<RawAddress> raw = to_raw({source.ip, 0});
  if (!raw.ok()) return EADDRNOTAVAIL;
  set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  return ::bind(socket.fd(), raw->get(), raw->length) == 0 ? 0 : errno;
}

ucred credentials_of_peer(const Socket& socket) {
  ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
  socklen_t length = sizeof peer;
  ::getsockopt(socket.fd(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
  return peer;
}

/// Abstract names have no permissions, so each end of a Unix connection checks the other's user.
bool prepare_connection(const Socket& socket, int family) {
  if (family == AF_UNIX) return credentials_of_peer(socket).uid == ::geteuid();
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return true;
}

/// 0, or the reason as an errno value.
int finish_connecting(const Socket& socket, RawAddress& raw, Deadline deadline) {
  while (::connect(socket.fd(), raw.get(), raw.length) != 0) {
    if (errno == EINPROGRESS) {
      if (!wait_for(socket.fd(), POLLOUT, deadline)) return ETIMEDOUT;
      int error = 0;
      socklen_t length = sizeof error;
      return ::getsockopt(socket.fd(), SOL_SOCKET, SO_ERROR, &error, &length) == 0 ? error : errno;
    }
    if (!would_block()) return errno;
    if (deadline.passed()) return ETIMEDOUT;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // a Unix listener's backlog is full
  }
  return 0;
}

}  // namespace

std::string Address::text() const {
  if (is_unix()) return host;
  if (host.empty()) return fmt::format("port {}", port);
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

Socket::Socket(Fd fd) : fd_(std::move(fd)) {
  if (fd_) OpenSockets::all().add(fd_.get());
}

Socket& Socket::operator=(Socket other) noexcept {
  std::swap(fd_, other.fd_);
  return *this;
}

Socket::~Socket() {
  if (fd_) OpenSockets::all().remove(fd_.get());
}

Result<Socket> Socket::listen(const Address& address) {
  RW_ASSIGN(Socket socket, bind(address));
  RW_TRY(socket.start_listening());
  return socket;
}

Result<Socket> Socket::listen_within(const std::string& host, const PortRange& ports) {
  if (ports.first == 0) return listen({host});
  std::vector<int> order(ports.last - ports.first + 1);
  std::iota(order.begin(), order.end(), ports.first);
  std::stable_partition(order.begin(), order.end(), [&](int port) { return port != ports.meeting; });
  for (const int port : order) {
    Result<Socket> socket = listen({host, static_cast<std::uint16_t>(port)});
    if (socket.status().error_number() != EADDRINUSE) return socket;
  }
  return make_error(RW_ERROR_UNAVAILABLE,
                    "every port of RANKWIRE_PORTS={}-{} is in use; each rank of a host needs one for each "
                    "communicator that is not a split",
                    ports.first, ports.last);
}

Status Socket::start_listening() const {
  return ::listen(fd(), SOMAXCONN) == 0 ? Status() : system_error("listen for connections");
}

Result<Socket> Socket::bind(const Address& address) {
  const bool everywhere = address.host.empty();
  const char* wildcard = everywhere && open_socket(AF_INET6).ok() ? "::" : "0.0.0.0";
  RW_ASSIGN(RawAddress raw, to_raw(everywhere ? Address{wildcard, address.port} : address));
  RW_ASSIGN(Socket socket, open_socket(raw.storage.ss_family));
  if (raw.storage.ss_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (address.port != 0) set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (::bind(socket.fd(), raw.get(), raw.length) != 0) {
    const int cause = errno;
    Error error = system_error(fmt::format("listen on {}", address.text()), cause);
    if (cause == EADDRINUSE) error.code = RW_ERROR_UNAVAILABLE;
    return error;
  }
  return socket;
}

Result<Socket> Socket::listen_also_on(const std::string& interface) const {
  RawAddress raw;
  if (::getsockname(fd(), raw.get(), &raw.length) != 0) return system_error("find a listener's port");
  RW_ASSIGN(Socket socket, open_socket(raw.storage.ss_family));
  if (raw.storage.ss_family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  set_option(*this, SOL_SOCKET, SO_REUSEPORT, 1);
  set_option(socket, SOL_SOCKET, SO_REUSEPORT, 1);
  if (!bind_to_interface(socket, interface) || ::bind(socket.fd(), raw.get(), raw.length) != 0) {
    return system_error("listen on " + interface);
  }
  RW_TRY(socket.start_listening());
  return socket;
}

Result<Socket> Socket::connect(const Address& address, Deadline deadline, const SocketSource& source) {
  RW_ASSIGN(RawAddress raw, to_raw(address));
  RW_ASSIGN(Socket socket, open_socket(raw.storage.ss_family));
  int cause = leave_from(socket, source);
  if (cause == 0) cause = finish_connecting(socket, raw, deadline);
  if (cause == 0 && !prepare_connection(socket, raw.storage.ss_family)) cause = EACCES;
  if (cause == 0) return socket;
  Error error = system_error(fmt::format("connect to {}", address.text()), cause);
  error.code = RW_ERROR_UNAVAILABLE;
  return error;
}

Result<Socket> Socket::accept() const {
  for (;;) {
    RawAddress peer;
    Fd accepted(::accept4(fd(), peer.get(), &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!accepted) {
      if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) return system_error("accept a connection");
      return Socket();
    }
    Socket socket(std::move(accepted));
    if (prepare_connection(socket, peer.storage.ss_family)) return socket;
  }
}

Address Socket::local_address() const {
  RawAddress raw;
  return ::getsockname(fd(), raw.get(), &raw.length) == 0 ? from_raw(raw.get(), raw.length) : Address{};
}

Address Socket::peer_address() const {
  RawAddress raw;
  return ::getpeername(fd(), raw.get(), &raw.length) == 0 ? from_raw(raw.get(), raw.length) : Address{"unknown"};
}

int Socket::peer_process() const { return credentials_of_peer(*this).pid; }

bool Socket::is_acknowledged() const {
  tcp_info info{};
  socklen_t length = sizeof info;
  return ::getsockopt(fd(), IPPROTO_TCP, TCP_INFO, &info, &length) == 0 && info.tcpi_retransmits == 0 &&
         info.tcpi_probes < 2;
}

std::string Socket::exit_interface() const {
  std::array<char, IF_NAMESIZE + 1> bound{};
  socklen_t length = IF_NAMESIZE;
  ::getsockopt(fd(), SOL_SOCKET, SO_BINDTODEVICE, bound.data(), &length);
  return bound[0] != '\0' ? bound.data() : interface_toward(peer_address().host, local_address().host);
}

void allow_all_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

bool wait_for(std::span<pollfd> events, Deadline deadline) {
  for (;;) {
    const int ready = ::poll(events.data(), events.size(), deadline.left_ms());
    if (ready > 0) return true;
    if (ready == 0 ? deadline.passed() : errno != EINTR) return false;
  }
}

bool wait_for(int fd, short events, Deadline deadline) {
  pollfd event{fd, events, 0};
  return wait_for({&event, 1}, deadline);
}

Result<std::vector<std::string>> resolve(const std::string& host) {
  RW_ASSIGN(const AddressList found, look_up(host, 0, 0));
  std::vector<std::string> ips;
  for (const addrinfo* entry = found.get(); entry != nullptr; entry = entry->ai_next) {
    ips.push_back(from_raw(entry->ai_addr, entry->ai_addrlen).host);
  }
  return ips;
}

bool is_loopback(const std::string& host) {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host == "::1" || (numeric && host.starts_with("127."));
}

/// Binding would not tell: under ip_nonlocal_bind any address can be bound.
bool is_local(const std::string& ip) {
  if (is_loopback(ip) || ip == "0.0.0.0" || ip == "::") return true;
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) return own_address_toward(ip) == ip;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    if (family != AF_INET && family != AF_INET6) continue;
    if (from_raw(entry->ifa_addr, family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6)).host == ip)
      return true;
  }
  return false;
}

}  // namespace rw
