#include "observer/warner.hpp"

#include <cmath>

#include "observer/picture.hpp"
#include "util/digest.hpp"

namespace rw::observer {
namespace {

using namespace std::chrono_literals;

/// Longer than another rank's survey.
constexpr Duration kQuietFor = 2s;

/// The number of ranks whose turn has come doubles in this time, so that the first is heard before many more begin.
constexpr double kDoublingSeconds = 0.1;

Duration delay_of(const monitor::Roster& roster, int rank) {
  const auto place = static_cast<double>(mix(roster.id, rank) % static_cast<std::uint64_t>(roster.size()));
  return from_seconds(kDoublingSeconds * std::log2(1 + place));
}

}  // namespace

Warner::Warner(const monitor::Roster& roster, int rank, Surveyor& surveyor)
    : rank_(rank), delay_(delay_of(roster, rank)), surveyor_(surveyor) {}

void Warner::log_as_well(Log log, Duration warn_after) {
  if (!log.shows(LogLevel::kWarn)) return;
  log_ = log;
  warn_after_ = std::min(warn_after_, warn_after);
}

Warning Warner::warning() const {
  return considers_                                    ? Warning::kConsidered
         : has_covered_wait_ && longest_ == Duration() ? Warning::kGiven
                                                       : Warning::kNone;
}

void Warner::begin_review() {
  has_covered_wait_ = false;
  longest_ = {};
}

void Warner::note_wait(Duration waited, Clock::time_point now) {
  if (waited <= Duration()) return;
  if (now - waited < covered_until_) {
    has_covered_wait_ = true;
  } else {
    longest_ = std::max(longest_, waited);
  }
}

void Warner::end_review(Clock::time_point now) {
  const bool is_due = longest_ >= warn_after_ + delay_;
  considers_ = considers_ && is_due;
  if (!is_due || surveyor_.is_asking() || (!considers_ && now < quiet_until_ + delay_)) return;
  considers_ = true;
  is_asking_ = true;
  surveyor_.ask(Letter::Kind::kQuestionForWarning, now);
}

void Warner::cover_waits(Clock::time_point now) {
  covered_until_ = now;
  considers_ = false;
  has_covered_wait_ = has_covered_wait_ || longest_ > Duration();
  longest_ = {};
}

void Warner::hear(const Letter& letter, Clock::time_point now) {
  if (letter.kind == Letter::Kind::kQuestionForWarning) quiet_until_ = now + kQuietFor;
  if (letter.kind != Letter::Kind::kWarned) return;
  quiet_until_ = now;
  if (rank_ / 8 < std::ssize(letter.covered) && (letter.covered[rank_ / 8] >> rank_ % 8 & 1) != 0) cover_waits(now);
}

void Warner::conclude(const Survey& survey, Clock::time_point now) {
  if (!std::exchange(is_asking_, false) || !considers_) return;
  const Picture picture(survey);
  std::vector<Holdup> holdups = find_holdups(picture, to_seconds(warn_after_));
  std::erase_if(holdups, [&](const Holdup& holdup) { return !std::ranges::binary_search(holdup.waiters, rank_); });
  const auto is_told = [&](const Holdup& holdup) {
    return has_covered_wait_ && now - from_seconds(holdup.seconds) < covered_until_;
  };
  if (std::erase_if(holdups, is_told) != 0 && holdups.empty()) return cover_waits(now);
  const auto first_other_at = [&](Warning stage) {
    const std::vector<int>& waiters = holdups.front().waiters;
    const auto found = std::ranges::find_if(
        waiters, [&](int rank) { return rank != rank_ && picture.report(rank)->warning == stage; });
    return found != waiters.end() ? std::optional(*found) : std::nullopt;
  };
  const std::optional<int> rival = holdups.empty() ? std::nullopt : first_other_at(Warning::kConsidered);
  if (holdups.empty() || rival.value_or(rank_) < rank_) {
    considers_ = false;
    quiet_until_ = now + kQuietFor;
    return;
  }
  if (rival) return;  // It may have asked before we said anything, so we look again.

  Letter letter{.kind = Letter::Kind::kWarned, .covered = std::vector<std::uint8_t>(picture.size() / 8 + 1)};
  std::string text;
  for (const Holdup& holdup : holdups) {
    text += (text.empty() ? "" : "; ") + holdup.message;
    for (const int rank : holdup.waiters) letter.covered[rank / 8] |= 1U << rank % 8;
  }
  if (!first_other_at(Warning::kGiven)) log_.write(LogLevel::kWarn, text);
  cover_waits(now);
  surveyor_.flood(std::move(letter));
}

}  // namespace rw::observer
