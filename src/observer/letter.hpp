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
  bool only_passes_on = false;  ///< It is in the same call as the rank before, and leads to one that is not.
  int job_rank = 0;
  int job_peer = 0;
  std::string group_name = {};

  void fields(auto& archive) { archive(group, rank, peer, call, only_passes_on, job_rank, job_peer, group_name); }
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
  std::vector<CycleStep> steps = {};
  std::size_t step = 0;  ///< The one along which the letter is travelling.

  void fields(auto& archive) { archive(kind, job, origin, serial, reports, covered, steps, step); }
};

}  // namespace rw::observer
