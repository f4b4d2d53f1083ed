#include "rankwire/amd/libraries.hpp"

#include <cstdlib>

#define RW_AMD_REQUIRE(result, name, ...) RW_TRY(library.require(#name, table.name));

namespace rw::tool::amd {
namespace {

/// ROCm's packages do not always tell the loader where they are.
Result<vendor::SharedLibrary> open_rocm_library(std::initializer_list<const char*> names) {
  Result<vendor::SharedLibrary> on_the_path = vendor::SharedLibrary::open(names);
  if (on_the_path.ok()) return on_the_path;
  const char* const root = std::getenv("ROCM_PATH");
  for (const char* name : names) {
    const std::string path = fmt::format("{}/lib/{}", root != nullptr && *root != '\0' ? root : "/opt/rocm", name);
    if (Result<vendor::SharedLibrary> in_rocm = vendor::SharedLibrary::open({path.c_str()}); in_rocm.ok())
      return in_rocm;
  }
  return on_the_path;
}

}  // namespace

Result<Hip> Hip::load() {
  // Some releases of RCCL refuse to start without it, and the runtime reads it only once.
  ::setenv("HSA_NO_SCRATCH_RECLAIM", "1", 0);
  RW_ASSIGN(const vendor::SharedLibrary library,
            open_rocm_library({"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}));
  Hip table;
  RW_HIP_FUNCTIONS(RW_AMD_REQUIRE)
  return table;
}

Status Hip::check(const char* function, hipError_t result) const {
  if (result == hipSuccess) return {};
  return make_error(result == hipErrorNoDevice ? RW_ERROR_UNAVAILABLE : RW_ERROR_SYSTEM, "{} failed: {}", function,
                    hipGetErrorName(result));
}

Result<Rocblas> Rocblas::load() {
  RW_ASSIGN(const vendor::SharedLibrary library,
            open_rocm_library({"librocblas.so.5", "librocblas.so.4", "librocblas.so.3", "librocblas.so.0"}));
  Rocblas table;
  RW_ROCBLAS_FUNCTIONS(RW_AMD_REQUIRE)
  return table;
}

Status Rocblas::check(const char* function, rocblas_status result) const {
  if (result == rocblas_status_success) return {};
  return make_error(RW_ERROR_SYSTEM, "{} failed: {}", function, rocblas_status_to_string(result));
}

Result<vendor::Nccl> load_rccl() {
  RW_ASSIGN(const vendor::SharedLibrary library, open_rocm_library({"librccl.so.1"}));
  return vendor::Nccl::load(library, {RW_ERROR_LINK, "RCCL's ", "RCCL's transfer"});
}

std::string show_version(const vendor::Nccl& rccl) {
  return fmt::format("{}.{}.{}", rccl.version / 10000, rccl.version / 100 % 100, rccl.version % 100);
}

}  // namespace rw::tool::amd
