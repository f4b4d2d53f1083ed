// What a vote and a roll call cost in a large job, by counting.
#include <numeric>
#include <random>
#include <thread>

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/tally_tree.hpp"
#include "monitor/blame.hpp"
#include "monitor/gossip.hpp"
#include "monitor/monitor.hpp"
#include "support/ranks.hpp"
#include "util/random.hpp"

namespace {
thread_local std::size_t sent_bytes = 0;
thread_local std::size_t allocated_bytes = 0;
thread_local std::size_t loses_more_than = SIZE_MAX;
thread_local std::size_t pauses_before = SIZE_MAX;  ///< Once, before the first send of so many bytes.
}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
extern "C" ssize_t __real_send(int fd, const void* data, std::size_t bytes, int flags);
extern "C" void* __real__Znwm(std::size_t bytes);
extern "C" ssize_t __wrap_send(int fd, const void* data, std::size_t bytes, int flags) {
  if (bytes > loses_more_than) return static_cast<ssize_t>(bytes);
  if (bytes >= pauses_before) {
    pauses_before = SIZE_MAX;
    std::this_thread::sleep_for(rw::bootstrap::kTreeTimeout * 2);
  }
  const ssize_t sent = __real_send(fd, data, bytes, flags);
  sent_bytes += std::max<ssize_t>(sent, 0);
  return sent;
}
extern "C" void* __wrap__Znwm(std::size_t bytes) { return allocated_bytes += bytes, __real__Znwm(bytes); }
// NOLINTEND(bugprone-reserved-identifier)

namespace rw::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::Le;

constexpr int kLargeJob = 8192;

/// Real votes among threads, whose clients come by TCP on loopback.
struct Votes : testing::Test {
  static constexpr int kRanks = 300;
  static constexpr std::size_t kBallotBytes = 2000;
  static constexpr std::size_t kTallyBytes = kRanks * (kBallotBytes + 4) + 100;

  /// Three votes. The second is counted.
  void run(const std::function<void(int rank)>& prepare = [](int) {}) {
    allow_all_descriptors();
    Result<Socket> listener = Socket::listen({"127.0.0.1"});
    const bootstrap::BootstrapAddress address{"@" + random_name(), "127.0.0.1", listener->local_address().port};
    std::vector<std::jthread> threads;
    threads.reserve(kRanks);
    for (int rank = 0; rank < kRanks; ++rank) {
      threads.emplace_back([&, rank] {
        const auto open = [&] { return std::move(listener); };
        const auto joined = rank == 0 ? bootstrap::Bootstrap::serve({{}, open}, {rank, kRanks}, 60s)
                                      : bootstrap::Bootstrap::join(address, {rank, kRanks}, 60s);
        ASSERT_TRUE(joined.ok()) << joined.status().message();
        prepare(rank);
        for (int vote = 0; vote < 3; ++vote) take_part(**joined, rank, vote);
      });
    }
  }

  void take_part(bootstrap::Bootstrap& job, int rank, int vote) {
    const auto ballot_of = [&](int voter) { return fmt::format("{:{}}", voter * 3 + vote, kBallotBytes); };
    sent_bytes = allocated_bytes = 0;
    const auto tally = job.vote(ballot_of(rank), Deadline::after(60s));
    if (vote == 1) sent[rank] = sent_bytes;
    if (vote == 1 && rank == 0) allocated_by_server = allocated_bytes;
    ASSERT_TRUE(tally.ok()) << tally.status().message();
    for (const int voter : {0, rank, kRanks - 1}) EXPECT_EQ(tally->at(voter), ballot_of(voter));
  }

  std::vector<std::size_t> sent = std::vector<std::size_t>(kRanks);
  std::size_t allocated_by_server = 0;
};

TEST_F(Votes, NoRankSendsMoreThanAFewTalliesAndEachGetsOne) {
  run([](int rank) { std::this_thread::sleep_for(rank == 1 ? bootstrap::kTreeTimeout * 1.5 : 0s); });
  EXPECT_THAT(sent, Each(Le(bootstrap::kTreeChildren * kTallyBytes + 2 * kBallotBytes)));
  EXPECT_LE(std::reduce(sent.begin(), sent.end()), kRanks * (kTallyBytes + 2 * kBallotBytes));
}

TEST_F(Votes, TheServerMakesUpForParentsThatPassNothingOnAndHoldsOneCopy) {
  run([](int rank) { loses_more_than = rank == 0 ? SIZE_MAX : kTallyBytes / 2; });
  EXPECT_GT(sent[0], (kRanks - 2) * kRanks * kBallotBytes);
  EXPECT_LT(allocated_by_server, 30 * kTallyBytes);
}

TEST_F(Votes, ATallyThatComesTwiceCountsOnce) {
  run([](int rank) { pauses_before = rank == 1 ? kTallyBytes / 2 : SIZE_MAX; });
}

TEST(TallyTree, ACallerWithoutTheTicketGetsNothing) {
  Result<Socket> listener = Socket::listen({"127.0.0.1"});
  const Address address = listener->local_address();
  bootstrap::TreeNode parent(std::move(*listener), {"ticket", {}}, Deadline::after(5s));
  bootstrap::TreeNode stranger({}, {"guess", address}, Deadline::after(5s));
  bootstrap::TreeNode child({}, {"ticket", address}, Deadline::after(5s));
  parent.pass_on({.vote = 1});
  for (bootstrap::TreeNode* node : {&stranger, &child}) {
    wait_for(node->event().fd, POLLIN, Deadline::after(5s));
    EXPECT_EQ(node->receive().has_value(), node == &child);
  }
}

TEST(TallyTree, Of8192RanksIsShallowAndNarrow) {
  std::vector<std::size_t> children(kLargeJob);
  std::vector<int> depth(kLargeJob, 1);
  for (std::size_t position = 0; position < kLargeJob; ++position) {
    const std::optional<std::size_t> parent = bootstrap::parent_in_tree(position);
    if (!parent) continue;
    ASSERT_LT(*parent, position);
    ++children[*parent];
    depth[position] = depth[*parent] + 1;
  }
  EXPECT_EQ(std::ranges::count(depth, 1), 8);
  EXPECT_THAT(children, Each(Le(8)));
  EXPECT_THAT(depth, Each(Le(5)));
}

/// In each round every rank asks once, and learns only what its partner had when the round began.
TEST(RollCall, Of8192RanksTakesFewMessagesThoughHostsAreSilent) {
  for (const int silent_hosts : {0, 40}) {
    std::vector<bool> is_silent(kLargeJob);
    std::mt19937 lots(silent_hosts);
    for (int host = 0; host < silent_hosts; ++host) std::fill_n(is_silent.begin() + lots() % 1024 * 8, 8, true);
    const auto answering = std::ranges::count(is_silent, false);

    std::vector<monitor::Gossip> ranks;
    for (int rank = 0; rank < kLargeJob; ++rank) {
      ranks.emplace_back(rank, kLargeJob).add(rank);
      for (const int neighbour : monitor::Monitor::neighbours(rank, kLargeJob)) {
        if (!is_silent[neighbour]) ranks.back().add(neighbour);
      }
    }
    std::vector<std::size_t> messages(kLargeJob);
    std::vector<std::size_t> answers(kLargeJob);
    // Rounds take 10 ms where they bring nothing, and the ranks have a second.
    for (int round = 0; round < 40; ++round) {
      const std::vector<monitor::Gossip> before = ranks;
      for (int rank = 0; rank < kLargeJob; ++rank) {
        if (is_silent[rank] || ranks[rank].is_complete()) continue;
        const std::optional<int> partner = ranks[rank].next_partner([](int) { return true; });
        ASSERT_TRUE(partner && !is_silent[*partner]);
        const std::vector<int> news = before[*partner].news_for(ranks[rank].heard());
        for (const int other : news) ranks[rank].add(other);
        answers[rank] += news.size();
        ++messages[rank];
        messages[*partner] += news.size() / monitor::Gossip::kAnswersPerMessage + 1;
      }
    }
    for (int rank = 0; rank < kLargeJob; ++rank) {
      std::ptrdiff_t heard = 0;
      for (const std::uint64_t word : ranks[rank].heard()) heard += std::popcount(word);
      ASSERT_TRUE(is_silent[rank] || heard == answering) << rank << " heard " << heard;
    }
    EXPECT_LE(std::ranges::max(messages), 300);
    EXPECT_LE(std::ranges::max(answers) * encode(monitor::Heartbeat()).size(), 1 << 20);
  }
}

}  // namespace
}  // namespace rw::test
