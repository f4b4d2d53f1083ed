#include "monitor/blame.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace rw::monitor {
namespace {

Error refused_by(const Heartbeat& refuser, int other_rank, const Call& other) {
  return {RW_ERROR_MISMATCH,
          fmt::format("mismatch at call #{}: rank {} called {} but rank {} passed a bad argument ({})", other.number,
                      other_rank, describe(other.signature), refuser.rank, refuser.refusal),
          {refuser.rank},
          other.number};
}

std::optional<Error> find_mismatch(const Heartbeat& own, const CallLog& log, const Heartbeat& peer) {
  const int rank = own.rank;
  for (const LoggedCall& theirs : peer.latest_calls) {
    const std::uint64_t number = theirs.call.number;
    const std::optional<LoggedCall> ours = log.find(number);
    if (!ours || ours->digest == theirs.digest) continue;
    if (ours->call.signature != theirs.call.signature) {
      if (ours->call.signature.collective() == algorithms::Collective::kRefused)
        return refused_by(own, peer.rank, theirs.call);
      if (theirs.call.signature.collective() == algorithms::Collective::kRefused)
        return refused_by(peer, rank, ours->call);
      return mismatch(number, rank, ours->call.signature, peer.rank, theirs.call.signature);
    }
    const std::vector ranks = {std::min(rank, peer.rank), std::max(rank, peer.rank)};
    return Error{RW_ERROR_MISMATCH,
                 fmt::format("mismatch before call #{}: {} made different calls", number, name_ranks(ranks)), ranks,
                 number};
  }
  return std::nullopt;
}

/// Whether `waiter` waits for `other` in a call that `other`, by its own account, has not matched.
bool is_unmatched(const Heartbeat& waiter, const Heartbeat& other) {
  if (waiter.wait.peer != other.rank || waiter.wait.is_from_anyone) return false;
  const algorithms::Collective collective = waiter.wait.call.signature.collective();
  const std::uint64_t made = collective == algorithms::Collective::kSend   ? other.wait.receives
                             : collective == algorithms::Collective::kRecv ? other.wait.sends
                                                                           : other.calls;
  return made < waiter.wait.call.number;
}

/// Whether, moreover, it can do nothing else until then.
bool is_held_by(const Heartbeat& waiter, const Heartbeat& other) {
  return waiter.wait.needs_match && is_unmatched(waiter, other);
}

int awaited_by(const Heartbeat& waiter) {
  return waiter.wait.peer >= 0 ? waiter.wait.peer : waiter.waits_elsewhere_for;
}

Error deadlock(const Heartbeat& one, const Heartbeat& other) {
  if (other.rank < one.rank) return deadlock(other, one);
  if (one.rank == other.rank) {
    return {RW_ERROR_MISMATCH,
            fmt::format("deadlock: {}; a send to oneself and its receive belong in a group", describe_wait(one)),
            {one.rank},
            one.wait.call.number};
  }
  return {RW_ERROR_MISMATCH,
          fmt::format("mismatch: {}, while {}", describe_wait(one), describe_wait(other)),
          {one.rank, other.rank},
          one.wait.call.number};
}

/// By Blame.
constexpr std::array<std::array<const char*, 2>, 7> kBlameWords = {{
    {"", ""},
    {"does not answer (it is stopped, or its host is down or cut off)",
     "do not answer (they are stopped, or their hosts are down or cut off)"},
    {"has destroyed its communicator", "have destroyed their communicators"},
    {"is alive but has not made the call", "are alive but have not made the call"},
    {"is alive, but its GPU has not reached the call", "are alive, but their GPUs have not reached the call"},
    {"is blocked in another communicator, by a rank outside this one",
     "are blocked in other communicators, by ranks outside this one"},
    {"has made the call, but its part has not arrived", "have made the call, but their parts have not arrived"},
}};

/// What is wrong with a rank that `call` needs; nothing if it is only waiting for another.
Blame blame_of(const RollEntry& entry, const Call& call) {
  if (entry.heartbeat.has_left) return Blame::kLeft;
  if (!entry.answered) return Blame::kSilent;
  // A request of its own that is stuck in the background does not keep a rank from making the call.
  const bool is_free =
      !entry.heartbeat.wait.occupies_caller() && entry.heartbeat.waits_elsewhere_for == Heartbeat::kNobody;
  if (is_free && !algorithms::is_point_to_point(call.signature.collective()) && entry.heartbeat.calls < call.number)
    return Blame::kAbsent;
  if (awaited_by(entry.heartbeat) >= 0) return Blame::kNone;
  if (awaited_by(entry.heartbeat) == Heartbeat::kOutsider) return Blame::kElsewhere;
  return algorithms::is_point_to_point(call.signature.collective()) || entry.heartbeat.calls < call.number
             ? Blame::kAbsent
             : Blame::kSlow;
}

}  // namespace

std::string describe_wait(const Heartbeat& waiter) {
  if (waiter.wait.peer < 0) {
    return fmt::format("rank {} waits for rank {} {}", waiter.rank, awaited_by(waiter),
                       waiter.gpu.waits.empty() ? "in another communicator" : "on its GPU");
  }
  return fmt::format("rank {} waits for rank {} in call #{}, {}", waiter.rank, waiter.wait.peer,
                     waiter.wait.call.number, describe(waiter.wait.call.signature));
}

bool name_culprits(std::span<const Blame> by_rank, Error& error) {
  std::vector<std::string> clauses;
  for (std::size_t kind = 1; kind < kBlameWords.size(); ++kind) {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(by_rank); ++rank) {
      if (by_rank[rank] == static_cast<Blame>(kind)) ranks.push_back(rank);
    }
    if (ranks.empty()) continue;
    clauses.push_back(fmt::format("{} {}", name_ranks(ranks), kBlameWords[kind][ranks.size() > 1]));
    error.ranks.insert(error.ranks.end(), ranks.begin(), ranks.end());
  }
  error.message += fmt::format("{}", fmt::join(clauses, "; "));
  std::ranges::sort(error.ranks);
  return !clauses.empty();
}

std::optional<Error> compare(const Heartbeat& own, const CallLog& log, const Heartbeat& peer) {
  if (auto error = find_mismatch(own, log, peer)) return error;
  if (peer.has_left && peer.calls < own.calls) {
    const auto missed = log.find(peer.calls + 1);
    return Error{RW_ERROR_PEER_FAILED,
                 fmt::format("rank {} destroyed its communicator without making {}", peer.rank,
                             missed ? label(missed->call) : fmt::format("call #{}", peer.calls + 1)),
                 {peer.rank},
                 peer.calls + 1};
  }
  if (is_held_by(own, peer) && is_held_by(peer, own)) return deadlock(own, peer);
  return std::nullopt;
}

std::optional<Error> blame_cuts(std::span<const RollEntry> roll, bool elsewhere) {
  std::set<std::string> clauses;
  std::set<int> ends;
  for (const RollEntry& entry : roll) {
    for (const Cut& cut : entry.heartbeat.cuts) {
      if (!entry.answered || cut.is_elsewhere != elsewhere) continue;
      clauses.insert(cut.what);
      ends.insert(cut.ranks.begin(), cut.ranks.end());
    }
  }
  if (clauses.empty()) return std::nullopt;
  std::erase_if(ends, [&](int end) { return end < 0 || end >= std::ssize(roll); });
  Error error{RW_ERROR_LINK, fmt::format("{}", fmt::join(clauses, "; ")), {ends.begin(), ends.end()}};
  std::erase_if(ends, [&](int end) { return roll[end].answered; });
  if (!ends.empty()) {
    error.message +=
        fmt::format("; nothing is heard from {} on any network, so a cut cable cannot be told from a dead host",
                    name_ranks({ends.begin(), ends.end()}));
  }
  return error;
}

Error blame(int rank, std::span<const RollEntry> roll, Duration timeout) {
  const Call& call = roll[rank].heartbeat.wait.call;
  Error error = make_error(RW_ERROR_TIMEOUT, "{} timed out after {:g} s: ", label(call), to_seconds(timeout));
  error.call = call.number;
  error.operation = label(call);
  // Behind a cut, every rank may seem late or silent.
  if (const std::optional<Error> cuts = blame_cuts(roll))
    return {cuts->code, error.message + cuts->message, cuts->ranks, call.number, error.operation};

  std::vector<Blame> blames(roll.size(), Blame::kNone);
  std::vector<int> path = {rank};
  int next = 0;
  for (;;) {
    const Heartbeat& waiter = roll[path.back()].heartbeat;
    next = awaited_by(waiter);
    if (std::find(path.begin(), path.end(), next) != path.end()) break;
    blames[next] = blame_of(roll[next], waiter.wait.peer >= 0 ? waiter.wait.call : call);
    if (blames[next] != Blame::kNone) break;
    path.push_back(next);
  }
  // A collective needs everyone, and a receive from any source anyone, so name all who are missing, not only the first.
  const bool names_all =
      !algorithms::is_point_to_point(call.signature.collective()) || roll[rank].heartbeat.wait.is_from_anyone;
  for (std::size_t other = 0; other < roll.size() && names_all; ++other) {
    const Blame kind = blame_of(roll[other], call);
    if (kind == Blame::kSilent || kind == Blame::kAbsent) blames[other] = kind;
  }

  // The part of a rank that has made the call, or even finished it, may be stuck in a relay that is silent.
  for (std::size_t other = 0; other < roll.size() && std::ranges::count(blames, Blame::kSilent) > 0; ++other) {
    const bool has_called =
        !algorithms::is_point_to_point(call.signature.collective()) && roll[other].heartbeat.calls >= call.number;
    if (blames[other] == Blame::kSlow || (blames[other] == Blame::kLeft && has_called)) blames[other] = Blame::kNone;
  }

  if (name_culprits(blames, error)) return error;
  if (const std::optional<Error> cuts = blame_cuts(roll, true))
    return {cuts->code, error.message + cuts->message, cuts->ranks, call.number, error.operation};
  error.ranks.assign(std::find(path.begin(), path.end(), next), path.end());
  // A rank that only polls could still have made the other's call, so this was no proof before the deadline.
  const Heartbeat& one = roll[error.ranks.front()].heartbeat;
  const Heartbeat& other = roll[error.ranks.back()].heartbeat;
  if (error.ranks.size() == 2 && (one.wait.is_polled || other.wait.is_polled) && is_unmatched(one, other) &&
      is_unmatched(other, one)) {
    return deadlock(one, other);
  }
  std::vector<std::string> waits;
  for (const int waiter : error.ranks) waits.push_back(describe_wait(roll[waiter].heartbeat));
  error.message +=
      fmt::format("the ranks wait for each other, or a link between them is cut: {}", fmt::join(waits, "; "));
  std::sort(error.ranks.begin(), error.ranks.end());
  return error;
}

}  // namespace rw::monitor
