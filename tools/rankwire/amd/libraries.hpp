// Function tables for AMD's libraries. Each load() gives RW_ERROR_UNAVAILABLE, with the reason, if one is missing.
#pragma once

#include "rankwire/amd/abi.hpp"
#include "vendor/nccl.hpp"

#define RW_AMD_MEMBER(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;  // NOLINT(*-macro-parentheses)

/// Calls a function of one of these tables, and gives a Status.
#define RW_AMD(table, function, ...) (table).check(#function, (table).function(__VA_ARGS__))

namespace rw::tool::amd {

struct Hip {
  static Result<Hip> load();
  Status check(const char* function, hipError_t result) const;

  RW_HIP_FUNCTIONS(RW_AMD_MEMBER)
};

struct Rocblas {
  static Result<Rocblas> load();
  Status check(const char* function, rocblas_status result) const;

  RW_ROCBLAS_FUNCTIONS(RW_AMD_MEMBER)
};

Result<vendor::Nccl> load_rccl();

/// Such as "2.22.3".
std::string show_version(const vendor::Nccl& rccl);

}  // namespace rw::tool::amd
