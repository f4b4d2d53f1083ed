// Start-up where the links for data work, and the connections for heartbeats cannot be made.
#include <csignal>

#include "bootstrap/rendezvous.hpp"
#include "comm/init/startup.hpp"
#include "support/ranks.hpp"

namespace rw::test {

/// The linker sends the calls of ConnectionManager::dial here. A first start-up makes them only for heartbeats.
Result<Socket> dial_in_vain(const void*, std::vector<comm::connections::Way>, Deadline, bool) asm("__wrap_" DIAL);
// NOLINTNEXTLINE(performance-unnecessary-value-param): as the real one has it
Result<Socket> dial_in_vain(const void* /*manager*/, std::vector<comm::connections::Way> /*ways*/,
                            Deadline /*deadline*/, bool /*lasts*/) {
  return make_error(RW_ERROR_UNAVAILABLE, "nobody answers");
}

namespace {

/// Stops this process once that many votes have ended.
struct StoppingBootstrap final : bootstrap::Bootstrap {
  StoppingBootstrap(bootstrap::Bootstrap& real, int votes) : real(real), votes(votes) {}

  Result<std::vector<std::string>> vote(const Result<std::string>& ballot, Deadline deadline) override {
    Result<std::vector<std::string>> tally = real.vote(ballot, deadline);
    if (--votes == 0) ::raise(SIGSTOP);
    return tally;
  }
  std::string own_ip() const override { return real.own_ip(); }
  const bootstrap::Key& key() const override { return real.key(); }

  bootstrap::Bootstrap& real;
  int votes;
};

Status start(int rank, int votes_before_stop) {
  RW_ASSIGN(const Settings settings, read_settings(nullptr, process_environment));
  RW_ASSIGN(const bootstrap::Launch launch, bootstrap::describe_job(RW_OPTIONS_INIT, settings, process_environment));
  RW_ASSIGN(const auto met, bootstrap::rendezvous(launch, {}, {}, settings.timeout));
  StoppingBootstrap stopping(*met, votes_before_stop);
  return comm::init::connect_job(stopping, rank, launch.size, settings, met->key()).status();
}

Variables over_tcp() { return {{"RANKWIRE_TRANSPORT", "tcp"}, {"RANKWIRE_TIMEOUT", "2"}}; }

TEST(ControlPath, ThatCannotBeMadeIsPutDownToAFirewall) {
  run_processes({2, over_tcp()}, [](int rank) {
    EXPECT_THAT(start(rank, 0).message(), testing::ContainsRegex("cannot reach rank 0 for control traffic.*firewall"));
  });
}

TEST(ControlPath, ToARankThatHasStoppedIsPutDownToThatRank) {
  constexpr int kVoteOnCalls = 4;
  run_processes({2, over_tcp(), {0}}, [](int rank) {
    const Status started = start(rank, rank == 0 ? kVoteOnCalls : 0);
    ASSERT_EQ(started.code(), RW_ERROR_TIMEOUT) << started.message();
    EXPECT_THAT(started.error().ranks, testing::ElementsAre(0));
  });
}

}  // namespace
}  // namespace rw::test
