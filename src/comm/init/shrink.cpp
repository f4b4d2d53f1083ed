#include "comm/init/shrink.hpp"

#include <set>

#include "bootstrap/rendezvous.hpp"

namespace rw::comm::init {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenInquiries = 250ms;
constexpr Duration kBetweenCounts = 5ms;

struct Report {
  std::vector<int> excluded;
  std::vector<int> exits;  ///< In a large job, only a rank's neighbours see it go.

  void fields(auto& archive) { archive(excluded, exits); }
};

/// A coordinator sends an empty one when it takes a report, and a full one when it has decided.
struct Decision {
  Error error = {};
  std::vector<int> survivors = {};
  bool may_have_latecomers = false;
  bootstrap::BootstrapAddress root = {};

  bool is_final() const { return error.code != RW_OK || !survivors.empty(); }
  void fields(auto& archive) { archive(error, survivors, may_have_latecomers, root); }
};

Error left_out(const ShrinkInput& input) {
  return {RW_ERROR_ABORTED,
          fmt::format("the other ranks have gone on without rank {}", input.monitor.numbers()(input.rank)),
          {input.rank}};
}

std::vector<connections::Way> ways_to(const ShrinkInput& input, int rank) {
  std::vector<int> lost = input.monitor.exits();
  // The ends of a cut cable can still relay.
  if (const Error& failure = input.monitor.failure();
      failure.code == RW_ERROR_TIMEOUT || failure.code == RW_ERROR_PEER_FAILED)
    lost.insert(lost.end(), failure.ranks.begin(), failure.ranks.end());
  for (int& each : lost) each = input.members[each];
  return input.job.ways_to(input.members[rank], lost);
}

/// Keeps asking other ranks' connection managers for their PeerState, in the background.
class Inquiries {
 public:
  explicit Inquiries(const ShrinkInput& input) : input_(input) {}

  /// The latest answer, but never kRefused. Empty until there is one.
  std::optional<connections::PeerState> of(int rank) {
    const Answer answer = latest_answer(rank);
    if (answer.state != connections::PeerState::kRefused && answer.state != connections::PeerState::kSilent)
      return answer.state;
    if (exits_.contains(rank)) return connections::PeerState::kGone;
    if (answer.state == connections::PeerState::kSilent) return connections::PeerState::kSilent;
    // Either a firewall refuses us, or the hang-up is still on its way.
    monitor::Monitor& monitor = input_.monitor;
    if (monitor.is_connected_to(rank))
      return is_in_doubt() ? std::nullopt : std::optional(connections::PeerState::kSilent);
    return answer.is_missing_here && !monitor.has_pledged_elsewhere(rank) ? connections::PeerState::kGone
                                                                          : connections::PeerState::kSilent;
  }

  /// Takes what a monitor, ours or a survivor's, has seen.
  void add_exits(std::span<const int> ranks) { exits_.insert(ranks.begin(), ranks.end()); }

  /// Whether proof of an exit may yet come.
  bool is_in_doubt() const { return !doubt_ends_.passed(); }

 private:
  struct Answer {
    std::optional<connections::PeerState> state;
    std::optional<Deadline> next = Deadline::after({});  ///< Empty while a question is out.
    bool is_missing_here = false;                        ///< It was on this host, whose kernel has no such socket.
  };
  struct Answers {
    std::mutex mutex;
    std::map<int, Answer> of_rank;
  };

  Answer latest_answer(int rank) {
    const std::lock_guard lock(answers_->mutex);
    Answer& answer = answers_->of_rank[rank];
    if (answer.next && answer.next->passed() &&
        answer.state.value_or(connections::PeerState::kPresent) == connections::PeerState::kPresent) {
      answer.next.reset();
      if (!ask(rank).ok()) answer.next = Deadline::after(kBetweenInquiries);
    }
    return answer;
  }

  Status ask(int rank) const {
    const connections::JobContext& job = input_.job;
    const int member = input_.members[rank];
    const bool is_here = job.plan->host_of(member) == job.plan->host_of(job.rank);
    return job.connection_manager->in_background(
        [&connection_manager = *job.connection_manager, ways = ways_to(input_, rank), member, rank,
         pending = input_.pending.id(), delivery_timeout = job.delivery_timeout(), is_here,
         local = job.endpoints[member].local, answers = answers_](Deadline deadline) {
          const connections::PeerState state =
              connection_manager.ask_for_state(ways, member, pending, deadline.at_most(delivery_timeout));
          const bool is_missing_here =
              is_here && state == connections::PeerState::kRefused &&
              Socket::connect({local}, deadline.at_most(delivery_timeout)).status().error_number() == ECONNREFUSED;
          const std::lock_guard lock(answers->mutex);
          answers->of_rank[rank] = {state, Deadline::after(kBetweenInquiries), is_missing_here};
        });
  }

  const ShrinkInput& input_;
  const Deadline doubt_ends_ = Deadline::after(input_.job.delivery_timeout());
  std::set<int> exits_;
  std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
};

class Regrouping {
 public:
  Regrouping(const ShrinkInput& input, std::span<const int> excluded)
      : input_(input), job_(input.job), excluded_(excluded.begin(), excluded.end()), inquiries_(input) {}

  Result<Survivors> run() {
    if (excluded_.contains(input_.rank)) return left_out(input_);
    for (int candidate = 0; candidate < input_.rank; ++candidate) {
      if (input_.monitor.successor()) return left_out(input_);
      if (excluded_.contains(candidate)) continue;
      RW_ASSIGN(std::optional<Decision> decision, report_to(candidate));
      if (!decision) continue;
      if (decision->error.code != RW_OK) return decision->error;
      RW_ASSIGN(bootstrap::Identity identity, pledge_to(*decision));
      const Address endpoint = job_.control_endpoint(input_.members[candidate]);
      decision->root.host = endpoint.is_unix() || decision->root.host.empty() ? "" : endpoint.host;
      std::vector<connections::Way> ways = ways_to(input_, candidate);
      for (connections::Way& way : ways) way.back().address.port = decision->root.port;
      identity.dial = [&](Deadline deadline) { return job_.connection_manager->dial(ways, deadline); };
      return gathered(*decision, bootstrap::Bootstrap::join(decision->root, identity, timeout()));
    }
    return coordinate();
  }

 private:
  int size() const { return static_cast<int>(input_.members.size()); }
  Duration timeout() const { return job_.settings.timeout; }

  Result<Survivors> gathered(const Decision& decision, Result<std::unique_ptr<bootstrap::Bootstrap>> bootstrap) const {
    if (!bootstrap.ok())
      return in_former_numbers(bootstrap.status().error(), decision.survivors, input_.monitor.numbers());
    return Survivors{decision.survivors, decision.may_have_latecomers, std::move(*bootstrap)};
  }

  Result<bootstrap::Identity> pledge_to(const Decision& decision) const {
    const auto own = std::find(decision.survivors.begin(), decision.survivors.end(), input_.rank);
    if (own == decision.survivors.end()) return left_out(input_);
    input_.monitor.pledge(decision.survivors);
    connections::Members members = decision.survivors;
    for (int& member : members) member = input_.members[member];
    job_.connection_manager->note_pledge(input_.pending, std::move(members));
    return bootstrap::Identity{static_cast<int>(own - decision.survivors.begin()),
                               static_cast<int>(decision.survivors.size()),
                               decision.root.local_name,
                               {},
                               bootstrap::Admission(job_.connection_manager->key()),
                               false,
                               job_.settings.ports};
  }

  /// Empty if the candidate is gone, falls silent or never coordinates.
  Result<std::optional<Decision>> report_to(int candidate) {
    const int member = input_.members[candidate];
    const Deadline reached = Deadline::after(job_.delivery_timeout());
    Result<bootstrap::Connection> connection =
        job_.connection_manager->call(job_.connection_manager->dial(ways_to(input_, candidate), reached), member,
                                      input_.pending, connections::PendingConnections::Use::kSurvivor, reached);
    if (!connection.ok()) return std::optional<Decision>();
    std::optional<std::vector<int>> told;
    for (Deadline deadline = Deadline::after(timeout()); !deadline.passed() && !connection->is_closed();) {
      if (std::vector<int> exits = input_.monitor.exits(); exits != told) {
        connection->send(Report{{excluded_.begin(), excluded_.end()}, exits});
        told = std::move(exits);
      }
      if (std::optional<Decision> decision = connection->receive<Decision>(deadline.at_most(kBetweenInquiries))) {
        if (decision->is_final()) return decision;
        deadline = Deadline::after(timeout() + 2 * job_.delivery_timeout());  // It may wait that long for others.
        continue;
      }
      const std::optional<connections::PeerState> state = inquiries_.of(candidate);
      if (state == connections::PeerState::kMovedOn) return left_out(input_);
      if (state == connections::PeerState::kSilent) break;
    }
    return std::optional<Decision>();
  }

  void take_reports() {
    for (int rank = input_.rank + 1; rank < size(); ++rank) {
      if (bootstrap::Connection fresh =
              input_.pending.take(input_.members[rank], connections::PendingConnections::Use::kSurvivor);
          fresh.socket()) {
        callers_[rank] = std::move(fresh);
        reported_.erase(rank);
      }
    }
    for (auto& [rank, connection] : callers_) {
      while (const std::optional<Report> report = connection.receive<Report>()) {
        excluded_.insert(report->excluded.begin(), report->excluded.end());
        inquiries_.add_exits(report->exits);
        reported_.insert(rank);
        connection.send(Decision{});
      }
      if (connection.is_closed()) reported_.erase(rank);
    }
  }

  Result<Decision> count_heads() {
    for (const Deadline deadline = Deadline::after(timeout());; std::this_thread::sleep_for(kBetweenCounts)) {
      take_reports();
      inquiries_.add_exits(input_.monitor.exits());
      std::vector<int> present;
      std::vector<int> unaccounted;
      bool expects_more = false;
      bool awaits_answers = false;
      for (int rank = 0; rank < size(); ++rank) {
        const bool is_wanted = rank > input_.rank && !excluded_.contains(rank);
        if (rank == input_.rank || (is_wanted && reported_.contains(rank))) {
          present.push_back(rank);
          continue;
        }
        const std::optional<connections::PeerState> state = inquiries_.of(rank);
        if (state == connections::PeerState::kMovedOn) return left_out(input_);
        if (state != connections::PeerState::kGone) unaccounted.push_back(rank);
        expects_more |=
            is_wanted && state.value_or(connections::PeerState::kPresent) == connections::PeerState::kPresent;
        awaits_answers |= !state;
      }
      // Checked last, because a rank that went on without us said so before it exited.
      if (input_.monitor.successor()) return left_out(input_);
      if (expects_more && !deadline.passed()) continue;
      if (has_majority(present, unaccounted)) return Decision{{}, present, !unaccounted.empty()};
      if ((awaits_answers || inquiries_.is_in_doubt()) && !deadline.passed()) continue;
      return Error{RW_ERROR_PEER_FAILED,
                   fmt::format("{} of {} ranks may not go on alone: {} may still be running, and would outvote them",
                               present.size(), size(), input_.monitor.numbers().name(unaccounted)),
                   unaccounted};
    }
  }

  Result<bootstrap::PrivateListeners> open_listeners(const std::vector<int>& survivors) const {
    const auto is_far = [&](int rank) { return !job_.control_endpoint(input_.members[rank]).is_unix(); };
    const bool needs_network = std::any_of(survivors.begin(), survivors.end(), is_far);
    return bootstrap::open_private_listeners(
        needs_network ? job_.plan->inputs().host_info_of(job_.rank).bootstrap_ip : "", {}, job_.settings.ports);
  }

  Result<Survivors> coordinate() {
    const Result<Decision> count = count_heads();
    Result<bootstrap::PrivateListeners> place = count.ok() ? open_listeners(count->survivors) : count.status();
    const Decision decision = place.ok() ? Decision{{}, count->survivors, count->may_have_latecomers, place->root}
                                         : Decision{place.status().error()};
    for (auto& [rank, connection] : callers_) connection.send(decision);
    const Deadline flushed = Deadline::after(job_.delivery_timeout());
    for (auto& [rank, connection] : callers_) connection.flush(flushed);
    RW_TRY(place.status());
    RW_ASSIGN(const bootstrap::Identity identity, pledge_to(decision));
    return gathered(decision, bootstrap::Bootstrap::serve(std::move(place->listeners), identity, timeout()));
  }

  const ShrinkInput& input_;
  const connections::JobContext& job_;
  std::set<int> excluded_;
  Inquiries inquiries_;
  std::map<int, bootstrap::Connection> callers_;
  std::set<int> reported_;
};

}  // namespace

bool has_majority(std::span<const int> present, std::span<const int> unaccounted) {
  return present.size() > unaccounted.size() ||
         (present.size() == unaccounted.size() && present.front() < unaccounted.front());
}

Error in_former_numbers(Error error, std::span<const int> survivors, const RankNumbers& numbers) {
  std::erase_if(error.ranks, [&](int rank) { return rank < 0 || rank >= std::ssize(survivors); });
  const std::vector<int> among_survivors = error.ranks;
  for (int& rank : error.ranks) rank = survivors[rank];
  if (numbers.of(error.ranks) != among_survivors) {
    error.message += fmt::format(" (that counts only the survivors; here it is {})", numbers.name(error.ranks));
  }
  return error;
}

Result<Survivors> find_survivors(const ShrinkInput& input, std::span<const int> excluded) {
  input.monitor.set_shrinking(std::vector(excluded.begin(), excluded.end()));
  Result<Survivors> survivors = Regrouping(input, excluded).run();
  input.monitor.set_shrinking(std::nullopt);
  return survivors;
}

}  // namespace rw::comm::init
