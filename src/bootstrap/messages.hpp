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
  std::uint16_t tree_port = 0;  ///< Where its children would connect; see tally_tree.hpp.

  void fields(auto& archive) {
    archive(version, job_digest, rank, size, trouble.code, trouble.message, trouble.ranks, trouble.call, origin,
            tree_port);
  }
};

struct Ballot {
  enum class Kind : std::uint8_t {
    kVote,
    kOutOfTime,  ///< The client's deadline has passed, and it wants to know who is missing.
    kReceipt,    ///< It has the tally of that vote.
  };

  Kind kind = Kind::kVote;
  Error error = {};
  std::string content = {};
  std::uint64_t vote = 0;
  bool has_parent = false;

  void fields(auto& archive) { archive(kind, error, content, vote, has_parent); }
};

/// The outcome of a vote. They are numbered from 1.
struct Tally {
  std::uint64_t vote = 0;
  Error error = {};
  std::vector<std::string> contents = {};

  void fields(auto& archive) { archive(vote, error, contents); }
};

/// The server answers a Hello at once, and again when all have arrived.
struct Answer {
  Error error = {};
  int host_rank = 0;
  std::string host_ip = {};                ///< As ranks on other machines reach it; empty if there are none.
  std::vector<std::string> contents = {};  ///< A TreePlace, for a client that has one.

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
