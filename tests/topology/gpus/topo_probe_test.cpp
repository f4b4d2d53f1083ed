#include "rankwire/topo/topo.hpp"

#include <gmock/gmock.h>

#include <cstdlib>

#include "fakes/nvidia/fake_cuda/fake_cuda.hpp"

namespace rw {
namespace {

using testing::HasSubstr;

// One test, because a stuck GPU stays stuck for the life of the process.
TEST(TopoProbe, BlamesOnlyThePairThatHangsAndUsesTheMachinesNumbers) {
  ::setenv("RANKWIRE_TIMEOUT", "2", 1);
  fake_cuda::machine().gpus = 5;
  fake_cuda::machine().copies_hang = fake_cuda::only(0, 1);
  fake_cuda::machine().peer_access = [](int from, int to) { return from != 3 || to != 2; };
  fake_cuda::lose(4);

  tool::topo::Topo topo;
  topo.probe = {Status(), tool::topo::probe_pairs({7, 6, 5, 4, 3})};
  const auto pair = [&](int from, int to) { return topo.probe->pairs.at((from - 3) * 5 + to - 3); };
  EXPECT_EQ(pair(7, 6).outcome, tool::Outcome::kFailed);
  EXPECT_EQ(pair(6, 5).outcome, tool::Outcome::kSkipped);
  EXPECT_EQ(pair(6, 5).detail, "the test from GPU 7 to GPU 6 is stuck");
  EXPECT_EQ(pair(5, 4).outcome, tool::Outcome::kPassed);
  EXPECT_EQ(pair(4, 5).detail, "CUDA offers no peer access");
  EXPECT_EQ(pair(5, 3).detail, "GPU 3 did not pass on its own");

  const std::vector<tool::Finding> findings = tool::topo::judge_topo(topo);
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_EQ(findings[0].message, "GPU 7 to GPU 6 failed the test: a copy did not finish in time");
  EXPECT_THAT(findings[1].message, HasSubstr("GPU 3 on its own could not be tested"));
}

}  // namespace
}  // namespace rw
