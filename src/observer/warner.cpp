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

Warner::Warner(const monitor::Roster& roster, int rank, Log log, Duration warn_after, Surveyor& surveyor)
    : rank_(rank), log_(log), warn_after_(warn_after), delay_(delay_of(roster, rank)), surveyor_(surveyor) {}

void Warner::review(Duration waited, Clock::time_point now) {
  if (waited < std::exchange(waited_, waited)) warning_ = Warning::kNone;
  if (!log_.shows(LogLevel::kWarn) || warning_ == Warning::kGiven || waited < warn_after_ + delay_) return;
  if (surveyor_.is_asking() || (warning_ == Warning::kNone && now < quiet_until_ + delay_)) return;
  warning_ = Warning::kConsidered;
  is_asking_ = true;
  surveyor_.ask(Letter::Kind::kQuestionForWarning, now);
}

void Warner::hear(const Letter& letter, Clock::time_point now) {
  if (letter.kind == Letter::Kind::kQuestionForWarning) quiet_until_ = now + kQuietFor;
  if (letter.kind != Letter::Kind::kWarned) return;
  quiet_until_ = now;
  if (rank_ / 8 < std::ssize(letter.covered) && (letter.covered[rank_ / 8] >> rank_ % 8 & 1) != 0 &&
      waited_ > Duration())
    warning_ = Warning::kGiven;
}

void Warner::conclude(const Survey& survey, Clock::time_point now) {
  if (!std::exchange(is_asking_, false) || warning_ != Warning::kConsidered) return;
  const Picture picture(survey);
  std::vector<Holdup> holdups = find_holdups(picture, to_seconds(warn_after_));
  std::erase_if(holdups, [&](const Holdup& holdup) { return !std::ranges::binary_search(holdup.waiters, rank_); });
  const auto first_other_at = [&](Warning stage) {
    const std::vector<int>& waiters = holdups.front().waiters;
    const auto found = std::ranges::find_if(
        waiters, [&](int rank) { return rank != rank_ && picture.report(rank)->warning == stage; });
    return found != waiters.end() ? std::optional(*found) : std::nullopt;
  };
  const std::optional<int> rival = holdups.empty() ? std::nullopt : first_other_at(Warning::kConsidered);
  if (holdups.empty() || rival.value_or(rank_) < rank_) {
    warning_ = Warning::kNone;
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
  warning_ = Warning::kGiven;
  surveyor_.flood(std::move(letter));
}

}  // namespace rw::observer
