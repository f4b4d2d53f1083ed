#include "dropin/ticket.hpp"

#include <arpa/inet.h>
#include <sys/random.h>

#include <cstring>
#include <deque>
#include <mutex>

#include "plan/name_filter.hpp"
#include "topology/net/network.hpp"
#include "util/digest.hpp"

namespace rw::dropin {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kTicketOffset = sizeof(ncclUniqueId) / 2;
static_assert(sizeof(Ticket) == kTicketOffset && std::is_trivially_copyable_v<Ticket>);

constexpr std::array<char, 4> kTicketMagic = {'r', 'w', 'i', '1'};
constexpr Duration kMaxDial = 500ms;
constexpr Duration kOneHostDelay = 500ms;

std::size_t address_bytes(int family) { return family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr); }
int family_of(const std::string& ip) { return ip.find(':') == std::string::npos ? AF_INET : AF_INET6; }

/// Processes with the same one reach each other's abstract sockets.
std::uint64_t own_host() {
  const topology::system::SystemRoot root;
  return digest_of(root.text("/proc/sys/kernel/random/boot_id") + root.link_name("/proc/thread-self/ns/net"));
}

std::vector<std::string> own_ips(const Settings& settings) {
  const std::string master = settings.master ? settings.master->host : process_environment("MASTER_ADDR").value_or("");
  const std::string toward_master = master.empty() ? "" : own_address_toward(master).value_or("");
  const plan::NameFilter filter(settings.interfaces.text);
  std::vector<std::pair<std::array<bool, 5>, std::string>> ranked;
  for (const topology::net::NetworkInterface& interface :
       topology::net::read_network(topology::system::SystemRoot(), topology::net::live_addresses()).interfaces) {
    for (const topology::net::InterfaceAddress& address : interface.addresses) {
      if (!interface.is_up() || interface.loopback || address.is_link_local()) continue;
      ranked.push_back({{!filter.allows(interface.name), address.ip != toward_master, !interface.has_gateway,
                         family_of(address.ip) != AF_INET, interface.driver.empty()},
                        address.ip});
    }
  }
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::string> ips;
  for (auto& [faults, ip] : ranked) ips.push_back(std::move(ip));
  return ips;
}

/// Bound but not listening, so the kernel gives the port to nobody else, and the rank that serves can still take it.
Result<std::uint16_t> reserve_port(const PortRange& ports) {
  constexpr std::size_t kMaxReserved = 16;
  static std::mutex mutex;
  static auto* const reserved = new std::deque<Socket>;
  RW_ASSIGN(Socket socket, ports.first == 0 ? Socket::bind({}) : Socket::listen_within("", ports));
  const std::uint16_t port = std::exchange(socket, {}).local_address().port;
  RW_ASSIGN(socket, Socket::bind({"", port}));
  const std::lock_guard lock(mutex);
  reserved->push_back(std::move(socket));
  if (reserved->size() > kMaxReserved) reserved->pop_front();
  return port;
}

}  // namespace

Status Ticket::write_into(ncclUniqueId& id, const Settings& settings) {
  const std::span tail = std::span(id.internal).subspan(kTicketOffset);
  if (std::ranges::count(tail, 0) != std::ssize(tail)) return {};
  Ticket ticket;
  ticket.magic_ = kTicketMagic;
  ticket.host_ = own_host();
  RW_ASSIGN(ticket.port_, reserve_port(settings.ports));
  if (::getentropy(ticket.secret_.data(), ticket.secret_.size()) != 0) return system_error("make a key");
  for (const std::string& ip : own_ips(settings)) {
    if (ticket.address_count_ == 0) ticket.family_ = family_of(ip);
    const std::size_t offset = ticket.address_count_ * address_bytes(ticket.family_);
    if (offset < ticket.addresses_.size() && ::inet_pton(ticket.family_, ip.c_str(), &ticket.addresses_[offset]) == 1)
      ++ticket.address_count_;
  }
  std::memcpy(tail.data(), &ticket, sizeof ticket);
  return {};
}

Result<Ticket> Ticket::read_from(const ncclUniqueId& id) {
  Ticket ticket;
  std::memcpy(static_cast<void*>(&ticket), id.internal + kTicketOffset, sizeof ticket);
  if (ticket.magic_ == kTicketMagic &&
      ticket.address_count_ * address_bytes(ticket.family_) <= ticket.addresses_.size())
    return ticket;
  return invalid_argument(
      "the unique id has no address of Rankwire's: the process that made it lacks the drop-in, or has NCCL_COMM_ID "
      "set");
}

std::uint64_t Ticket::digest() const {
  return digest_of(bootstrap::Key().with({secret_.data(), secret_.size()}).sign({"name"}));
}

std::vector<std::string> Ticket::ips() const {
  std::vector<std::string> all;
  for (std::size_t i = 0; i < address_count_; ++i) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    ::inet_ntop(family_, &addresses_[i * address_bytes(family_)], text.data(), text.size());
    // Every host's docker0 has the same address.
    if (!is_local(text.data())) all.emplace_back(text.data());
  }
  return all;
}

Result<Socket> Ticket::dial(Deadline deadline) const {
  Result<Socket> socket =
      make_error(RW_ERROR_UNAVAILABLE, "the host that made the unique id has no address for this one");
  for (const std::string& ip : ips()) {
    socket = Socket::connect({ip, port_}, deadline.at_most(kMaxDial));
    // A refusal shows that this address leads there, and a later one may be that of a cable.
    if (socket.ok() || socket.status().error_number() == ECONNREFUSED) break;
  }
  return socket;
}

Result<std::unique_ptr<bootstrap::Bootstrap>> Ticket::meet(int rank, int size, const Settings& settings,
                                                           Duration timeout, bool is_first) const {
  RW_ASSIGN(const bootstrap::Key users, bootstrap::Key::read(settings.secret_file));
  if (size == 1) return bootstrap::Bootstrap::serve({}, {}, timeout);
  allow_all_descriptors();
  const std::string name = fmt::format("@rankwire/nccl/{:016x}", digest());
  bootstrap::Identity identity{.rank = rank,
                               .size = size,
                               .job = name,
                               .admission = bootstrap::Admission(users.with({secret_.data(), secret_.size()})),
                               .ports = settings.ports};
  if (host_ != own_host()) {
    identity.dial = [this](Deadline deadline) { return dial(deadline); };
    return bootstrap::Bootstrap::join({name, "the host that made the id", port_}, identity, timeout);
  }
  return bootstrap::Bootstrap::join({name, {}}, identity, timeout, [&]() -> std::optional<bootstrap::Listeners> {
    Result<Socket> local = Socket::listen({name});
    if (!local.ok()) return std::nullopt;
    return bootstrap::Listeners{std::move(*local),
                                [port = port_] {
                                  return Socket::listen({"", port});
                                },
                                is_first ? kOneHostDelay : Duration()};
  });
}

}  // namespace rw::dropin
