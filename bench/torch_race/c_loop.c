/* The C call in a loop with no Python in it, for torch_race_rank.py to load. */
#include <rankwire/rankwire.h>

static rw_comm* comm;

rw_status join_job(void) { return rw_comm_create(NULL, &comm); }

void leave_job(void) { rw_comm_destroy(comm); }

rw_status all_reduce_loop(float* values, size_t count, int calls) {
  rw_status status = RW_OK;
  while (status == RW_OK && calls-- > 0) status = rw_all_reduce(comm, values, values, count, RW_F32, RW_SUM, NULL);
  return status;
}
