// The settings that choose devices and ports, and where NCCL's are read from.
#include "plan/clusters.hpp"
#include "plan/name_filter.hpp"
#include "support/scratch_directory.hpp"
#include "util/nccl_conf.hpp"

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
  EXPECT_EQ(allowed("=rxe0,=mlx5_1"), "1101");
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

Result<Settings> settings_with(std::map<std::string, std::string> variables) {
  return read_settings(nullptr, [&](const char* name) { return std::optional(variables[name]); });
}

TEST(NamedDevices, NcclIbDisableYieldsOnlyToOurOwnSettings) {
  const auto route_with = [](const std::map<std::string, std::string>& variables) {
    plan::PlanInputs inputs = ring({0, 1, 2}, 1, true);
    for (plan::HostInfo& host_info : inputs.host_infos) host_info.adapters = settings_with(variables)->adapters;
    return plan_of(inputs).route(0, 1);
  };
  const plan::Route disabled = route_with({{"NCCL_IB_DISABLE", "1"}, {"NCCL_IB_HCA", "absent"}});
  EXPECT_EQ(disabled.transport, Transport::kTcp);
  EXPECT_THAT(disabled.reason, HasSubstr("h0 has NCCL_IB_DISABLE set"));
  EXPECT_EQ(route_with({{"NCCL_IB_DISABLE", "0"}}).transport, Transport::kVerbs);
  EXPECT_EQ(route_with({{"NCCL_IB_DISABLE", "1"}, {"RANKWIRE_ADAPTERS", "r"}}).transport, Transport::kVerbs);
  EXPECT_EQ(route_with({{"NCCL_IB_DISABLE", "1"}, {"RANKWIRE_TRANSPORT", "verbs"}}).transport, Transport::kVerbs);
}

struct NcclConf : testing::Test {
  void set(const char* name, const std::optional<std::string>& value) {
    const char* const old = std::getenv(name);
    saved.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    value ? ::setenv(name, value->c_str(), 1) : ::unsetenv(name);
  }
  void SetUp() override {
    set("HOME", files.path());
    for (const char* name : {"NCCL_CONF_FILE", "NCCL_IB_HCA"}) set(name, std::nullopt);
  }
  void TearDown() override {
    for (const auto& [name, value] : saved) set(name.c_str(), value);
  }
  std::string find(const char* name) const {
    return find_in_nccl_conf(name, files.path()).value_or(NcclConfEntry{"none", ""}).value;
  }

  ScratchDirectory files;
  std::map<std::string, std::optional<std::string>> saved;
};

TEST_F(NcclConf, TheEnvironmentComesFirstAndThenTheFirstLineOfTheUsersFileAndOfTheSystems) {
  files.write("/nccl.conf", "NCCL_A=system\nNCCL_B=system\nNCCL_C=system\nNCCL_D=system\nRANKWIRE_TIMEOUT=1");
  files.write("/.nccl.conf", "#NCCL_A=comment\nNCCL_A==first\r\nNCCL_A=second\nexport NCCL_B=1\nNCCL_B =1\nNCCL_C=\n");
  EXPECT_EQ(find("NCCL_A"), "=first");
  EXPECT_EQ(find("NCCL_B"), "system");
  EXPECT_EQ(find("NCCL_C"), "");
  EXPECT_EQ(find("RANKWIRE_TIMEOUT"), "none");
  set("NCCL_D", "");
  EXPECT_EQ(find("NCCL_D"), "none");
  set("NCCL_CONF_FILE", files.path() + "/absent");
  EXPECT_EQ(find("NCCL_A"), "system");
}

TEST_F(NcclConf, TheAccountsHomeComesBeforeTheVariable) {
  files.write("/.nccl.conf", "NCCL_A=variable\n");
  files.write("/account/.nccl.conf", "NCCL_A=account\n");
  files.write("/passwd", fmt::format("other:x:{}:0::/:/bin/sh\nown:x:{}:0::{}/account:/bin/sh\n", ::getuid() + 1,
                                     ::getuid(), files.path()));
  EXPECT_EQ(find("NCCL_A"), "account");
}

TEST_F(NcclConf, ASettingNamesTheFileThatItCameFrom) {
  set("NCCL_CONF_FILE", files.path() + "/.nccl.conf");
  files.write("/.nccl.conf", "NCCL_IB_HCA=mlx5_7\n");
  const NameList adapters = read_settings(nullptr, process_environment)->adapters;
  EXPECT_EQ(adapters.text, "mlx5_7");
  EXPECT_EQ(adapters.source, "NCCL_IB_HCA (in " + files.path() + "/.nccl.conf)");
}

TEST(PortRange, ABadOneIsRefusedByName) {
  EXPECT_EQ(settings_with({{"RANKWIRE_PORTS", "1-65535"}})->ports.last, 65535);
  for (const char* value : {"80", "0-9", "9-8", "1-65536", "-5", "5-", "a-b", "1-2-3"}) {
    EXPECT_THAT(settings_with({{"RANKWIRE_PORTS", value}}).status().message(),
                AllOf(HasSubstr("RANKWIRE_PORTS"), HasSubstr("FIRST-LAST")));
  }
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
  EXPECT_THAT(refusal_of(naming(triangle, "", "=next0,prev0")), HasSubstr("next0, which reaches nobody: it is down"));
  EXPECT_THAT(plan_of(naming(triangle, "rnext0,rprev0")).route(0, 1).reason, HasSubstr("rnext0 10.1.0.1/24) and"));
  EXPECT_EQ(refusal_of(naming(hosts(1, 2), "mlx5_7", "eth9")), "");
}

}  // namespace
}  // namespace rw::test
