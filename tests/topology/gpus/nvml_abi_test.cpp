// Holds the project's own declarations of NVML to NVIDIA's header. Theirs are the global names.
#include "vendor/nvml_abi.hpp"

#include <gtest/gtest.h>

#include <cstddef>
#include <type_traits>
#include <vector>

#include "vendor/shared_library.hpp"

// Last, because its macros would rename what is declared above.
#include <nvml.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // Older drivers have only those.

namespace rw::vendor {
namespace {

/// What a call depends on: the size of a value, or of what a pointer leads to, which is given as a negative number.
template <class T>
int shape_of() {
  if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, nvmlDevice_t>) {
    return -shape_of<std::remove_pointer_t<T>>();
  } else {
    return sizeof(T);  // NOLINT(bugprone-sizeof-expression): a handle is a pointer
  }
}

template <class Returned, class... Parameters>
std::vector<int> shapes_of(Returned (* /*function*/)(Parameters...)) {
  return {shape_of<Returned>(), shape_of<Parameters>()...};
}

TEST(NvmlAbi, EverySymbolAndSignatureIsTheHeaders) {
#define RW_CHECK_FUNCTION(name, suffix, ...)  \
  EXPECT_STREQ(#name suffix, RW_QUOTE(name)); \
  EXPECT_EQ(shapes_of(static_cast<nvmlReturn_t (*)(__VA_ARGS__)>(nullptr)), shapes_of(decltype (&::name)())) << #name;
  RW_NVML_FUNCTIONS(RW_CHECK_FUNCTION)
  RW_NVML_OPTIONAL_FUNCTIONS(RW_CHECK_FUNCTION)
}

TEST(NvmlAbi, EveryMemberIsWhereTheHeaderPutsIt) {
#define RW_CHECK_MEMBER(type, member) EXPECT_EQ(offsetof(rw::vendor::type, member), offsetof(::type, member))
  RW_CHECK_MEMBER(nvmlPciInfo_t, domain);
  RW_CHECK_MEMBER(nvmlPciInfo_t, bus);
  RW_CHECK_MEMBER(nvmlPciInfo_t, device);
  RW_CHECK_MEMBER(nvmlMemory_t, total);
  RW_CHECK_MEMBER(nvmlMemory_t, used);
  RW_CHECK_MEMBER(nvmlMemory_v2_t, free);
  RW_CHECK_MEMBER(nvmlMemory_v2_t, used);
  RW_CHECK_MEMBER(nvmlProcessInfo_t, usedGpuMemory);
  RW_CHECK_MEMBER(nvmlUtilization_t, gpu);
  RW_CHECK_MEMBER(nvmlFieldValue_t, fieldId);
  RW_CHECK_MEMBER(nvmlFieldValue_t, scopeId);
  RW_CHECK_MEMBER(nvmlFieldValue_t, nvmlReturn);
  RW_CHECK_MEMBER(nvmlFieldValue_t, value);
  RW_CHECK_MEMBER(nvmlTemperature_t, sensorType);
  RW_CHECK_MEMBER(nvmlTemperature_t, temperature);
  RW_CHECK_MEMBER(nvmlGpuFabricInfo_t, status);
  RW_CHECK_MEMBER(nvmlGpuFabricInfo_t, state);
  RW_CHECK_MEMBER(nvmlGpuFabricInfoV_t, status);
  RW_CHECK_MEMBER(nvmlGpuFabricInfoV_t, state);
  RW_CHECK_MEMBER(nvmlGpuFabricInfoV_t, healthMask);
}

}  // namespace
}  // namespace rw::vendor

// Outside the namespace, so that each name is NVIDIA's.
TEST(NvmlAbi, EveryConstantIsTheHeaders) {
#define RW_CHECK_CONSTANT(name, value) EXPECT_EQ(static_cast<unsigned>(name), static_cast<unsigned>(value)) << #name;
  RW_NVML_CONSTANTS(RW_CHECK_CONSTANT)
}
