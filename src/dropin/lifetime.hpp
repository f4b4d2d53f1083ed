// NCCL's calls that make and end communicators.
#pragma once

#include "dropin/real.hpp"

namespace rw::dropin {

ncclResult_t get_unique_id(ncclUniqueId* id);
ncclResult_t init_rank(ncclComm_t* comm, int size, ncclUniqueId id, int rank);
ncclResult_t init_rank_config(ncclComm_t* comm, int size, ncclUniqueId id, int rank, void* config);
ncclResult_t init_rank_scalable(ncclComm_t* comm, int size, int rank, int id_count, ncclUniqueId* ids, void* config);
ncclResult_t init_all(ncclComm_t* comms, int size, const int* ordinals);
ncclResult_t split_comm(ncclComm_t comm, int color, int key, ncclComm_t* child, void* config);

ncclResult_t destroy_comm(ncclComm_t comm);
ncclResult_t abort_comm(ncclComm_t comm);

}  // namespace rw::dropin
