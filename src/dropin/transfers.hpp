// NCCL's calls that move data, and the operations that a program makes for them.
#pragma once

#include "algorithms/collective.hpp"
#include "dropin/real.hpp"

namespace rw::dropin {

/// The arguments of any of them. What a call lacks is zero.
struct NcclCall {
  algorithms::Collective kind;
  const void* in;
  void* out;
  std::size_t count;
  vendor::ncclDataType_t type;
  vendor::ncclRedOp_t op;
  int root;  ///< Or the peer.
  ncclComm_t comm;
  void* stream;
  const void* config = nullptr;  ///< An ncclCollConfig_t.
};

/// Runs the call on our kernels, or records it and has `pass_on` give it to NCCL.
ncclResult_t route(rw_nccl_name name, const NcclCall& call, const std::function<ncclResult_t()>& pass_on);

ncclResult_t create_premul_sum(vendor::ncclRedOp_t* op, void* scalar, vendor::ncclDataType_t type, int residence,
                               ncclComm_t comm);
ncclResult_t destroy_op(vendor::ncclRedOp_t op, ncclComm_t comm);

}  // namespace rw::dropin
