#include "rankwire/preflight/analysis/verdict.hpp"

#include <gmock/gmock.h>

#include "rankwire/devices/pattern.hpp"
#include "rankwire/measure/gemm_workload.hpp"

namespace rw {
namespace {

using testing::ElementsAre;

struct Judge : testing::Test {
  Judge() {
    diagnosis.world_size = 2;
    diagnosis.sections = {tool::Section::kHost, tool::Section::kGpu, tool::Section::kNetwork};
    node().ranks = {0, 1};
    node().host.name = "a";
  }

  tool::Node& node() { return diagnosis.nodes.empty() ? diagnosis.nodes.emplace_back() : diagnosis.nodes.front(); }

  std::vector<std::string> codes(const Status& failure = {}) {
    diagnosis.incidents.clear();
    if (!failure.ok())
      diagnosis.incidents.push_back(tool::preflight::analysis::describe_failure(diagnosis, failure.error()));
    tool::preflight::analysis::judge(diagnosis);
    std::vector<std::string> found;
    found.reserve(diagnosis.findings.size());
    for (const tool::Finding& finding : diagnosis.findings) found.push_back(finding.code);
    return found;
  }

  tool::Diagnosis diagnosis;
};

TEST_F(Judge, NothingPassesOnAHostThatCannotBeRead) {
  EXPECT_THAT(codes(), ElementsAre());
  for (const tool::Check& check : diagnosis.checks) EXPECT_NE(check.outcome, tool::Outcome::kPassed) << check.name;
}

TEST_F(Judge, NamesEachFaultOfAHost) {
  topology::HostFacts& host = node().host;
  host.memory = {1000, 99, 0};
  host.limits = {{0, 1, 2, 3}, 1.5, topology::system::kUnlimited, 8 << 20, 1024, 64 << 20};
  host.machine.cards = {{"0", "NVIDIA", "A", "", "nvidia", "", "", 4, 16}, {"1", "NVIDIA", "B"}};
  host.machine.network.rdma_ports = {{"mlx5_0", 1, "DOWN"}};
  EXPECT_THAT(codes(), ElementsAre("low-memory", "too-few-cores", "small-shm", "low-memlock", "gpu-without-driver",
                                   "mixed-gpus", "narrow-pcie", "rdma-down"));
}

TEST_F(Judge, ReadsTheInterfaceListAsNcclDoes) {
  node().host.machine.network.interfaces = {{"eth0", "up", "", false, {}, {}, {{"192.0.2.1", 24}}}};
  for (const auto& [list, selects] : {std::pair{"ib,eth", true}, {"^docker", true}, {"=eth", false}, {"^eth", false}}) {
    node().variables = {{"NCCL_SOCKET_IFNAME", list}};
    EXPECT_EQ(codes().empty(), selects) << list;
  }
}

TEST_F(Judge, TcpWithinAHostWarnsUnlessItWasAskedFor) {
  diagnosis.links = {{"tcp", "the mapping failed", "a", 1}};
  EXPECT_THAT(codes(), ElementsAre("slow-transport"));
  node().variables = {{"RANKWIRE_TRANSPORT", "tcp"}};
  EXPECT_THAT(codes(), ElementsAre());
}

TEST_F(Judge, TheLowestRankThatIsNotBlamedReports) {
  const Status death = Error{RW_ERROR_PEER_FAILED, "rank 0 died", {0}};
  EXPECT_THAT(codes(death), ElementsAre("dead-rank"));
  EXPECT_EQ(tool::preflight::analysis::reporting_rank(diagnosis, {0, 1}, death.error()), 1);
  diagnosis.start_failure.emplace();
  EXPECT_THAT(codes(death), ElementsAre("missing-rank"));
  EXPECT_EQ(tool::preflight::analysis::reporting_rank(diagnosis, {0, 1}, death.error()), std::nullopt);
}

TEST_F(Judge, ADeathTakesOutItsNodeAndACutLinkOnlyWhoeverStaysAway) {
  diagnosis.nodes.emplace_back().host.name = "b";
  diagnosis.nodes.back().ranks = {2, 3};
  const std::vector all = {0, 1, 2, 3};
  const Error death = {RW_ERROR_PEER_FAILED, "rank 1 died", {1}};
  EXPECT_THAT(tool::preflight::analysis::ranks_to_leave_out(diagnosis, all, death), ElementsAre(0, 1));
  EXPECT_EQ(tool::preflight::analysis::reporting_rank(diagnosis, all, death), 2);
  const Error cut = {RW_ERROR_LINK, "it loses every packet", {0, 2}};
  EXPECT_THAT(tool::preflight::analysis::ranks_to_leave_out(diagnosis, all, cut), ElementsAre());
  EXPECT_THAT(tool::preflight::analysis::describe_failure(diagnosis, cut).hosts, ElementsAre("a", "b"));
}

TEST(ThreadShare, DividesSharedCpusButNotPrivateOnes) {
  std::vector<tool::RankView> ranks(2);
  ranks[1].rank = 1;
  ranks[0].host.limits.allowed_cpus = ranks[1].host.limits.allowed_cpus = {0, 1, 2, 3};
  EXPECT_EQ(tool::thread_share(ranks, ranks[0]), 2);
  ranks[1].host.limits.allowed_cpus = {4, 5, 6, 7};
  EXPECT_EQ(tool::thread_share(ranks, ranks[0]), 4);
  ranks[0].host.limits.cpu_quota = 1;
  EXPECT_EQ(tool::thread_share(ranks, ranks[0]), 1);
}

TEST(Pattern, CountsFlippedStaleAndMisplacedElements) {
  constexpr std::size_t kCount = 10000;
  std::vector<std::byte> data(4 * kCount);
  const tool::devices::Pattern pattern = tool::devices::Pattern::reduced({}, 3);
  pattern.fill(data.data(), kCount);
  EXPECT_EQ(pattern.count_wrong(data.data() + 20, kCount - 5, 5), 0);
  EXPECT_GT(pattern.count_wrong(data.data(), kCount, 4096), kCount / 2);
  EXPECT_GT(tool::devices::Pattern::reduced({.seed = 1}, 3).count_wrong(data.data(), kCount), kCount / 2);
  data.front() ^= std::byte{1};
  data.back() ^= std::byte{1};
  EXPECT_EQ(pattern.count_wrong(data.data(), kCount), 2);
}

TEST(Gemm, AMissingLibraryIsNamed) {
  EXPECT_THAT(tool::measure::Blas::load({"libabsent.so"}).status().message(), testing::HasSubstr("libabsent.so"));
}

TEST(Gemm, FindsOneWrongElementOfTheProduct) {
  const Result<tool::measure::Blas> blas = tool::measure::Blas::load();
  if (!blas.ok()) GTEST_SKIP() << blas.status().message();
  constexpr std::size_t kOrder = 50;
  Result<Mapping> memory = Mapping::zeros(tool::measure::GemmWorkload::bytes_for(kOrder));
  float* const product = reinterpret_cast<float*>(memory->data()) + 2 * kOrder * kOrder;
  tool::measure::GemmWorkload gemm(*blas, kOrder, std::move(*memory));
  gemm.prepare(1);
  EXPECT_EQ(gemm.count_wrong(), kOrder);
  ASSERT_TRUE(gemm.call().ok());
  EXPECT_EQ(gemm.count_wrong(), 0);
  product[77] += 1;
  EXPECT_EQ(gemm.count_wrong(), 1);
}

}  // namespace
}  // namespace rw
