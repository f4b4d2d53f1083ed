// What observers send each other, through the monitors.
#pragma once

#include <string>
#include <vector>

#include "monitor/call.hpp"

namespace rw::observer {

/// One rank's wait, on the way round a cycle.
struct CycleStep {
  std::uint64_t group = 0;
  int rank = 0;  ///< In that group, as is the peer.
  int peer = 0;
  monitor::Call call = {};
  std::uint64_t needed = 0;     ///< The number of the peer's call without which the wait cannot end.
  bool only_passes_on = false;  ///< It is in the same call as the rank before, and leads to one that is not.
  int job_rank = 0;
  int job_peer = 0;
  std::string group_name = {};

  void fields(auto& archive) {
    archive(group, rank, peer, call, needed, only_passes_on, job_rank, job_peer, group_name);
  }
};

struct CycleSearch {
  std::vector<CycleStep> steps = {};  ///< The first few, so that a letter stays small.
  CycleStep current = {};             ///< The one along which it is travelling.
  std::uint64_t length = 1;
  std::uint64_t mark = 0;  ///< A step of earlier, to notice a cycle that the first rank is no part of.
  bool has_one_group = true;
  std::uint64_t steps_left = 0;  ///< Of the second lap, which tells the groups.

  void fields(auto& archive) { archive(steps, current, length, mark, has_one_group, steps_left); }
};

struct Letter {
  enum class Kind : std::uint8_t {
    kQuestion,            ///< To every rank, for its report.
    kQuestionForWarning,  ///< The same, and others need not ask for a while.
    kReports,             ///< Back the way that the question came.
    kWarned,              ///< To every rank: the waits of the `covered` have had their warning.
    kCycleSearch,
    kCycleFound
  };

  Kind kind = Kind::kQuestion;
  std::uint64_t job = 0;
  int origin = 0;
  std::uint64_t serial = 0;                ///< Grows with each letter that the origin sends to every rank.
  std::vector<std::string> reports = {};   ///< Encoded, since most ranks only pass them on.
  std::vector<std::uint8_t> covered = {};  ///< A bit for each rank.
  CycleSearch search = {};

  void fields(auto& archive) { archive(kind, job, origin, serial, reports, covered, search); }
};

}  // namespace rw::observer
