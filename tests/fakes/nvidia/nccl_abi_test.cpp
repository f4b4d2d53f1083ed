// Holds the project's own declarations of NCCL to NVIDIA's header. Theirs are the global names.
#include "vendor/nccl_abi.hpp"

#include <gtest/gtest.h>
#include <nccl.h>

#include <type_traits>
#include <vector>

namespace rw::vendor {
namespace {

/// What a call depends on: the size of each value, which is negative for a pointer.
template <class Returned, class... Parameters>
std::vector<int> shapes_of(Returned (* /*function*/)(Parameters...)) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a handle is a pointer
  return {sizeof(Returned), (std::is_pointer_v<Parameters> ? -1 : 1) * static_cast<int>(sizeof(Parameters))...};
}

TEST(NcclAbi, EverySignatureIsTheHeaders) {
#define RW_CHECK_FUNCTION(name, ...) \
  EXPECT_EQ(shapes_of(static_cast<ncclResult_t (*)(__VA_ARGS__)>(nullptr)), shapes_of(decltype (&::name)())) << #name;
  RW_NCCL_FUNCTIONS(RW_CHECK_FUNCTION)
  RW_NCCL_NONBLOCKING_FUNCTIONS(RW_CHECK_FUNCTION)
}

TEST(NcclAbi, EveryConstantIsTheHeaders) {
#define RW_CHECK_CONSTANT(name, value) EXPECT_EQ(static_cast<int>(::name), value) << #name;
  RW_NCCL_CONSTANTS(RW_CHECK_CONSTANT)
}

TEST(NcclAbi, TheConfigIsTheStartOfTheHeadersAndSetsOnlyBlocking) {
  const ncclConfig_t ours;
  const ::ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
#define RW_CHECK_MEMBER(member) EXPECT_EQ(offsetof(ncclConfig_t, member), offsetof(::ncclConfig_t, member))
  RW_CHECK_MEMBER(size);
  RW_CHECK_MEMBER(magic);
  RW_CHECK_MEMBER(version);
  RW_CHECK_MEMBER(blocking);
  RW_CHECK_MEMBER(cgaClusterSize);
  EXPECT_EQ(ours.size, offsetof(::ncclConfig_t, minCTAs));
  EXPECT_EQ(ours.magic, theirs.magic);
  EXPECT_EQ(ours.version, NCCL_VERSION(2, 14, 0));
  EXPECT_EQ(ours.cgaClusterSize, theirs.cgaClusterSize);
}

}  // namespace
}  // namespace rw::vendor
