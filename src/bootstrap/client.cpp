#include <thread>

#include "util/digest.hpp"

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/handshake.hpp"
#include "bootstrap/messages.hpp"

namespace rw::bootstrap {
namespace {

using namespace std::chrono_literals;

/// How long the clients wait for each other after their server has died. It may have released some of them already.
constexpr Duration kMaxWake = 2s;

class BootstrapClient final : public Bootstrap {
 public:
  BootstrapClient(Handshake host, int host_rank, int size)
      : host_(std::move(host.connection)), key_(host.key), host_rank_(host_rank), size_(size) {}

  Status await_everyone(Deadline deadline) {
    RW_ASSIGN(const Answer answer, await_answer(deadline));
    own_ip_ = host_.socket().local_address().host;
    if (own_ip_.empty()) own_ip_ = answer.host_ip.empty() ? "127.0.0.1" : answer.host_ip;
    return {};
  }

  Result<std::vector<std::string>> vote(const Result<std::string>& ballot, Deadline deadline) override {
    host_.send(to_ballot(ballot));
    RW_ASSIGN(Answer answer, await_answer(deadline));
    if (std::ssize(answer.contents) != size_)
      return make_error(RW_ERROR_LINK, "rank {} sent a malformed tally", host_rank_);
    return std::move(answer.contents);
  }

  std::string own_ip() const override { return own_ip_; }
  const Key& key() const override { return key_; }
  bool has_lost_host() const { return has_lost_host_; }

 private:
  Result<Answer> await_answer(Deadline deadline) {
    std::optional<Answer> answer = host_.receive<Answer>(deadline);
    if (!answer && !host_.is_closed()) {
      host_.send(Ballot{.is_out_of_time = true});
      answer = host_.receive<Answer>(Deadline::after(2 * kGrace));
    }
    has_lost_host_ = !answer && host_.is_closed();
    if (!answer) return host_.is_closed() ? died_in_startup({host_rank_}) : silent_in_startup({host_rank_});
    if (answer->error.code != RW_OK) return answer->error;
    return std::move(*answer);
  }

  Connection host_;
  Key key_;
  int host_rank_;
  int size_;
  std::string own_ip_;
  bool has_lost_host_ = false;
};

Result<Socket> connect_to_server(const BootstrapAddress& root, Deadline deadline) {
  Result<Socket> socket = Socket::connect({root.local_name}, deadline);
  if (socket.ok() || root.host.empty()) return socket;
  RW_ASSIGN(const std::vector<std::string> ips, resolve(root.host));
  for (const std::string& ip : ips) {
    socket = Socket::connect({ip, root.port}, deadline.at_most(2s));
    if (socket.ok()) break;
  }
  return socket;
}

}  // namespace

Result<std::unique_ptr<Bootstrap>> Bootstrap::join(const BootstrapAddress& root, const Identity& identity,
                                                   Duration timeout,
                                                   const std::function<std::optional<Listeners>()>& claim_listeners,
                                                   const std::function<bool()>& is_outdated) {
  const auto deadline = Deadline::after(timeout);
  for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, kPollInterval)) {
    if (std::optional<Listeners> listeners = claim_listeners ? claim_listeners() : std::nullopt) {
      if (Result<Socket> listener = Socket::listen(rank_socket(root, identity.rank)); listener.ok())
        listeners->rank_socket = std::move(*listener);
      return serve(std::move(*listeners), identity, timeout);
    }

    Result<Socket> socket = connect_to_server(root, deadline);
    if (socket.status().code() == RW_ERROR_SYSTEM) return socket.status();
    if (socket.ok()) {
      const Hello hello{.version = RANKWIRE_VERSION,
                        .job_digest = digest_of(identity.job),
                        .rank = identity.rank,
                        .size = identity.size,
                        .trouble = identity.trouble,
                        .origin = identity.admission.origin()};
      Result<Handshake> host = handshake(std::move(*socket), identity.admission, encode(hello), deadline);
      if (host.status().code() == RW_ERROR_MISMATCH) return turned_away(identity.rank, host.status().message());
      if (const auto welcome = host.ok() ? host->connection.receive<Answer>(deadline) : std::nullopt) {
        if (welcome->error.code != RW_OK) return welcome->error;
        auto client = std::make_unique<BootstrapClient>(std::move(*host), welcome->host_rank, identity.size);
        const Status gathered = client->await_everyone(deadline);
        if (gathered.ok()) return {std::move(client)};
        if (!client->has_lost_host() || !claim_listeners || identity.trouble.code != RW_OK) return gathered;
        // Ranks that have yet to arrive would blame all who left, so one of us reopens the bootstrap to tell them.
        Identity witness = identity;
        witness.trouble = gathered.error();
        return join(root, witness, std::min(deadline.left(), kMaxWake), claim_listeners);
      }
    }

    if (is_outdated && is_outdated()) return make_error(RW_ERROR_UNAVAILABLE, "the meeting point has moved");
    if (deadline.passed()) {
      for (int rank = 0; socket.ok() && rank < identity.size; ++rank) {
        if (Socket::connect(rank_socket(root, rank), deadline).ok()) return silent_in_startup({rank});
      }
      if (socket.ok()) {
        return Error{RW_ERROR_TIMEOUT,
                     fmt::format("start-up timed out after {:g} s: the meeting point on rank 0's host does not answer. "
                                 "The rank that holds it is stopped, or another program has its port",
                                 to_seconds(timeout)),
                     {0}};
      }
      return Error{RW_ERROR_TIMEOUT,
                   fmt::format("start-up timed out after {:g} s; missing: rank 0, which opens the meeting point ({})",
                               to_seconds(timeout), socket.status().message()),
                   {0}};
    }
    std::this_thread::sleep_for(std::min(pause, deadline.left()));
  }
}

}  // namespace rw::bootstrap
