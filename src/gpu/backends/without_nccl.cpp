#include "gpu/backends/nccl_backend.hpp"

namespace rw::gpu::backends {
namespace {

Error built_without_nccl() { return make_error(RW_ERROR_UNAVAILABLE, "this build was made without nccl.h"); }

}  // namespace

Result<NcclJobId> invite_to_nccl(const Context& /*context*/, int /*rank*/) { return built_without_nccl(); }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the real one keeps it
Result<std::shared_ptr<Backend>> join_nccl(std::shared_ptr<const Context> /*context*/, const NcclRankInfo& /*seat*/,
                                           Deadline /*deadline*/) {
  return built_without_nccl();
}

}  // namespace rw::gpu::backends
