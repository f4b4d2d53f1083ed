// What a job's ranks say about themselves when one of them asks. Ranks go by the job's numbers, except in a heartbeat.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "monitor/blame.hpp"
#include "monitor/roster.hpp"

namespace rw::observer {

/// The recent past is told as kSpans spans that end now, at each of several scales, since a job's step may take
/// microseconds or many seconds.
inline constexpr Duration kTick = std::chrono::milliseconds(250);
inline constexpr std::array<std::size_t, 4> kTicksPerSpan = {4, 6, 16, 64};
inline constexpr std::size_t kSpans = 5;

/// A figure for each span, scale by scale. A share of the time is in percent.
using BySpan = std::vector<std::uint8_t>;

/// A rank in one of its communicators.
struct GroupReport {
  static constexpr int kCollectives = -1;

  std::uint64_t id = 0;
  std::string name = {};
  std::vector<int> members = {};  ///< In a large group only a few ranks list them.
  monitor::Heartbeat heartbeat = {};
  std::vector<int> relays = {};  ///< Between it and those that it waits for.
  Error failure = {};

  std::string call = {};  ///< The latest. Empty if there has been none.
  bool is_in_call = false;
  double seconds = 0;      ///< In it, or since it.
  double host_waited = 0;  ///< With no progress, as is the next.
  double gpu_waited = 0;

  BySpan waited = {};
  BySpan moved = {};  ///< Whether it made any call.
  bool has_graphs = false;
  int mostly_awaits = kCollectives;  ///< Or the peer of its sends and receives.

  void fields(auto& archive) {
    archive(id, name, members, heartbeat, relays, failure, call, is_in_call, seconds, host_waited, gpu_waited, waited,
            moved, has_graphs, mostly_awaits);
  }
};

/// Something that start-up went round.
struct Notice {
  enum class Kind : std::uint8_t { kDeadLink, kTcp, kGpuPath };

  Kind kind = Kind::kDeadLink;
  std::string subject;  ///< The same whichever communicator finds it.
  std::string text;
  std::vector<int> ranks = {};

  void fields(auto& archive) { archive(kind, subject, text, ranks); }
};

/// How far a rank has come with the warning about its wait.
enum class Warning : std::uint8_t { kNone, kConsidered, kGiven };

struct RankReport {
  int rank = 0;
  std::vector<GroupReport> groups = {};
  Warning warning = Warning::kNone;
  int meeting_size = 0;  ///< Of a communicator that it is creating, and whose ranks have not all come.
  double meeting_seconds = 0;
  std::vector<Notice> notices = {};  ///< Those that it has found.

  // What it sees of its neighbours.
  std::vector<int> stopped = {};
  std::vector<int> left = {};
  std::vector<int> dead = {};

  BySpan waited = {};   ///< In any group.
  BySpan running = {};  ///< Of the thread that made the communicator, as is the next.
  BySpan starved = {};  ///< Ready to run, with no CPU.

  void fields(auto& archive) {
    archive(rank, groups, warning, meeting_size, meeting_seconds, notices, stopped, left, dead, waited, running,
            starved);
  }
};

struct Survey {
  monitor::Roster roster;
  bool is_crowded = false;
  std::vector<Notice> notices = {};
  std::vector<RankReport> reports = {};  ///< Of those that answered.
  std::vector<int> stopped = {};         ///< As the asker's own kernel shows.

  void fields(auto& archive) { archive(roster, is_crowded, notices, reports, stopped); }
};

}  // namespace rw::observer
