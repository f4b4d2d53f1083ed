#include "bootstrap/handshake.hpp"

#include <sys/resource.h>

#include "util/random.hpp"

namespace rw::bootstrap {
namespace {

constexpr std::size_t kMinStrangers = 256;

/// Strangers must not use up our descriptors. But a rank's peers all call at once, on every rail, and until they answer
/// they look the same.
std::size_t max_strangers() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<std::size_t>(limit.rlim_cur / 4, kMinStrangers, 4 * kMinStrangers);
}

// These layouts never change, so that different versions can tell each other apart.
constexpr std::uint64_t kMagic = 0x657269776b6e6172;  // "rankwire"

struct Challenge {
  std::uint64_t magic = kMagic;
  std::string nonce;

  void fields(auto& archive) { archive(magic, nonce); }
};

struct SignedHello {
  Challenge challenge;
  std::string hello;
  std::string signature;

  void fields(auto& archive) { archive(challenge, hello, signature); }
};

}  // namespace

Result<Handshake> handshake(Socket socket, const Admission& admission, const std::string& hello, Deadline deadline) {
  Connection connection(std::move(socket));
  const auto no_answer = [&] {
    return make_error(RW_ERROR_UNAVAILABLE, "the other end {}",
                      connection.is_closed() ? "hung up" : "did not answer in time");
  };
  const auto theirs = connection.receive<Challenge>(deadline);
  if (!theirs || theirs->magic != kMagic) return no_answer();
  RW_ASSIGN(const Key key, admission.key_for(theirs->nonce));
  const Challenge ours{.nonce = random_name()};
  connection.send(SignedHello{ours, hello, key.sign({"hello", theirs->nonce, ours.nonce, hello})});
  const auto signature = connection.receive<std::string>(deadline);
  if (!signature) return no_answer();
  if (!key.has_signed({"welcome", theirs->nonce, ours.nonce}, *signature)) {
    return make_error(RW_ERROR_MISMATCH,
                      "their RANKWIRE_SECRET_FILE differs, only one of them has it, or they are of different launches");
  }
  connection.trust();
  return Handshake{std::move(connection), key};
}

void HandshakeServer::add_events(std::vector<pollfd>& events) const {
  for (const Socket& listener : listeners_) events.push_back({listener.fd(), POLLIN, 0});
  for (const Stranger& stranger : strangers_) events.push_back(stranger.connection.event());
}

Status HandshakeServer::greet_bytes(const std::function<void(const std::string&, Connection)>& admit) {
  for (auto& [waiting, challenge] : strangers_) {
    const auto answer = waiting.receive<SignedHello>();
    if (!answer) continue;
    Connection connection = std::exchange(waiting, {});
    if (answer->challenge.magic != kMagic) continue;
    if (!admission_.key().has_signed({"hello", challenge, answer->challenge.nonce, answer->hello}, answer->signature)) {
      has_seen_another_key_ = true;
      connection.send(std::string());
      continue;
    }
    connection.trust();
    connection.send(admission_.key().sign({"welcome", challenge, answer->challenge.nonce}));
    admit(answer->hello, std::move(connection));
  }
  std::erase_if(strangers_, [](const Stranger& any) { return any.connection.is_closed() || !any.connection.socket(); });

  // Accept only so many at once, so that in a burst each has time to answer before newer ones evict it.
  std::size_t room = kMinStrangers / 4;
  for (const Socket& listener : listeners_) {
    for (; room > 0; --room) {
      RW_ASSIGN(Socket socket, listener.accept());
      if (!socket) break;
      Result<std::string> challenge = admission_.make_challenge();
      if (!challenge.ok()) continue;  // the caller tries again
      Stranger& stranger = strangers_.emplace_back(Stranger{Connection(std::move(socket)), std::move(*challenge)});
      stranger.connection.send(Challenge{.nonce = stranger.challenge});
      if (strangers_.size() > max_strangers()) strangers_.pop_front();
    }
  }
  return {};
}

}  // namespace rw::bootstrap
