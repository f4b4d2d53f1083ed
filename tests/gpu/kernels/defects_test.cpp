// The other tests prove ordering only if ThreadSanitizer would notice its absence. These show that it does.
#include "gpu/kernels/movement_script.hpp"
#include "gpu/kernels/script.hpp"

#ifdef RW_THREAD_SANITIZER
// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer's hook
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() { return "halt_on_error=1"; }
#endif

namespace rw::gpu {
namespace {

enum Kernel { kOneShot, kTwoShot, kExchange, kTransfer };

class GpuDefectDeathTest : public testing::TestWithParam<Kernel> {
 protected:
  void SetUp() override {
#ifndef RW_THREAD_SANITIZER
    GTEST_SKIP() << "ThreadSanitizer cannot be combined with this build's sanitizers";
#endif
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  [[noreturn]] static void run_with(Defect defect) {
    Script reductions(3);
    MovementScript movements(3);
    for (int i = 0; i < 3; ++i) {
      switch (GetParam()) {
        case kOneShot: reductions.add({400, kernels::DeviceAlgorithm::kOneShot}); break;
        case kTwoShot: reductions.add({400, kernels::DeviceAlgorithm::kTwoShot}); break;
        case kExchange: movements.add_all_to_all(400, false); break;
        case kTransfer: movements.add_shift(1600, 1); break;
      }
    }
    HostMesh mesh({.ranks = 3, .defect = defect});
    mesh.run(reductions.programs);
    mesh.run(movements.programs);
    std::_Exit(reductions.all_exact() && movements.all_exact() ? 0 : 1);
  }

  static void expect_race(Defect defect) { EXPECT_DEATH(run_with(defect), "ThreadSanitizer: data race"); }
};

TEST_P(GpuDefectDeathTest, NoDefectRunsClean) { EXPECT_EXIT(run_with(Defect::kNone), testing::ExitedWithCode(0), ""); }
TEST_P(GpuDefectDeathTest, AWeakenedReleaseIsARace) { expect_race(Defect::kRelaxedRelease); }
TEST_P(GpuDefectDeathTest, AWeakenedAcquireIsARace) { expect_race(Defect::kRelaxedAcquire); }
TEST_P(GpuDefectDeathTest, NoBarrierBeforeTheSignalIsARace) { expect_race(Defect::kNoBarrierBeforeSignal); }
TEST_P(GpuDefectDeathTest, NoBarrierAfterTheWaitIsARace) { expect_race(Defect::kNoBarrierAfterWait); }
TEST_P(GpuDefectDeathTest, SignallingBeforeTheDataIsARace) { expect_race(Defect::kSignalBeforeData); }

std::string name_of(const testing::TestParamInfo<Kernel>& info) {
  return std::array{"OneShot", "TwoShot", "Exchange", "Transfer"}[info.param];
}

INSTANTIATE_TEST_SUITE_P(Shapes, GpuDefectDeathTest, testing::Values(kOneShot, kTwoShot, kExchange, kTransfer),
                         name_of);

}  // namespace
}  // namespace rw::gpu
