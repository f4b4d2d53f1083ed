// What host threads cannot show: that the kernels ask the GPU for the same ordering and arithmetic.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

namespace {

/// The PTX of one kernel or function, from the file that the embedded fat binary was assembled from.
std::string ptx_of(const std::string& name) {
  std::ostringstream file;
  file << std::ifstream(RW_PTX).rdbuf();
  const std::string ptx = file.str();
  const std::size_t start = name == "fold_vector" ? ptx.rfind("\n.func ") : ptx.find(".entry " + name + "(");
  return start == std::string::npos ? "" : ptx.substr(start, ptx.find("\n}\n", start) - start);
}

bool contains(const std::string& ptx, std::string_view text) { return ptx.find(text) != std::string::npos; }

TEST(GpuPtx, KernelsSignalAtSystemScopeBetweenBarriersAndUnderADeadline) {
  for (const char* kernel : {"rw_one_shot", "rw_two_shot", "rw_exchange", "rw_transfer"}) {
    std::string ptx = ptx_of(kernel);
    // The channel's lock alone stays within one GPU.
    for (const std::string_view lock : {"atom.acquire.gpu.global.exch.b32", "st.release.gpu.global.b32"}) {
      int uses = 0;
      for (; contains(ptx, lock); ++uses) ptx.erase(ptx.find(lock), lock.size());
      // The one-shot has a body for packets and one for slots.
      EXPECT_EQ(uses, kernel == std::string_view("rw_one_shot") ? 2 : 1) << kernel << ": " << lock;
    }
    for (const char* needed : {"st.release.sys", "ld.acquire.sys", "bar.sync", "bar.red.and", "%globaltimer"}) {
      EXPECT_TRUE(contains(ptx, needed)) << kernel << " lacks " << needed;
    }
    // A narrower scope, a stale cache and a read-modify-write are each unsafe between devices.
    for (const char* banned : {".gpu.", ".cta.", ".volatile", "ld.global.nc", "atom."}) {
      EXPECT_FALSE(contains(ptx, banned)) << kernel << " uses " << banned;
    }
  }
}

TEST(GpuPtx, KernelsMoveSixteenBytesAtATimeAndRoundAsTheHostDoes) {
  for (const char* kernel : {"rw_one_shot", "rw_two_shot", "rw_exchange", "rw_fold"}) {
    const std::string ptx = ptx_of(kernel) + (kernel == std::string_view("rw_fold") ? "" : ptx_of("fold_vector"));
    for (const char* needed : {"ld.global.v4.b32", "st.global.v4.b32", "add.rn.f32", "div.rn.f32"}) {
      EXPECT_TRUE(contains(ptx, needed)) << kernel << " lacks " << needed;
    }
    for (const char* banned : {"fma.", ".ftz", "div.approx", "div.full"}) {
      EXPECT_FALSE(contains(ptx, banned)) << kernel << " uses " << banned;
    }
  }
}

TEST(GpuPtx, APacketIsOneAccessOfEightBytesAtSystemScope) {
  for (const char* needed : {"ld.relaxed.sys.global.v2.b64", "st.relaxed.sys.global.v2.b64"})
    EXPECT_TRUE(contains(ptx_of("rw_one_shot"), needed)) << needed;
}

TEST(GpuPtx, AFactorIsRoundedAndAppliedAsOnTheHost) {
  const std::string ptx = ptx_of("rw_scale");
  for (const char* needed : {"ld.global.v4.b32", "st.global.v4.b32", "mul.rn.f32", "mul.rn.f64", "cvt.rn.f32.f64"}) {
    EXPECT_TRUE(contains(ptx, needed)) << needed;
  }
  for (const char* banned : {"fma.", ".ftz"}) EXPECT_FALSE(contains(ptx, banned)) << banned;
}

}  // namespace
