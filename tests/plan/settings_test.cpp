// NCCL_IB_HCA and NCCL_SOCKET_IFNAME.
#include "plan/clusters.hpp"
#include "plan/name_filter.hpp"

namespace rw::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

plan::PlanInputs naming(plan::PlanInputs inputs, const std::string& adapters, const std::string& interfaces = "") {
  for (plan::HostInfo& host_info : inputs.host_infos) {
    host_info.adapters = {adapters, "NCCL_IB_HCA"};
    host_info.interfaces = {interfaces, "NCCL_SOCKET_IFNAME"};
  }
  return inputs;
}

TEST(NameFilter, FollowsNcclsGrammar) {
  const auto allowed = [](const char* list) {
    std::string names;
    for (const auto& [name, port] : {std::pair("mlx5_1", 1), {"mlx5_1", 2}, {"mlx5_10", 1}, {"rxe0", 1}}) {
      names += plan::NameFilter(list).allows(name, port) ? '1' : '0';
    }
    return names;
  };
  EXPECT_EQ(allowed(""), "1111");
  EXPECT_EQ(allowed("mlx5_1"), "1110");
  EXPECT_EQ(allowed("=mlx5_1"), "1100");
  EXPECT_EQ(allowed("=mlx5_1:2,rxe0:1"), "0101");
  EXPECT_EQ(allowed("=mlx5_1:2:0:1"), "0100");
  EXPECT_EQ(allowed("^mlx5"), "0001");
  EXPECT_EQ(allowed("^=mlx5_1,rxe"), "0011");
}

TEST(NamedDevices, OurOwnSettingsComeBeforeNccls) {
  const auto read = [](std::map<std::string, std::string> variables) {
    return *read_settings(nullptr, [&](const char* name) { return std::optional(variables[name]); });
  };
  EXPECT_EQ(read({{"NCCL_IB_HCA", "a"}}).adapters.source, "NCCL_IB_HCA");
  EXPECT_EQ(read({{"NCCL_IB_HCA", "a"}, {"RANKWIRE_ADAPTERS", "b"}}).adapters.text, "b");
  EXPECT_EQ(read({{"NCCL_SOCKET_IFNAME", "a"}}).interfaces.text, "a");
  EXPECT_EQ(read({{"NCCL_SOCKET_IFNAME", "a"}, {"RANKWIRE_INTERFACES", "b"}}).interfaces.text, "b");
}

TEST(NamedDevices, ArePairedBySubnetLikeAnyOthers) {
  const plan::PlanInputs triangle = ring({0, 1, 2}, 2, true);
  EXPECT_THAT(paths(plan_of(naming(triangle, "=rprev1,rnext1", "mgmt")), 0, 2), ElementsAre("rprev1>rnext1"));
  EXPECT_THAT(paths(plan_of(naming(triangle, "^r", "^next0,prev0")), 0, 1), ElementsAre("next1>prev1"));
  EXPECT_THAT(paths(plan_of(naming(triangle, "^r", "eth,mg,bond")), 0, 1), ElementsAre("mgmt>mgmt"));
}

TEST(NamedDevices, OneThatIsAbsentOrReachesNobodyIsRefusedByName) {
  plan::PlanInputs triangle = ring({0, 1, 2}, 2, true);
  EXPECT_THAT(refusal_of(naming(triangle, "r,mlx5_7")),
              HasSubstr("NCCL_IB_HCA of rank 0 on h0 names mlx5_7, which is absent; that host has rnext0"));
  EXPECT_THAT(refusal_of(naming(triangle, "=rnext0:2")), HasSubstr("rnext0:2, which is absent"));
  EXPECT_THAT(refusal_of(naming(triangle, "rnext0,rprev0,rnext1")), HasSubstr("rnext1, which reaches nobody"));
  EXPECT_THAT(refusal_of(naming(triangle, "", "=mgmt,eth9")),
              AllOf(HasSubstr("NCCL_SOCKET_IFNAME"), HasSubstr("eth9, which is absent")));
  EXPECT_THAT(refusal_of(naming(triangle, "", "docker0")), HasSubstr("docker0, which reaches nobody"));
  take_down(triangle.host_infos[0], "next0");
  EXPECT_THAT(refusal_of(naming(triangle, "rnext0,rprev0")), HasSubstr("rnext0, which reaches nobody: it is down"));
  EXPECT_EQ(refusal_of(naming(hosts(1, 2), "mlx5_7", "eth9")), "");
}

}  // namespace
}  // namespace rw::test
