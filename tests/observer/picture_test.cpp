// What is made of surveys that are made up.
#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "observer/picture.hpp"

namespace rw::observer {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using enum algorithms::Collective;

constexpr std::size_t kFigures = kTicksPerSpan.size() * kSpans;

/// A job with a host for each rank, in which nothing happens.
struct Scene {
  explicit Scene(int size) {
    std::vector<int> all(size);
    std::iota(all.begin(), all.end(), 0);
    for (const int rank : all) {
      survey.roster.hosts.push_back(fmt::format("node{}", rank));
      survey.roster.ranks.push_back({rank, 100 + rank});
      survey.reports.push_back({.rank = rank});
    }
    add_group("world", all);
  }

  void add_group(const std::string& name, const std::vector<int>& members) {
    for (int own = 0; own < std::ssize(members); ++own) {
      GroupReport& group = survey.reports[members[own]].groups.emplace_back();
      group = {.id = digest_of(name), .name = name, .members = own < 2 ? members : std::vector<int>(), .seconds = 60};
      group.heartbeat.rank = own;
    }
  }

  GroupReport& in(int rank, const std::string& name = "world") {
    return *std::ranges::find(survey.reports[rank].groups, name, &GroupReport::name);
  }

  /// `peer` is a rank of that group.
  void wait(int rank, int peer, algorithms::Collective kind, double seconds, const std::string& name = "world") {
    GroupReport& group = in(rank, name);
    group.heartbeat.wait = {peer, {1, monitor::Signature::of(kind, 1, RW_F32)}, true};
    group.heartbeat.calls = algorithms::is_point_to_point(kind) ? 0 : 1;
    group.call = label(group.heartbeat.wait.call);
    group.is_in_call = true;
    group.seconds = group.host_waited = seconds;
  }

  /// Adds so many percent of each span.
  void spend(int rank, int percent, const std::string& name = "world") {
    in(rank, name).waited = BySpan(kFigures, percent);
    in(rank, name).moved = BySpan(kFigures, 1);
    survey.reports[rank].waited.resize(kFigures);
    for (std::uint8_t& share : survey.reports[rank].waited) share += percent;
  }

  std::vector<Holdup> holdups() const { return find_holdups(Picture(survey), 5); }
  std::vector<int> late() const {
    std::vector<int> ranks;
    for (const LateRank& each : find_late_ranks(Picture(survey))) ranks.push_back(each.rank);
    return ranks;
  }

  Survey survey;
};

auto is_holdup(Holdup::Cause cause, const std::vector<int>& ranks) {
  return testing::AllOf(Field(&Holdup::cause, cause), Field(&Holdup::ranks, ranks));
}

TEST(Holdups, AreFollowedAcrossGroupsOnceTheyAreLong) {
  Scene scene(4);
  scene.add_group("tp", {2, 3});
  scene.add_group("dp", {0, 2});
  scene.wait(2, 1, kAllReduce, 4.5, "tp");
  scene.wait(0, 1, kAllReduce, 4.5, "dp");
  scene.wait(1, 0, kRecv, 4.5);
  EXPECT_THAT(scene.holdups(), IsEmpty());
  scene.wait(1, 0, kRecv, 5);
  ASSERT_THAT(scene.holdups(), ElementsAre(is_holdup(Holdup::Cause::kOutside, {3})));
  EXPECT_EQ(scene.holdups()[0].message,
            "3 ranks have waited 5 s in recv #1 of world for rank 3 (process 103 on node3), which is alive and outside "
            "any call");
}

TEST(Holdups, TellAStoppedRankFromALostHostAndFromADifferentCall) {
  Scene scene(4);
  scene.add_group("pair", {1, 2});
  scene.wait(0, 1, kAllReduce, 9);
  scene.wait(1, 1, kRecv, 0.1, "pair");
  scene.survey.reports.resize(2);
  scene.survey.reports[0].stopped = {2};
  EXPECT_THAT(scene.holdups(),
              ElementsAre(is_holdup(Holdup::Cause::kStopped, {2}), is_holdup(Holdup::Cause::kSilent, {3}),
                          is_holdup(Holdup::Cause::kOtherCall, {1})));
}

TEST(Holdups, NameACycleWithoutItsVictimsAndACutBeforeAnyRank) {
  Scene scene(3);
  scene.wait(0, 1, kRecv, 9);
  scene.wait(1, 2, kRecv, 9);
  scene.wait(2, 1, kRecv, 9);
  EXPECT_THAT(scene.holdups(), ElementsAre(is_holdup(Holdup::Cause::kCycle, {1, 2})));
  scene.in(0).heartbeat.cuts = {{"the cable loses every packet", {0, 2}}};
  EXPECT_THAT(scene.holdups(), ElementsAre(is_holdup(Holdup::Cause::kCut, {0, 2})));
}

TEST(Holdups, OfTwoGroupsAreKeptApartAndOneAmong8192RanksIsFound) {
  Scene pairs(4);
  pairs.wait(0, 1, kRecv, 9);
  pairs.wait(2, 3, kRecv, 9);
  EXPECT_THAT(pairs.holdups(), testing::UnorderedElementsAre(Field(&Holdup::waiters, ElementsAre(0)),
                                                             Field(&Holdup::waiters, ElementsAre(2))));

  Scene large(8192);
  for (int rank = 0; rank < 8192; ++rank) {
    if (rank != 4711) large.wait(rank, (rank + 1) % 8192, kAllReduce, 9);
  }
  ASSERT_THAT(large.holdups(), ElementsAre(is_holdup(Holdup::Cause::kOutside, {4711})));
  EXPECT_THAT(large.holdups()[0].message, HasSubstr("8191 ranks have waited"));
}

TEST(Lateness, GoesToTheRankThatWaitsLeastAndNotToOneThatItDelays) {
  Scene mesh(4);
  mesh.add_group("tp", {2, 3});
  mesh.add_group("dp", {0, 2});
  mesh.spend(3, 2, "tp");
  mesh.spend(2, 25, "tp");
  mesh.spend(2, 2, "dp");
  mesh.spend(0, 27, "dp");
  ASSERT_THAT(mesh.late(), ElementsAre(3));
  EXPECT_NEAR(find_late_ranks(Picture(mesh.survey))[0].share, 0.23, 1e-9);
}

TEST(Lateness, IsNotASlowLinkAOneOffStallOrARankThatNobodyWaitsFor) {
  Scene slow_link(3);
  for (int rank = 0; rank < 3; ++rank) slow_link.spend(rank, 80);
  EXPECT_THAT(slow_link.late(), IsEmpty());

  Scene checkpoint(3);
  for (int rank = 0; rank < 3; ++rank) checkpoint.spend(rank, 2);
  for (const int rank : {1, 2}) {
    for (BySpan* shares : {&checkpoint.in(rank).waited, &checkpoint.survey.reports[rank].waited})
      (*shares)[1] = (*shares)[2] = 90;
  }
  EXPECT_THAT(checkpoint.late(), IsEmpty());

  Scene bystander(3);
  for (int rank = 0; rank < 3; ++rank) {
    bystander.spend(rank, rank == 2 ? 1 : 50);
    bystander.in(rank).mostly_awaits = rank == 0 ? 1 : 0;
  }
  EXPECT_THAT(bystander.late(), IsEmpty());
}

TEST(Lateness, IsNotQueueingForTooFewCpus) {
  Scene scene(3);
  for (int rank = 0; rank < 3; ++rank) {
    scene.spend(rank, rank == 2 ? 2 : 45);
    scene.survey.reports[rank].running = BySpan(kFigures, 50);
  }
  scene.survey.reports[2].starved = BySpan(kFigures, 48);
  EXPECT_THAT(find_late_ranks(Picture(scene.survey)),
              ElementsAre(Field(&LateRank::message, HasSubstr("waits for a CPU 48%"))));
  scene.survey.is_crowded = true;
  EXPECT_THAT(scene.late(), IsEmpty());
  scene.survey.reports[2].running = BySpan(kFigures, 65);
  EXPECT_THAT(scene.late(), ElementsAre(2));
}

TEST(Lateness, IsNotTheNoiseOfSamplingAmong8192Ranks) {
  Scene scene(8192);
  std::mt19937 lots(1);
  for (RankReport& report : scene.survey.reports) {
    scene.spend(report.rank, 0);
    for (std::size_t place = 0; place < kFigures; ++place) {
      const int samples = 50 * static_cast<int>(kTicksPerSpan[place / kSpans]);
      const int waiting = std::binomial_distribution(samples, report.rank == 77 ? 0.3 : 0.5)(lots);
      report.waited[place] = report.groups[0].waited[place] = 100 * waiting / samples;
    }
  }
  EXPECT_THAT(scene.late(), ElementsAre(77));
}

}  // namespace
}  // namespace rw::observer
