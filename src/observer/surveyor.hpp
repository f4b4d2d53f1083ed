// Collects a report from every rank of a job.
//
// The question is flooded, and each rank takes the neighbour from which it first heard it for its parent. Reports go up
// that tree at once, in batches. Nobody waits for a child, and a stopped rank never becomes a parent, so it costs only
// its own report. A rank passes the question once to each neighbour, and only the asker gets all of the answers.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "observer/letter.hpp"
#include "observer/survey.hpp"

namespace rw::observer {

class Surveyor {
 public:
  /// Ranks go by the job's numbers.
  class Post {
   public:
    virtual ~Post() = default;
    virtual void tell_neighbours(const Letter& letter, int except) = 0;
    virtual void tell(int neighbour, const Letter& letter) = 0;
    virtual RankReport own_report() = 0;
  };

  Surveyor(std::uint64_t job, int rank, int size, Post& post) : job_(job), rank_(rank), size_(size), post_(post) {}

  bool is_asking() const { return asking_.has_value(); }
  void ask(Letter::Kind question, Clock::time_point now);

  /// Sends another kind of letter to every rank.
  void flood(Letter letter);

  /// False unless it is a letter to every rank that has not come before.
  bool hear(int neighbour, Letter& letter, Clock::time_point now);

  /// Passes on the reports that have come. Gives ours once all have, or no more will.
  std::optional<std::vector<RankReport>> advance(Clock::time_point now);

 private:
  struct Asking {
    Letter::Kind question;
    Clock::time_point began;
    Clock::time_point latest_news;
    std::vector<bool> is_accounted_for;
    int missing;
    bool has_repeated = false;
    std::map<int, RankReport> reports = {};
  };

  struct Origin {
    std::uint64_t serial = 0;
    int parent = -1;
  };

  void take(RankReport report, Clock::time_point now);

  const std::uint64_t job_;
  const int rank_;
  const int size_;
  Post& post_;
  std::uint64_t serial_ = 0;
  std::optional<Asking> asking_;
  std::map<int, Origin> origins_;
  std::map<int, std::vector<std::string>> unsent_;  ///< By origin.
};

}  // namespace rw::observer
