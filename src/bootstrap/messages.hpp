// What a bootstrap's server and clients say to each other.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "bootstrap/admission.hpp"
#include "util/status.hpp"

namespace rw::bootstrap {

/// Hello only ever grows at its end, and Answer never changes, so that different versions can tell each other apart.
struct Hello {
  std::string version;
  std::uint64_t job_digest = 0;
  int rank = 0;
  int size = 0;
  Error trouble = {};
  Origin origin = {};

  void fields(auto& archive) {
    archive(version, job_digest, rank, size, trouble.code, trouble.message, trouble.ranks, trouble.call, origin);
  }
};

struct Ballot {
  bool is_out_of_time = false;  ///< Not a vote: the client's deadline has passed, and it wants to know who is missing.
  Error error = {};
  std::string content = {};

  void fields(auto& archive) { archive(is_out_of_time, error, content); }
};

/// The server answers a Hello at once, again when all have arrived, and then once for each vote.
struct Answer {
  Error error = {};
  int host_rank = 0;
  std::string host_ip = {};  ///< As ranks on other machines reach it; empty if there are none.
  std::vector<std::string> contents = {};

  void fields(auto& archive) {
    archive(error.code, error.message, error.ranks, error.call, host_rank, host_ip, contents);
  }
};

inline Ballot to_ballot(const Result<std::string>& result) {
  return result.ok() ? Ballot{.content = *result} : Ballot{.error = result.status().error()};
}

/// Every rank's content, or the first error.
inline Result<std::vector<std::string>> tally(const std::vector<Ballot>& ballots) {
  std::vector<std::string> contents;
  for (const Ballot& ballot : ballots) {
    if (ballot.error.code != RW_OK) return ballot.error;
    contents.push_back(ballot.content);
  }
  return contents;
}

inline Error turned_away(int rank, std::string_view reason) {
  return {RW_ERROR_MISMATCH, fmt::format("the meeting point turned rank {} away: {}", rank, reason), {rank}};
}

inline Error died_in_startup(const std::vector<int>& ranks) {
  return {RW_ERROR_PEER_FAILED, fmt::format("{} died during start-up", name_ranks(ranks)), ranks};
}

inline Error silent_in_startup(const std::vector<int>& ranks) {
  return {RW_ERROR_TIMEOUT,
          fmt::format("start-up timed out: {} arrived, and then stopped answering", name_ranks(ranks)), ranks};
}

/// How long past its deadline a rank waits for the others, who may have been waiting for the same culprit.
inline constexpr auto kGrace = std::chrono::milliseconds(500);

/// The longest interval at which to poll something that raises no event.
inline constexpr auto kPollInterval = std::chrono::milliseconds(100);

}  // namespace rw::bootstrap
