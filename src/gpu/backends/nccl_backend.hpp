// NCCL as a delegate for whole calls. It is driven without blocking, and watched from outside, so that its hangs become
// our errors. Unless a call allows any order, NCCL only moves the raw operands, and our kernel folds them.
#pragma once

#include "gpu/backends/backend.hpp"

namespace rw::gpu::backends {

/// What the ranks must share before they can join.
struct NcclJobId {
  int version = 0;
  std::string id;  ///< Only rank 0 makes one.

  void fields(auto& archive) { archive(version, id); }
};

struct NcclRankInfo {
  int rank;
  int ranks;
  Duration timeout;  ///< For one call.
  std::string id;
};

/// These two may block inside NCCL, so call them with a timeout. RW_ERROR_UNAVAILABLE if there is no NCCL.
Result<NcclJobId> invite_to_nccl(const Context& context, int rank);
Result<std::shared_ptr<Backend>> join_nccl(std::shared_ptr<const Context> context, const NcclRankInfo& self,
                                           Deadline deadline);

}  // namespace rw::gpu::backends
