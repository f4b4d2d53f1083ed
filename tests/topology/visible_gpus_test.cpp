#include "topology/visible_gpus.hpp"

#include <fmt/ranges.h>
#include <gmock/gmock.h>

namespace rw {
namespace {

using testing::HasSubstr;

struct Visible : testing::Test {
  Visible() {
    machine.driver = topology::gpus::DriverState::kAnswered;
    for (const char* uuid : {"GPU-aa01", "GPU-aa02", "GPU-bb03", "GPU-cc04"}) {
      topology::MachineGpu& gpu = machine.gpus.emplace_back();
      gpu.uuid = uuid;
      gpu.bus_id = fmt::format("0000:0{}:00.0", machine.gpus.size());
    }
  }

  /// Such as "2,0", or "?".
  std::string gpus(const char* list, const char* order = nullptr) {
    const auto value = [](const char* text) { return text ? std::optional<std::string>(text) : std::nullopt; };
    last = topology::visible_gpus(machine, {value(list), value(order)});
    return last.gpus ? fmt::format("{}", fmt::join(*last.gpus, ",")) : "?";
  }

  topology::Machine machine;
  topology::VisibleGpus last;
};

TEST_F(Visible, FollowsEveryValidForm) {
  for (const auto& [list, expected] :
       std::initializer_list<std::pair<const char*, const char*>>{{nullptr, "0,1,2,3"},
                                                                  {"", ""},
                                                                  {"-1", ""},
                                                                  {"3,0", "3,0"},
                                                                  {" 1, 2,", "1,2"},
                                                                  {"0,2,-1,1", "0,2"},
                                                                  {"1gpu2", "1"},
                                                                  {"GPU-cc04,GPU-aa01", "3,0"},
                                                                  {"GPU-b,GPU-aa02", "2,1"}}) {
    EXPECT_EQ(gpus(list), expected);
    EXPECT_EQ(last.mistake, "");
  }
}

TEST_F(Visible, AnInvalidEntryEndsTheListAndIsNamed) {
  for (const auto& [list, expected, mistake] : std::initializer_list<std::tuple<const char*, const char*, const char*>>{
           {"1,4,2", "1", "'4' in CUDA_VISIBLE_DEVICES is out of range"},
           {"99999999999999999999", "", "out of range"},
           {"all", "", "'all' in CUDA_VISIBLE_DEVICES is no index or UUID"},
           {"0,,1", "0", "is no index"},
           {"0,GPU-bb", "0", "is no index, unlike the first"},
           {"GPU-bb,0", "2", "is no UUID"},
           {"GPU-bb,GPU-aa,GPU-cc", "2", "matches more than one"},
           {"GPU-dd", "", "is no GPU of this host"},
           {"0,1,0", "", "repeats a GPU"}}) {
    EXPECT_EQ(gpus(list), expected) << list;
    EXPECT_THAT(last.mistake, HasSubstr(mistake));
  }
}

TEST_F(Visible, IndicesFollowTheBusAndSkipAWithheldGpu) {
  machine.gpus[0].bus_id = "10000:01:00.0";
  machine.gpus[1].bus_id = "ffff:01:00.0";
  machine.gpus[2].state = topology::GpuState::kWithheld;
  EXPECT_EQ(gpus("0,1,2"), "3,1,0");
}

TEST_F(Visible, AmongUnequalGpusAnIndexMeansSomethingOnlyInBusOrder) {
  machine.gpus[2].name = "a faster one";
  EXPECT_EQ(gpus("0,1"), "?");
  EXPECT_EQ(gpus("0,1", "FASTEST_FIRST"), "?");
  EXPECT_EQ(gpus("0,1", "PCI_BUS_ID"), "0,1");
  EXPECT_EQ(gpus("GPU-bb"), "2");
  EXPECT_EQ(gpus(nullptr), "0,1,2,3");
  EXPECT_FALSE(last.order_known);
  EXPECT_EQ(gpus("0", "pci"), "?");
  EXPECT_THAT(last.mistake, HasSubstr("CUDA_DEVICE_ORDER is 'pci'"));
}

TEST_F(Visible, AMigInstanceLeadsToItsGpu) {
  machine.gpus[2].mig = true;
  machine.gpus[2].mig_instances = {{"MIG-11", "", 1, 0}, {"MIG-22", "", 5, 0}};
  EXPECT_EQ(gpus("MIG-22"), "2");
  EXPECT_EQ(gpus("MIG-1,MIG-GPU-bb03/5/0"), "2,2");
  EXPECT_EQ(gpus("MIG-GPU-bb03/2/0"), "");
  EXPECT_EQ(gpus("MIG-22,MIG-GPU-bb03/5/0"), "");
  EXPECT_EQ(gpus("0,1"), "?");
  EXPECT_EQ(topology::find_gpu(machine, "GPU-22"), 2);
}

TEST_F(Visible, BesideALostGpuOnlyUuidsAreCertain) {
  machine.gpus[1] = {};
  machine.gpus[1].state = topology::GpuState::kLost;
  EXPECT_EQ(gpus("2"), "?");
  EXPECT_EQ(gpus("GPU-aa02"), "?");
  EXPECT_EQ(gpus("GPU-cc,GPU-bb"), "3,2");
  EXPECT_EQ(gpus(""), "");
}

TEST_F(Visible, ASuggestedValueIsShortOnlyWhereThatIsUnique) {
  machine.gpus[0].uuid = "GPU-12345678-aa";
  machine.gpus[1].uuid = "GPU-12345678-bb";
  machine.gpus[2].uuid = "GPU-87654321-cc";
  EXPECT_EQ(topology::visible_devices_value(machine, std::vector{2, 1}), "GPU-87654321,GPU-12345678-bb");
}

}  // namespace
}  // namespace rw
