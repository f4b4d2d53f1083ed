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

  void fields(auto& archive) { archive(excluded); }
};

/// A convener sends an empty one when it takes a report, and a full one when it has decided.
struct Ruling {
  Error error = {};
  std::vector<int> survivors = {};
  Invitation invitation = {};

  bool is_final() const { return error.code != RW_OK || !survivors.empty(); }
  void fields(auto& archive) { archive(error, survivors, invitation); }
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
    const std::lock_guard lock(answers_->mutex);
    Answer& answer = answers_->of_rank[rank];
    if (answer.next && answer.next->passed() && answer.standing.value_or(Standing::kPresent) == Standing::kPresent) {
      answer.next.reset();
      ask(rank);
    }
    if (answer.standing != Standing::kRefused) return answer.standing;
    // A firewall refuses connections too, but it does not close the one that our monitor has.
    if (!remains_.monitor.is_connected_to(rank)) return Standing::kGone;
    return doubt_ends_.passed() ? std::optional(Standing::kSilent) : std::nullopt;
  }

 private:
  struct Answer {
    std::optional<Standing> standing;
    std::optional<Deadline> next = Deadline::after({});  ///< Empty while a question is out.
  };
  struct Answers {
    std::mutex mutex;
    std::map<int, Answer> of_rank;
  };

  void ask(int rank) const {
    const Site& site = remains_.site;
    const int member = remains_.members[rank];
    site.switchboard->in_background([&switchboard = *site.switchboard, door = site.control_door(member), member, rank,
                                     lines = remains_.lines.id(), patience = site.patience(),
                                     answers = answers_](Deadline deadline) {
      const Standing standing = switchboard.ask_for_standing(door, member, lines, deadline.at_most(patience));
      const std::lock_guard lock(answers->mutex);
      answers->of_rank[rank] = {standing, Deadline::after(kBetweenInquiries)};
    });
  }

  const Remains& remains_;
  const Deadline doubt_ends_ = Deadline::after(remains_.site.patience());
  std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
};

class Regrouping {
 public:
  Regrouping(const Remains& remains, std::span<const int> excluded)
      : remains_(remains), site_(remains.site), excluded_(excluded.begin(), excluded.end()), inquiries_(remains) {}

  Result<Survivors> run() {
    if (excluded_.contains(remains_.rank)) return left_out(remains_.rank);
    for (int candidate = 0; candidate < remains_.rank; ++candidate) {
      if (excluded_.contains(candidate)) continue;
      RW_ASSIGN(std::optional<Ruling> ruling, report_to(candidate));
      if (!ruling) continue;
      if (ruling->error.code != RW_OK) return ruling->error;
      RW_ASSIGN(const Identity identity, identity_in(*ruling));
      const Address door = site_.control_door(remains_.members[candidate]);
      ruling->invitation.host = door.is_unix() || ruling->invitation.host.empty() ? "" : door.host;
      RW_ASSIGN(auto meeting, Meeting::attend(ruling->invitation, identity, timeout()));
      return Survivors{std::move(ruling->survivors), std::move(meeting)};
    }
    return convene();
  }

 private:
  int size() const { return static_cast<int>(remains_.members.size()); }
  Duration timeout() const { return site_.settings.timeout; }

  Result<Identity> identity_in(const Ruling& ruling) const {
    const auto own = std::find(ruling.survivors.begin(), ruling.survivors.end(), remains_.rank);
    if (own == ruling.survivors.end()) return left_out(remains_.rank);
    return Identity{static_cast<int>(own - ruling.survivors.begin()),
                    static_cast<int>(ruling.survivors.size()),
                    ruling.invitation.local_name,
                    {},
                    site_.switchboard->key()};
  }

  /// Empty if the candidate is gone, falls silent or never convenes.
  Result<std::optional<Ruling>> report_to(int candidate) {
    const int member = remains_.members[candidate];
    Result<Connection> connection = site_.switchboard->call(site_.control_door(member), member, remains_.lines,
                                                            Lines::Use::kSurvivor, Deadline::after(site_.patience()));
    if (!connection.ok()) return std::optional<Ruling>();
    connection->send(Report{{excluded_.begin(), excluded_.end()}});
    for (Deadline deadline = Deadline::after(timeout()); !deadline.passed() && !connection->is_closed();) {
      if (std::optional<Ruling> ruling = connection->receive<Ruling>(deadline.at_most(kBetweenInquiries))) {
        if (ruling->is_final()) return ruling;
        deadline = Deadline::after(timeout() + 2 * site_.patience());  // It may wait that long for others.
        continue;
      }
      const std::optional<Standing> standing = inquiries_.of(candidate);
      if (standing == Standing::kMovedOn) return left_out(remains_.rank);
      if (standing == Standing::kSilent) break;
    }
    return std::optional<Ruling>();
  }

  void take_reports() {
    for (int rank = remains_.rank + 1; rank < size(); ++rank) {
      if (Connection fresh = remains_.lines.take(remains_.members[rank], Lines::Use::kSurvivor); fresh.socket()) {
        callers_[rank] = std::move(fresh);
        reported_.erase(rank);
      }
    }
    for (auto& [rank, connection] : callers_) {
      if (const std::optional<Report> report = connection.receive<Report>()) {
        excluded_.insert(report->excluded.begin(), report->excluded.end());
        reported_.insert(rank);
        connection.send(Ruling{});
      }
      if (connection.is_closed()) reported_.erase(rank);
    }
  }

  Result<std::vector<int>> count_heads() {
    for (const Deadline deadline = Deadline::after(timeout());; std::this_thread::sleep_for(kBetweenCounts)) {
      take_reports();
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
      if (expects_more && !deadline.passed()) continue;
      if (has_majority(present, unaccounted)) return present;
      if (awaits_answers && !deadline.passed()) continue;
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
    const Result<std::vector<int>> survivors = count_heads();
    Result<PrivateVenue> place = survivors.ok() ? open_venue(*survivors) : survivors.status();
    const Ruling ruling = place.ok() ? Ruling{{}, *survivors, place->invitation} : Ruling{place.status().error()};
    for (auto& [rank, connection] : callers_) connection.send(ruling);
    const Deadline flushed = Deadline::after(site_.patience());
    for (auto& [rank, connection] : callers_) connection.flush(flushed);
    RW_TRY(place.status());
    RW_ASSIGN(const Identity identity, identity_in(ruling));
    RW_ASSIGN(auto meeting, Meeting::host(std::move(place->venue), identity, timeout()));
    return Survivors{*survivors, std::move(meeting)};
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

Result<Survivors> meet_survivors(const Remains& remains, std::span<const int> excluded) {
  return Regrouping(remains, excluded).run();
}

}  // namespace rw
