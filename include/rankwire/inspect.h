/* For the `rankwire` program, which shows and tests the plan that the library really made. Only the program of the
 * same version can use these; other programs have rw_comm_transport and rw_comm_transport_reason. */
#ifndef RANKWIRE_INSPECT_H
#define RANKWIRE_INSPECT_H

#include <rankwire/rankwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies as much as fits of the facts and failed links from which the job's plan was made, and returns their length. */
RW_API size_t rw_comm_plan_inputs(const rw_comm* comm, void* buffer, size_t capacity);

/* Collective. Times at most one rail for each rank, as comm/rail_trial.hpp describes. `outcome_bytes` comes with the
 * room in `outcome`, and leaves with the outcome's length. */
RW_API rw_status rw_comm_time_rail(rw_comm* comm, const void* order, size_t order_bytes, void* outcome,
                                   size_t* outcome_bytes);

/* rw_comm_abort with a cause and culprits, to pass on what another communicator has found. From any thread. */
RW_API rw_status rw_comm_fail(rw_comm* comm, const rw_failure* failure);

/* rw_comm_create, at a meeting point on the host of rank `opener` instead of rank 0's. */
RW_API rw_status rw_comm_create_at(const rw_options* options, int opener, rw_comm** comm);

#ifdef __cplusplus
}
#endif

#endif
