#include "observer/endpoint.hpp"

#include <unistd.h>

#include "util/memory.hpp"

namespace rw::observer {
namespace {

using namespace std::chrono_literals;

/// Clients must not use up the job's descriptors, or keep them.
constexpr std::size_t kMaxClients = 16;
constexpr Duration kMaxVisit = 5s;

}  // namespace

std::string Endpoint::prefix_of_own_user() { return fmt::format("@rankwire/status/{}/", ::geteuid()); }

Status Endpoint::open(const Card& card, int rank) {
  const std::string bytes = encode(card);
  if (Result<Fd> file = create_shared_file("rankwire-card", bytes.size());
      file.ok() && ::write(file->get(), bytes.data(), bytes.size()) == std::ssize(bytes)) {
    card_ = std::move(*file);
  }
  RW_ASSIGN(listener_, Socket::listen({fmt::format("{}{}/{}/{}/{}/{}", prefix_of_own_user(), card.roster.id, rank,
                                                   card.roster.size(), ::getpid(), card_.get())}));
  return {};
}

void Endpoint::admit(bootstrap::Connection client, bool reaches_all) {
  client.send(Greeting{RANKWIRE_VERSION, reaches_all});
  clients_.push_back({std::move(client), Deadline::after(kMaxVisit)});
}

void Endpoint::add_events(std::vector<pollfd>& events) const {
  if (listener_ && clients_.size() < kMaxClients && listens_from_.passed())
    events.push_back({listener_.fd(), POLLIN, 0});
  for (const Client& client : clients_) events.push_back(client.connection.event());
}

void Endpoint::serve(bool has_events, bool reaches_all) {
  while (has_events && listener_ && clients_.size() < kMaxClients) {
    Result<Socket> socket = listener_.accept();
    if (!socket.ok()) listens_from_ = Deadline::after(1s);  // Out of descriptors, it would stay readable.
    if (!socket.ok() || !*socket) break;
    admit(bootstrap::Connection(std::move(*socket)), reaches_all);
  }
  for (Client& client : clients_) {
    if (!has_events) break;
    client.connection.flush();
    if (client.connection.receive<std::uint8_t>() && client.stage == Client::Stage::kGreeted)
      client.stage = Client::Stage::kAsked;
  }
  clients_.remove_if([](const Client& client) { return client.connection.is_closed() || client.deadline.passed(); });
}

bool Endpoint::is_asked() const { return std::ranges::count(clients_, Client::Stage::kAsked, &Client::stage) != 0; }

void Endpoint::answer(const Survey& survey) {
  if (!is_asked()) return;
  const bootstrap::Connection::Frame frame = bootstrap::Connection::frame(encode(survey));
  for (Client& client : clients_) {
    if (client.stage != Client::Stage::kAsked) continue;
    client.connection.send_frame(frame);
    client.stage = Client::Stage::kAnswered;
  }
}

}  // namespace rw::observer
