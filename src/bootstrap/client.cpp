#include <thread>

#include "util/digest.hpp"

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/handshake.hpp"
#include "bootstrap/tally_tree.hpp"

namespace rw::bootstrap {
namespace {

using namespace std::chrono_literals;

/// How long the clients wait for each other after their server has died. It may have released some of them already.
constexpr Duration kMaxWake = 2s;

class BootstrapClient final : public Bootstrap {
 public:
  BootstrapClient(Handshake host, int host_rank, int size, Socket tree_listener)
      : host_(std::move(host.connection)),
        key_(host.key),
        host_rank_(host_rank),
        size_(size),
        tree_listener_(std::move(tree_listener)) {}

  Status await_everyone(Deadline deadline) {
    RW_ASSIGN(const Answer answer, await([&](Deadline due) { return host_.receive<Answer>(due); }, deadline));
    own_ip_ = host_.socket().local_address().host;
    if (own_ip_.empty()) own_ip_ = answer.host_ip.empty() ? "127.0.0.1" : answer.host_ip;
    Socket listener = std::exchange(tree_listener_, {});
    if (const auto place = answer.contents.empty() ? std::nullopt : decode<TreePlace>(answer.contents.front()))
      tree_.emplace(std::move(listener), *place, deadline);
    return {};
  }

  Result<std::vector<std::string>> vote(const Result<std::string>& content, Deadline deadline) override {
    ++votes_;
    Ballot ballot = to_ballot(content);
    ballot.has_parent = tree_ && tree_->has_parent();
    host_.send(ballot);
    RW_ASSIGN(Tally tally, await([&](Deadline due) { return receive_tally(due); }, deadline));
    if (std::ssize(tally.contents) != size_)
      return make_error(RW_ERROR_LINK, "rank {} sent a malformed tally", host_rank_);
    if (ballot.has_parent) host_.send(Ballot{.kind = Ballot::Kind::kReceipt, .vote = votes_});
    if (tree_) tree_->pass_on(tally);
    return std::move(tally.contents);
  }

  std::string own_ip() const override { return own_ip_; }
  const Key& key() const override { return key_; }
  bool has_lost_host() const { return has_lost_host_; }

 private:
  /// `receive` takes a deadline, and gives an Answer or a Tally.
  template <class Receive, class Message = typename std::invoke_result_t<Receive, Deadline>::value_type>
  Result<Message> await(const Receive& receive, Deadline deadline) {
    std::optional<Message> message = receive(deadline);
    if (!message && !host_.is_closed()) {
      host_.send(Ballot{.kind = Ballot::Kind::kOutOfTime});
      message = receive(Deadline::after(2 * kGrace));
    }
    has_lost_host_ = !message && host_.is_closed();
    if (!message) return host_.is_closed() ? died_in_startup({host_rank_}) : silent_in_startup({host_rank_});
    if (message->error.code != RW_OK) return message->error;
    return std::move(*message);
  }

  /// From the server or the parent. What both have sent comes twice.
  std::optional<Tally> receive_tally(Deadline deadline) {
    for (;;) {
      host_.flush();
      std::optional<Tally> tally = host_.receive<Tally>();
      if (!tally && tree_) tally = tree_->receive();
      if (tally && tally->vote == votes_) return tally;
      if (tally) continue;
      std::vector<pollfd> events = {host_.event()};
      if (tree_) events.push_back(tree_->event());
      if (host_.is_closed() || deadline.passed()) return std::nullopt;
      wait_for(events, deadline);
    }
  }

  Connection host_;
  Key key_;
  int host_rank_;
  int size_;
  Socket tree_listener_;
  std::optional<TreeNode> tree_;
  std::uint64_t votes_ = 0;
  std::string own_ip_;
  bool has_lost_host_ = false;
};

/// Empty if the job needs no tree, or the rank can do without. It closes with the first vote, before any rank needs a
/// port for its links.
Socket listen_for_children(const Socket& to_server, const Identity& identity) {
  const std::string ip = to_server.local_address().host;
  if (identity.size <= kMaxRanksWithoutTree || ip.empty()) return {};
  Result<Socket> listener = Socket::listen_within(ip, identity.ports);
  return listener.ok() ? std::move(*listener) : Socket();
}

Result<Socket> connect_to_server(const BootstrapAddress& root, const Identity& identity, Deadline deadline) {
  Result<Socket> socket = Socket::connect({root.local_name}, deadline);
  if (socket.ok() || root.host.empty()) return socket;
  if (identity.dial) return identity.dial(deadline.at_most(2s));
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

    Result<Socket> socket = connect_to_server(root, identity, deadline);
    if (socket.status().code() == RW_ERROR_SYSTEM) return socket.status();
    if (socket.ok()) {
      Socket tree_listener = listen_for_children(*socket, identity);
      const Hello hello{.version = RANKWIRE_VERSION,
                        .job_digest = digest_of(identity.job),
                        .rank = identity.rank,
                        .size = identity.size,
                        .trouble = identity.trouble,
                        .origin = identity.admission.origin(),
                        .tree_port = tree_listener ? tree_listener.local_address().port : std::uint16_t{0}};
      Result<Handshake> host = handshake(std::move(*socket), identity.admission, encode(hello), deadline);
      if (host.status().code() == RW_ERROR_MISMATCH) return turned_away(identity.rank, host.status().message());
      if (const auto welcome = host.ok() ? host->connection.receive<Answer>(deadline) : std::nullopt) {
        if (welcome->error.code != RW_OK) return welcome->error;
        auto client = std::make_unique<BootstrapClient>(std::move(*host), welcome->host_rank, identity.size,
                                                        std::move(tree_listener));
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
