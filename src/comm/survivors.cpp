#include "comm/survivors.hpp"

#include <set>

#include "control/rendezvous.hpp"

namespace rw {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenInquiries = 250ms;
constexpr Duration kBetweenCounts = 5ms;

struct Report {
  std::vector<int> excluded;
  std::vector<int> exits;  ///< In a large job, only a rank's neighbours see it go.

  void fields(auto& archive) { archive(excluded, exits); }
};

/// A convener sends an empty one when it takes a report, and a full one when it has decided.
struct Decision {
  Error error = {};
  std::vector<int> survivors = {};
  bool may_have_latecomers = false;
  Invitation invitation = {};

  bool is_final() const { return error.code != RW_OK || !survivors.empty(); }
  void fields(auto& archive) { archive(error, survivors, may_have_latecomers, invitation); }
};

Error left_out(int rank) {
  return {RW_ERROR_ABORTED, fmt::format("the other ranks have gone on without rank {}", rank), {rank}};
}

/// Keeps asking other ranks' switchboards how they stand, in the background.
class Inquiries {
 public:
  explicit Inquiries(const Remains& remains) : remains_(remains) {}

  /// The latest answer, but never kRefused. Empty until there is one.
  std::optional<Standing> of(int rank) {
    const Answer answer = latest_answer(rank);
    if (answer.standing != Standing::kRefused && answer.standing != Standing::kSilent) return answer.standing;
    if (exits_.contains(rank)) return Standing::kGone;
    if (answer.standing == Standing::kSilent) return Standing::kSilent;
    // Either a firewall refuses us, or the hang-up is still on its way.
    Monitor& monitor = remains_.monitor;
    if (monitor.is_connected_to(rank)) return is_in_doubt() ? std::nullopt : std::optional(Standing::kSilent);
    return answer.is_missing_here && !monitor.has_pledged_elsewhere(rank) ? Standing::kGone : Standing::kSilent;
  }

  /// Takes what a monitor, ours or a survivor's, has seen.
  void add_exits(std::span<const int> ranks) { exits_.insert(ranks.begin(), ranks.end()); }

  /// Whether proof of an exit may yet come.
  bool is_in_doubt() const { return !doubt_ends_.passed(); }

 private:
  struct Answer {
    std::optional<Standing> standing;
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
    if (answer.next && answer.next->passed() && answer.standing.value_or(Standing::kPresent) == Standing::kPresent) {
      answer.next.reset();
      ask(rank);
    }
    return answer;
  }

  void ask(int rank) const {
    const Site& site = remains_.site;
    const int member = remains_.members[rank];
    const bool is_here = site.plan->host_of(member) == site.plan->host_of(site.rank);
    site.switchboard->in_background([&switchboard = *site.switchboard, door = site.control_door(member), member, rank,
                                     lines = remains_.lines.id(), patience = site.patience(), is_here,
                                     local = site.doors[member].local, answers = answers_](Deadline deadline) {
      const Standing standing = switchboard.ask_for_standing(door, member, lines, deadline.at_most(patience));
      const bool is_missing_here = is_here && standing == Standing::kRefused &&
                                   was_refused(Socket::connect({local}, deadline.at_most(patience)).status());
      const std::lock_guard lock(answers->mutex);
      answers->of_rank[rank] = {standing, Deadline::after(kBetweenInquiries), is_missing_here};
    });
  }

  const Remains& remains_;
  const Deadline doubt_ends_ = Deadline::after(remains_.site.patience());
  std::set<int> exits_;
  std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
};

class Regrouping {
 public:
  Regrouping(const Remains& remains, std::span<const int> excluded)
      : remains_(remains), site_(remains.site), excluded_(excluded.begin(), excluded.end()), inquiries_(remains) {}

  Result<Survivors> run() {
    if (excluded_.contains(remains_.rank)) return left_out(remains_.rank);
    for (int candidate = 0; candidate < remains_.rank; ++candidate) {
      if (remains_.monitor.has_heard_of_successor()) return left_out(remains_.rank);
      if (excluded_.contains(candidate)) continue;
      RW_ASSIGN(std::optional<Decision> decision, report_to(candidate));
      if (!decision) continue;
      if (decision->error.code != RW_OK) return decision->error;
      RW_ASSIGN(const Identity identity, pledge_to(*decision));
      const Address door = site_.control_door(remains_.members[candidate]);
      decision->invitation.host = door.is_unix() || decision->invitation.host.empty() ? "" : door.host;
      return gathered(*decision, Meeting::attend(decision->invitation, identity, timeout()));
    }
    return convene();
  }

 private:
  int size() const { return static_cast<int>(remains_.members.size()); }
  Duration timeout() const { return site_.settings.timeout; }

  static Result<Survivors> gathered(const Decision& decision, Result<std::unique_ptr<Meeting>> meeting) {
    if (!meeting.ok()) return in_former_numbers(meeting.status().error(), decision.survivors);
    return Survivors{decision.survivors, decision.may_have_latecomers, std::move(*meeting)};
  }

  Result<Identity> pledge_to(const Decision& decision) const {
    const auto own = std::find(decision.survivors.begin(), decision.survivors.end(), remains_.rank);
    if (own == decision.survivors.end()) return left_out(remains_.rank);
    remains_.monitor.pledge(decision.survivors);
    Members members = decision.survivors;
    for (int& member : members) member = remains_.members[member];
    site_.switchboard->note_pledge(remains_.lines, std::move(members));
    return Identity{static_cast<int>(own - decision.survivors.begin()),
                    static_cast<int>(decision.survivors.size()),
                    decision.invitation.local_name,
                    {},
                    Admission(site_.switchboard->key())};
  }

  /// Empty if the candidate is gone, falls silent or never convenes.
  Result<std::optional<Decision>> report_to(int candidate) {
    const int member = remains_.members[candidate];
    Result<Connection> connection = site_.switchboard->call(site_.control_door(member), member, remains_.lines,
                                                            Lines::Use::kSurvivor, Deadline::after(site_.patience()));
    if (!connection.ok()) return std::optional<Decision>();
    std::optional<std::vector<int>> told;
    for (Deadline deadline = Deadline::after(timeout()); !deadline.passed() && !connection->is_closed();) {
      if (std::vector<int> exits = remains_.monitor.exits(); exits != told) {
        connection->send(Report{{excluded_.begin(), excluded_.end()}, exits});
        told = std::move(exits);
      }
      if (std::optional<Decision> decision = connection->receive<Decision>(deadline.at_most(kBetweenInquiries))) {
        if (decision->is_final()) return decision;
        deadline = Deadline::after(timeout() + 2 * site_.patience());  // It may wait that long for others.
        continue;
      }
      const std::optional<Standing> standing = inquiries_.of(candidate);
      if (standing == Standing::kMovedOn) return left_out(remains_.rank);
      if (standing == Standing::kSilent) break;
    }
    return std::optional<Decision>();
  }

  void take_reports() {
    for (int rank = remains_.rank + 1; rank < size(); ++rank) {
      if (Connection fresh = remains_.lines.take(remains_.members[rank], Lines::Use::kSurvivor); fresh.socket()) {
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
      inquiries_.add_exits(remains_.monitor.exits());
      std::vector<int> present;
      std::vector<int> unaccounted;
      bool expects_more = false;
      bool awaits_answers = false;
      for (int rank = 0; rank < size(); ++rank) {
        const bool is_wanted = rank > remains_.rank && !excluded_.contains(rank);
        if (rank == remains_.rank || (is_wanted && reported_.contains(rank))) {
          present.push_back(rank);
          continue;
        }
        const std::optional<Standing> standing = inquiries_.of(rank);
        if (standing == Standing::kMovedOn) return left_out(remains_.rank);
        if (standing != Standing::kGone) unaccounted.push_back(rank);
        expects_more |= is_wanted && standing.value_or(Standing::kPresent) == Standing::kPresent;
        awaits_answers |= !standing;
      }
      // Asked last, because a rank that is gone said it before it went.
      if (remains_.monitor.has_heard_of_successor()) return left_out(remains_.rank);
      if (expects_more && !deadline.passed()) continue;
      if (has_majority(present, unaccounted)) return Decision{{}, present, !unaccounted.empty()};
      if ((awaits_answers || inquiries_.is_in_doubt()) && !deadline.passed()) continue;
      return Error{RW_ERROR_PEER_FAILED,
                   fmt::format("{} of {} ranks may not go on alone: {} may still be running, and would outvote them",
                               present.size(), size(), name_ranks(unaccounted)),
                   unaccounted};
    }
  }

  Result<PrivateVenue> open_venue(const std::vector<int>& survivors) const {
    const auto is_far = [&](int rank) { return !site_.control_door(remains_.members[rank]).is_unix(); };
    const bool needs_network = std::any_of(survivors.begin(), survivors.end(), is_far);
    return open_private_venue(needs_network ? site_.plan->inputs().station_of(site_.rank).meeting_ip : "", {});
  }

  Result<Survivors> convene() {
    const Result<Decision> count = count_heads();
    Result<PrivateVenue> place = count.ok() ? open_venue(count->survivors) : count.status();
    const Decision decision = place.ok() ? Decision{{}, count->survivors, count->may_have_latecomers, place->invitation}
                                         : Decision{place.status().error()};
    for (auto& [rank, connection] : callers_) connection.send(decision);
    const Deadline flushed = Deadline::after(site_.patience());
    for (auto& [rank, connection] : callers_) connection.flush(flushed);
    RW_TRY(place.status());
    RW_ASSIGN(const Identity identity, pledge_to(decision));
    return gathered(decision, Meeting::host(std::move(place->venue), identity, timeout()));
  }

  const Remains& remains_;
  const Site& site_;
  std::set<int> excluded_;
  Inquiries inquiries_;
  std::map<int, Connection> callers_;
  std::set<int> reported_;
};

}  // namespace

bool has_majority(std::span<const int> present, std::span<const int> unaccounted) {
  return present.size() > unaccounted.size() ||
         (present.size() == unaccounted.size() && present.front() < unaccounted.front());
}

Error in_former_numbers(Error error, std::span<const int> survivors) {
  std::erase_if(error.ranks, [&](int rank) { return rank < 0 || rank >= std::ssize(survivors); });
  const std::vector<int> among_survivors = error.ranks;
  for (int& rank : error.ranks) rank = survivors[rank];
  if (error.ranks != among_survivors) {
    error.message += fmt::format(" (that counts only the survivors; here it is {})", name_ranks(error.ranks));
  }
  return error;
}

Result<Survivors> meet_survivors(const Remains& remains, std::span<const int> excluded) {
  return Regrouping(remains, excluded).run();
}

}  // namespace rw
