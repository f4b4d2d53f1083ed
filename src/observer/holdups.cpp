// The waits form a graph: a rank leads to the waits that hold it, and a wait to the ranks that may end it. Thousands of
// ranks may wait in one collective for the same few, so those share a node that stands for the call.
#include <fmt/ranges.h>

#include <numeric>
#include <set>

#include "observer/picture.hpp"

namespace rw::observer {
namespace {

using Cause = Holdup::Cause;

/// A rank with a shorter wait than this is busy, and not held.
constexpr double kHeldSeconds = 1;

/// By Cause, for one rank and for several.
constexpr std::array<std::array<const char*, 2>, 7> kCauseWords = {{
    {"is stopped", "are stopped"},
    {"does not answer; its host may be down or cut off", "do not answer; their hosts may be down or cut off"},
    {"has exited", "have exited"},
    {"is alive and outside any call", "are alive and outside any call"},
    {"is alive, but whose GPU is outside any call", "are alive, but whose GPUs are outside any call"},
    {"is in a different call", "are in different calls"},
    {"has made the call, but whose part has not arrived", "have made the call, but whose parts have not arrived"},
}};

class WaitGraph {
 public:
  WaitGraph(const Picture& picture, double min_seconds)
      : picture_(picture),
        min_seconds_(min_seconds),
        held_(std::min(kHeldSeconds, min_seconds / 2)),
        nodes_(picture.size()) {
    for (const auto& [id, group] : picture.groups()) add_waits(group);
    add_meetings();
  }

  std::vector<Holdup> holdups() {
    std::vector<Holdup> all;
    for (const std::vector<int>& part : parts()) explain(part, all);
    return all;
  }

 private:
  struct Wait {
    int rank;
    const GroupReport* report;  ///< Null in a meeting, as is the next.
    const Picture::Group* group;
    std::string call;
    double seconds;
    bool is_on_gpu;
    algorithms::Collective kind;
  };

  /// The first ones are the ranks.
  struct Node {
    std::vector<int> next = {};
    std::optional<Wait> wait = {};
    int reached_by = -1;  ///< The nearest wait that leads here.
  };

  static std::vector<monitor::RollEntry> roll_of(const Picture::Group& group) {
    std::vector<monitor::RollEntry> roll(group.members.size());
    for (std::size_t rank = 0; rank < roll.size(); ++rank) {
      if (group.reports[rank] != nullptr) roll[rank] = {group.reports[rank]->heartbeat, true};
    }
    return roll;
  }

  int add(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<int>(nodes_.size()) - 1;
  }

  void add_waits(const Picture::Group& group) {
    const std::vector<monitor::RollEntry> roll = roll_of(group);
    const auto in_job = [&](std::vector<int> ranks) {
      std::erase_if(ranks, [&](int rank) { return rank < 0 || rank >= std::ssize(roll); });
      for (int& rank : ranks) rank = group.members[rank];
      return ranks;
    };
    const auto short_of = [&](std::uint64_t calls) {
      std::vector<int> ranks;
      for (int rank = 0; rank < std::ssize(roll); ++rank) {
        if (!roll[rank].answered || roll[rank].heartbeat.calls < calls) ranks.push_back(rank);
      }
      return ranks;
    };
    std::map<std::pair<bool, std::uint64_t>, int> calls;
    const auto node_of = [&](bool is_on_gpu, std::uint64_t number, const auto& suspects) {
      const auto [entry, is_new] = calls.try_emplace({is_on_gpu, number});
      if (is_new) entry->second = add({in_job(suspects())});
      return entry->second;
    };

    for (int own = 0; own < std::ssize(roll); ++own) {
      const GroupReport* const report = group.reports[own];
      if (report == nullptr) continue;
      const int rank = group.members[own];
      // A peer that seems late may have sent its message long ago.
      std::vector<int> lost = report->relays;
      std::erase_if(lost, [&](int relay) { return !picture_.survey().roster.has(relay) || !is_lost(relay); });
      if (const monitor::Wait& wait = report->heartbeat.wait; wait.occupies_caller() && report->host_waited >= held_) {
        std::vector<int> next = in_job({wait.peer});
        if (wait.is_from_anyone || monitor::needs_everyone(wait.call.signature)) {
          const std::uint64_t number = wait.is_from_anyone ? UINT64_MAX : wait.call.number;
          const int call = node_of(false, number, [&] { return short_of(number); });
          if (!nodes_[call].next.empty()) next = {call};
        }
        const int node =
            add({lost.empty() ? next : lost, Wait{rank, report, &group, label(wait.call), report->host_waited, false,
                                                  wait.call.signature.collective()}});
        nodes_[rank].next.push_back(node);
      }
      if (report->gpu_waited < held_) continue;
      for (const monitor::GpuWait& wait : report->heartbeat.gpu.waits) {
        const auto suspects = [&] { return monitor::suspects_of(wait, own, roll); };
        const std::vector<int> next =
            wait.peers.empty() ? std::vector{node_of(true, wait.call.number, suspects)} : in_job(suspects());
        const int node = add({lost.empty() ? next : lost, Wait{rank, report, &group, label(wait), report->gpu_waited,
                                                               true, wait.call.signature.collective()}});
        if (!wait.is_independent) nodes_[rank].next.push_back(node);
      }
    }
  }

  /// Ranks that have not met do not know each other's numbers in the job. So those that stay away are named only if
  /// there are no more of them than the meeting lacks.
  void add_meetings() {
    std::map<int, std::vector<int>> by_size;
    for (int rank = 0; rank < picture_.size(); ++rank) {
      const RankReport* const report = picture_.report(rank);
      if (report != nullptr && report->meeting_size != 0 && report->meeting_seconds >= held_)
        by_size[report->meeting_size].push_back(rank);
    }
    for (const auto& [size, ranks] : by_size) {
      std::vector<int> absent;
      for (int rank = 0; rank < picture_.size(); ++rank) {
        const RankReport* const report = picture_.report(rank);
        const GroupReport* const current = picture_.current(rank);
        const bool may_be_missed =
            nodes_[rank].next.empty() ? current == nullptr || current->seconds >= held_ : size == picture_.size();
        if ((report == nullptr || report->meeting_size != size) && may_be_missed) absent.push_back(rank);
      }
      if (std::ssize(absent) + std::ssize(ranks) > size) absent.clear();
      const int meeting = add({absent});
      for (const int rank : ranks) {
        const int node =
            add({{meeting},
                 Wait{rank, nullptr, nullptr, fmt::format("the creation of a communicator of {} ranks", size),
                      picture_.report(rank)->meeting_seconds, false, algorithms::Collective::kSplit}});
        nodes_[rank].next.push_back(node);
      }
    }
  }

  /// What the long waits lead to, in parts that have no node in common.
  std::vector<std::vector<int>> parts() {
    std::vector<int> leader(nodes_.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto leader_of = [&](int node) {
      while (leader[node] != node) node = leader[node] = leader[leader[node]];
      return node;
    };
    std::vector<int> reached;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (!nodes_[node].wait || nodes_[node].wait->seconds < min_seconds_) continue;
      nodes_[node].reached_by = node;
      reached.push_back(node);
    }
    for (std::size_t i = 0; i < reached.size(); ++i) {
      const int from = reached[i];
      for (const int to : nodes_[from].next) {
        leader[leader_of(to)] = leader_of(from);
        if (nodes_[to].reached_by >= 0) continue;
        nodes_[to].reached_by = nodes_[from].wait ? from : nodes_[from].reached_by;
        reached.push_back(to);
      }
    }
    std::map<int, std::vector<int>> by_leader;
    for (const int node : reached) by_leader[leader_of(node)].push_back(node);
    std::vector<std::vector<int>> all;
    all.reserve(by_leader.size());
    for (auto& [first, part] : by_leader) all.push_back(std::move(part));
    return all;
  }

  bool is_lost(int rank) const {
    return picture_.presence(rank) == Presence::kStopped || picture_.presence(rank) == Presence::kSilent;
  }

  std::optional<Cause> cause_of_silence(int rank) const {
    switch (picture_.presence(rank)) {
      case Presence::kAnswers: return std::nullopt;
      case Presence::kStopped: return Cause::kStopped;
      case Presence::kSilent: return Cause::kSilent;
      default: return Cause::kGone;
    }
  }

  Cause cause_of(int rank) const {
    if (const std::optional<Cause> silence = cause_of_silence(rank)) return *silence;
    const Wait& wait = *nodes_[nodes_[rank].reached_by].wait;
    const std::vector<GroupReport>& groups = picture_.report(rank)->groups;
    const auto same =
        wait.report != nullptr ? std::ranges::find(groups, wait.report->id, &GroupReport::id) : groups.end();
    const bool has_made_it = same != groups.end() && !wait.is_on_gpu &&
                             same->heartbeat.calls >= wait.report->heartbeat.wait.call.number &&
                             !algorithms::is_point_to_point(wait.kind);
    if (has_made_it) return Cause::kInTheCall;
    const GroupReport* const current = picture_.current(rank);
    if (current != nullptr && (current->is_in_call || current->seconds < held_)) return Cause::kOtherCall;
    const bool has_enqueued_it = same != groups.end() && same->heartbeat.calls >= wait.report->heartbeat.calls;
    return wait.is_on_gpu && has_enqueued_it ? Cause::kOutsideOnGpu : Cause::kOutside;
  }

  /// The ranks that are left once all that nobody waits for have been taken away, again and again.
  std::vector<int> ranks_in_cycles(const std::vector<int>& part) const {
    std::map<int, int> awaited;
    for (const int node : part) {
      for (const int next : nodes_[node].next) ++awaited[next];
    }
    std::vector<int> free;
    std::ranges::copy_if(part, std::back_inserter(free), [&](int node) { return !awaited.contains(node); });
    for (std::size_t i = 0; i < free.size(); ++i) {
      for (const int next : nodes_[free[i]].next) {
        if (--awaited[next] == 0) free.push_back(next);
      }
    }
    std::vector<int> ranks;
    for (const auto& [node, count] : awaited) {
      if (node < picture_.size() && count != 0) ranks.push_back(node);
    }
    return ranks;
  }

  std::string calls_of(const std::vector<int>& ranks) const {
    constexpr std::size_t kMaxCalls = 4;
    std::vector<std::string> calls;
    for (const int rank : ranks) {
      if (calls.size() == kMaxCalls) break;
      if (picture_.report(rank)->meeting_size != 0) {
        calls.emplace_back("rw_comm_create");
      } else if (const GroupReport* const group = picture_.current(rank)) {
        calls.push_back(fmt::format("{} of {}", group->call, group->name));
      }
    }
    return fmt::format("{}", fmt::join(calls, "; "));
  }

  void explain(const std::vector<int>& part, std::vector<Holdup>& all) const {
    const Wait* longest = &*nodes_[part.front()].wait;
    std::set<int> waiting;
    std::set<const Picture::Group*> groups;
    std::map<Cause, std::vector<int>> culprits;
    for (const int node : part) {
      if (node < picture_.size() && nodes_[node].next.empty()) culprits[cause_of(node)].push_back(node);
      const std::optional<Wait>& wait = nodes_[node].wait;
      if (!wait) continue;
      waiting.insert(wait->rank);
      if (wait->group != nullptr) groups.insert(wait->group);
      if (wait->seconds > longest->seconds) longest = &*wait;
    }
    const std::string opening =
        fmt::format("{} waited {:.0f} s in {}{}",
                    waiting.size() == 1 ? "one rank has" : fmt::format("{} ranks have", waiting.size()),
                    longest->seconds, longest->call, longest->report != nullptr ? " of " + longest->report->name : "");
    const auto found = [&](Cause cause, std::vector<int> ranks, const std::string& rest) {
      const char* const doubt = longest->report == nullptr && !ranks.empty()
                                    ? ", unless that communicator is for processes outside this job"
                                    : "";
      all.push_back(
          {cause, std::move(ranks), {waiting.begin(), waiting.end()}, longest->seconds, opening + rest + doubt});
    };

    // Behind a cut, every rank may seem late or silent.
    for (const Picture::Group* group : groups) {
      const RankNumbers numbers(group->members);
      if (const std::optional<Error> cut = monitor::blame_cuts(roll_of(*group), numbers))
        return found(Cause::kCut, numbers.of(cut->ranks), ": " + cut->message);
    }
    // A rank's part may be stuck in a relay, which nobody is seen to wait for.
    if (culprits.size() == culprits.count(Cause::kInTheCall)) {
      for (int rank = 0; rank < picture_.size(); ++rank) {
        if (is_lost(rank)) culprits[*cause_of_silence(rank)].push_back(rank);
      }
    }
    if (culprits.size() > 1) culprits.erase(Cause::kInTheCall);
    for (auto& [cause, ranks] : culprits) {
      std::ranges::sort(ranks);
      found(cause, ranks,
            fmt::format(" for {}, which {}{}", picture_.name(ranks),
                        kCauseWords.at(static_cast<std::size_t>(cause))[ranks.size() > 1 ? 1 : 0],
                        cause == Cause::kOtherCall ? ": " + calls_of(ranks) : ""));
    }
    if (!culprits.empty()) return;
    const std::vector<int> cycle = ranks_in_cycles(part);
    if (cycle.empty() && groups.empty()) return found(Cause::kOutside, {}, ", for ranks that have not come to it");
    const auto is_in_that_call = [&](int rank) {
      return nodes_[nodes_[rank].next.front()].wait->call == longest->call;
    };
    const bool is_one_call = groups.size() == 1 && !algorithms::is_point_to_point(longest->kind) &&
                             std::ranges::all_of(cycle, is_in_that_call);
    found(is_one_call ? Cause::kInTheCall : Cause::kCycle, cycle,
          is_one_call ? ", which every rank has made: a link between them carries nothing"
                      : fmt::format(" for {}, which wait for each other, each in a different call: {}",
                                    picture_.name(cycle), calls_of(cycle)));
  }

  const Picture& picture_;
  const double min_seconds_;
  const double held_;
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<Holdup> find_holdups(const Picture& picture, double min_seconds) {
  return WaitGraph(picture, min_seconds).holdups();
}

}  // namespace rw::observer
