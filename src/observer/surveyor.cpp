#include "observer/surveyor.hpp"

#include "util/archive.hpp"

namespace rw::observer {
namespace {

using namespace std::chrono_literals;

/// After this long with no answer the question is repeated, in case a rank stopped after it had become a parent.
constexpr Duration kRepeatAfter = 300ms;

/// A survey ends at the first, unless answers are still coming.
constexpr Duration kUsualLength = 900ms;
constexpr Duration kMaxLength = 1400ms;
constexpr Duration kStillComing = 100ms;

}  // namespace

void Surveyor::ask(Letter::Kind question, Clock::time_point now) {
  asking_ = {question, now, now, std::vector<bool>(size_), size_};
  take(post_.own_report(), now);
  flood({question});
}

void Surveyor::flood(Letter letter) {
  letter.job = job_;
  letter.origin = rank_;
  letter.serial = ++serial_;
  post_.tell_neighbours(letter, rank_);
}

bool Surveyor::hear(int neighbour, Letter& letter, Clock::time_point now) {
  if (letter.job != job_ || letter.origin < 0 || letter.origin >= size_) return false;
  if (letter.kind == Letter::Kind::kReports) {
    for (std::string& bytes : letter.reports) {
      if (letter.origin != rank_) {
        unsent_[letter.origin].push_back(std::move(bytes));
      } else if (std::optional<RankReport> report = asking_ ? decode<RankReport>(bytes) : std::nullopt) {
        take(std::move(*report), now);
      }
    }
    return false;
  }
  Origin& origin = origins_[letter.origin];
  if (letter.origin == rank_ || letter.serial <= origin.serial) return false;
  origin = {letter.serial, neighbour};
  post_.tell_neighbours(letter, neighbour);
  if (letter.kind != Letter::Kind::kWarned) unsent_[letter.origin].push_back(encode(post_.own_report()));
  return true;
}

void Surveyor::take(RankReport report, Clock::time_point now) {
  for (const std::vector<int>& ranks : {std::vector{report.rank}, report.dead}) {
    for (const int rank : ranks) {
      if (rank < 0 || rank >= size_ || asking_->is_accounted_for[rank]) continue;
      asking_->is_accounted_for[rank] = true;
      --asking_->missing;
      asking_->latest_news = now;
    }
  }
  const int rank = report.rank;
  asking_->reports[rank] = std::move(report);
}

std::optional<std::vector<RankReport>> Surveyor::advance(Clock::time_point now) {
  for (auto& [origin, reports] : unsent_)
    post_.tell(origins_[origin].parent,
               {Letter::Kind::kReports, job_, origin, origins_[origin].serial, std::move(reports)});
  unsent_.clear();
  if (!asking_) return std::nullopt;

  const Duration length = now - asking_->began;
  const Duration lull = now - asking_->latest_news;
  if (asking_->missing != 0 && (length < kUsualLength || (length < kMaxLength && lull < kStillComing))) {
    if (lull >= kRepeatAfter && !std::exchange(asking_->has_repeated, true)) flood({asking_->question});
    return std::nullopt;
  }
  std::vector<RankReport> reports;
  reports.reserve(asking_->reports.size());
  for (auto& [rank, report] : asking_->reports) reports.push_back(std::move(report));
  asking_.reset();
  return reports;
}

}  // namespace rw::observer
