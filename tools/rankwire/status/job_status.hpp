// From a survey to what `rankwire status` says of the job.
#pragma once

#include <optional>

#include "observer/picture.hpp"
#include "rankwire/model/finding.hpp"

namespace rw::tool::status {

enum class JobState : std::uint8_t { kRunning, kStalled, kFailed };
enum class RankState : std::uint8_t { kInCall, kOutside, kStopped, kSilent, kLeft, kDead };

inline const char* name_of(JobState state) {
  return std::array{"running", "stalled", "failed"}.at(static_cast<std::size_t>(state));
}

inline const char* name_of(RankState state) {
  return std::array{"in-call", "outside", "stopped", "silent", "left", "dead"}.at(static_cast<std::size_t>(state));
}

struct RankStatus {
  int rank = 0;
  std::string host;
  int pid = 0;
  RankState state = RankState::kSilent;
  /// The current call or, outside one, the latest.
  std::optional<std::string> call = {};
  std::optional<std::string> group = {};
  std::optional<double> seconds = {};  ///< In that state.
  /// Of the last few seconds, from 0 to 1.
  std::optional<double> waiting_share = {};
  std::optional<double> late_share = {};
};

struct JobStatus {
  std::string id;
  JobState state = JobState::kRunning;
  std::vector<RankStatus> ranks = {};
  std::vector<Finding> findings = {};
};

JobStatus status_of(const observer::Survey& survey);

}  // namespace rw::tool::status
