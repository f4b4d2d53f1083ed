#include <map>

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/handshake.hpp"
#include "bootstrap/tally_tree.hpp"
#include "util/digest.hpp"
#include "util/random.hpp"

namespace rw::bootstrap {
namespace {

class BootstrapServer final : public Bootstrap {
 public:
  explicit BootstrapServer(Identity identity)
      : identity_(std::move(identity)), clients_(identity_.size), ballots_(identity_.size), receipts_(identity_.size) {}

  Status gather(Listeners listeners, Duration timeout) {
    Status status = admit_everyone(std::move(listeners), timeout);
    if (identity_.trouble.code != RW_OK) status = identity_.trouble;
    // The listeners are closed by now, so a client that goes on to another bootstrap at the same address cannot reach
    // this one by mistake.
    answer_everyone(status);
    return status;
  }

  Result<std::vector<std::string>> vote(const Result<std::string>& ballot, Deadline deadline) override {
    ++votes_;
    ballots_[identity_.rank] = to_ballot(ballot);
    Tally tally = count_votes(deadline);
    announce(tally);
    if (tally.error.code != RW_OK) return tally.error;
    return std::move(tally.contents);
  }

  std::string own_ip() const override { return public_ip_.empty() ? "127.0.0.1" : public_ip_; }
  const Key& key() const override { return identity_.admission.key(); }

 private:
  Status admit_everyone(Listeners listeners, Duration timeout) {
    const auto deadline = Deadline::after(timeout);
    const auto network_opens = Deadline::after(std::min(listeners.network_delay, timeout / 4));
    HandshakeServer handshakes(identity_.admission);
    if (listeners.local) handshakes.listen_on(std::move(listeners.local));
    std::string network_trouble;
    for (;;) {
      Status refusal;
      RW_TRY(handshakes.greet_bytes([&](const std::string& bytes, Connection client) {
        Hello hello;
        Decoder decoder(bytes);
        decoder(hello);
        if (!decoder.read_exactly() && hello.version == RANKWIRE_VERSION) hello.version += " from another commit";
        if (Status status = admit(hello, std::move(client)); !status.ok()) refusal = status;
      }));
      RW_TRY(refusal);
      // Those who come after a death must hear of it too, or they would blame all who have left because of it.
      if (const Status heard = hear_clients(); !heard.ok() && identity_.trouble.code == RW_OK)
        identity_.trouble = heard.error();
      const std::vector<int> missing =
          ranks_where([&](int rank) { return !clients_[rank].socket() && !is_known_dead(rank); });
      if (missing.empty()) return {};
      if (stranger_.empty() && handshakes.has_seen_another_key())
        stranger_ = "its RANKWIRE_SECRET_FILE differs, or it is of another launch";

      if (deadline.passed() || a_client_is_out_of_time_) {
        return Error{
            RW_ERROR_TIMEOUT,
            fmt::format("start-up timed out after {:g} s: {} of {} ranks arrived; missing: {}{}{}", to_seconds(timeout),
                        identity_.size - missing.size(), identity_.size, name_ranks(missing), network_trouble,
                        stranger_.empty() ? "" : ". A caller was turned away: " + stranger_),
            missing};
      }
      if (listeners.open_to_network && network_opens.passed()) {
        auto listener = std::exchange(listeners.open_to_network, {})();
        if (listener.ok()) {
          handshakes.listen_on(std::move(*listener));
        } else {
          network_trouble = fmt::format(". Other hosts had no way in ({}); name a free port in RANKWIRE_MASTER",
                                        listener.status().message());
        }
      }
      std::vector<pollfd> events = client_events();
      handshakes.add_events(events);
      wait_for(events, deadline.at_most(kPollInterval));
    }
  }

  bool is_known_dead(int rank) const {
    return identity_.trouble.code == RW_ERROR_PEER_FAILED && std::ranges::count(identity_.trouble.ranks, rank) > 0;
  }

  /// A stranger is turned away. A rank of this job that conflicts with the others ends the bootstrap for all.
  Status admit(const Hello& hello, Connection client) {
    if (const std::optional<std::string> rejection = rejection_of(hello, client.socket().peer_address().host)) {
      client.send(Answer{turned_away(hello.rank, *rejection)});
      stranger_ = *rejection;
      return {};
    }
    if (Status status = check(hello); !status.ok()) {
      client.send(Answer{status.error()});
      return status;
    }
    if (const Address reached_at = client.socket().local_address(); !reached_at.host.empty()) {
      if (public_ip_.empty() || is_loopback(public_ip_)) public_ip_ = reached_at.host;
    }
    if (identity_.trouble.code == RW_OK) identity_.trouble = hello.trouble;

    identity_.admission.note_admitted(hello.origin);
    client.send(Answer{.host_rank = identity_.rank});
    if (hello.tree_port != 0) tree_members_[hello.rank] = {client.socket().peer_address().host, hello.tree_port};
    clients_[hello.rank] = std::move(client);
    return {};
  }

  std::optional<std::string> rejection_of(const Hello& hello, const std::string& ip) const {
    if (auto rejection = identity_.admission.rejection_of(hello.origin, ip)) return rejection;
    if (hello.job_digest != digest_of(identity_.job))
      return "the meeting point belongs to another job; give each job its own port";
    // Where nothing names the job, a rank that does not fit it may well be another's.
    const Status fits = identity_.is_anonymous ? check_shape(hello) : Status();
    return fits.ok() ? std::nullopt : std::optional(fits.message());
  }

  Status check_shape(const Hello& hello) const {
    const auto disagree = [&](std::string_view what, const auto& ours, const auto& theirs) {
      return Error{RW_ERROR_MISMATCH,
                   fmt::format("ranks disagree on {}: rank {} has {} and rank {} has {}", what, identity_.rank, ours,
                               hello.rank, theirs),
                   {std::min(identity_.rank, hello.rank), std::max(identity_.rank, hello.rank)}};
    };
    if (hello.version != RANKWIRE_VERSION) return disagree("the version of Rankwire", RANKWIRE_VERSION, hello.version);
    if (hello.size != identity_.size || hello.rank < 0 || hello.rank >= hello.size) {
      return disagree("the number of ranks", identity_.size, hello.size);
    }
    return {};
  }

  /// A second claim to a rank shows that two jobs cannot be told apart, so the ranks admitted so far may be mixed.
  Status check(const Hello& hello) const {
    RW_TRY(check_shape(hello));
    if (hello.rank == identity_.rank || clients_[hello.rank].socket()) {
      return Error{
          RW_ERROR_MISMATCH,
          fmt::format("two processes claim to be rank {}; if they belong to different jobs, give each job its own "
                      "MASTER_PORT or RANKWIRE_JOB_ID",
                      hello.rank),
          {hello.rank}};
    }
    return {};
  }

  Tally count_votes(Deadline deadline) {
    std::optional<Deadline> last_call;
    for (;;) {
      if (Status status = hear_clients(); !status.ok()) return {votes_, status.error()};
      const std::vector<int> silent = ranks_where([&](int rank) { return !ballots_[rank]; });
      if (silent.empty()) break;
      if (!last_call && (deadline.passed() || a_client_is_out_of_time_)) last_call = Deadline::after(kGrace);
      if (last_call && last_call->passed()) return {votes_, silent_in_startup(silent)};
      std::vector<pollfd> events = client_events();
      wait_for(events, last_call.value_or(deadline));
    }
    std::vector<Ballot> cast;
    for (std::optional<Ballot>& ballot : ballots_) cast.push_back(*std::exchange(ballot, std::nullopt));
    with_parents_ = ranks_where([&](int rank) { return cast[rank].has_parent; });
    Result<std::vector<std::string>> contents = tally(cast);
    return contents.ok() ? Tally{votes_, {}, std::move(*contents)} : Tally{votes_, contents.status().error()};
  }

  /// An error is short, and goes to everyone directly.
  void announce(const Tally& tally) {
    const Connection::Frame frame = Connection::frame(encode(tally));
    std::vector<int> awaited = tally.error.code == RW_OK ? std::exchange(with_parents_, {}) : std::vector<int>();
    for (const int rank : ranks_where([&](int rank) { return !std::ranges::binary_search(awaited, rank); }))
      clients_[rank].send_frame(frame);
    for (auto due = Deadline::after(kTreeTimeout); !awaited.empty() && !due.passed() && !a_client_is_out_of_time_;) {
      std::vector<pollfd> events = client_events();
      wait_for(events, due);
      (void)hear_clients();  // A death is the next vote's news.
      const auto needs_nothing = [&](int rank) { return receipts_[rank] == votes_ || clients_[rank].is_closed(); };
      if (std::erase_if(awaited, needs_nothing) > 0) due = Deadline::after(kTreeTimeout);
    }
    for (const int rank : awaited) clients_[rank].send_frame(frame);
    flush_clients();
  }

  Status hear_clients() {
    std::vector<pollfd> events = client_events();
    wait_for(events, Deadline::after({}));
    for (int rank = 0; rank < identity_.size; ++rank) {
      if (events[rank].revents == 0) continue;
      clients_[rank].flush();
      while (auto ballot = clients_[rank].receive<Ballot>()) {
        if (ballot->kind == Ballot::Kind::kOutOfTime) a_client_is_out_of_time_ = true;
        if (ballot->kind == Ballot::Kind::kReceipt) receipts_[rank] = ballot->vote;
        if (ballot->kind == Ballot::Kind::kVote) ballots_[rank] = std::move(ballot);
      }
    }
    const std::vector<int> dead = ranks_where([&](int rank) { return clients_[rank].is_closed(); });
    return dead.empty() ? Status() : died_in_startup(dead);
  }

  void answer_everyone(const Status& status) {
    const Answer common = {status.ok() ? Error{} : status.error(), identity_.rank, public_ip_};
    const Connection::Frame frame = Connection::frame(encode(common));
    const std::string ticket = random_name();
    std::vector<Address> members;
    for (int rank = 0; rank < identity_.size; ++rank) {
      if (!clients_[rank].socket()) continue;
      if (!status.ok() || !tree_members_.contains(rank)) {
        clients_[rank].send_frame(frame);
        continue;
      }
      const std::optional<std::size_t> parent = parent_in_tree(members.size());
      Answer answer = common;
      answer.contents = {encode(TreePlace{ticket, parent ? std::optional(members[*parent]) : std::nullopt})};
      clients_[rank].send(answer);
      members.push_back(tree_members_.at(rank));
    }
    flush_clients();
  }

  void flush_clients() {
    // What a stopped client does not take now is offered again during the next vote.
    const auto deadline = Deadline::after(kGrace);
    for (Connection& client : clients_) client.flush(deadline);
  }

  std::vector<pollfd> client_events() const {
    std::vector<pollfd> events;
    events.reserve(clients_.size());
    for (const Connection& client : clients_) events.push_back(client.event());
    return events;
  }

  std::vector<int> ranks_where(const std::function<bool(int)>& predicate) const {
    std::vector<int> ranks;
    for (int rank = 0; rank < identity_.size; ++rank) {
      if (rank != identity_.rank && predicate(rank)) ranks.push_back(rank);
    }
    return ranks;
  }

  Identity identity_;
  std::vector<Connection> clients_;
  std::vector<std::optional<Ballot>> ballots_;
  std::uint64_t votes_ = 0;
  std::map<int, Address> tree_members_;
  std::vector<int> with_parents_;        ///< As of the latest ballots.
  std::vector<std::uint64_t> receipts_;  ///< The latest vote whose tally each has confirmed.
  std::string public_ip_;
  std::string stranger_;  ///< Why the latest was turned away.
  bool a_client_is_out_of_time_ = false;
};

}  // namespace

Result<std::unique_ptr<Bootstrap>> Bootstrap::serve(Listeners listeners, const Identity& identity, Duration timeout) {
  auto host = std::make_unique<BootstrapServer>(identity);
  RW_TRY(host->gather(std::move(listeners), timeout));
  return {std::move(host)};
}

}  // namespace rw::bootstrap
