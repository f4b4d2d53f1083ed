#ifndef RANKWIRE_DROPIN_PRELOAD_FIND_NCCL_H
#define RANKWIRE_DROPIN_PRELOAD_FIND_NCCL_H

#include <limits.h>

struct found_nccl {
  void* handle; /* NULL if there is none */
  char path[PATH_MAX];
  char trouble[PATH_MAX + 256];
};

/* Loads the NCCL that RANKWIRE_NCCL_LIBRARY names, or else the one that the program would have had without us. */
void rw_find_nccl(struct found_nccl* found);

/* Where the module would be, if `library` were the drop-in. False if there is no such library. */
int rw_module_beside(const char* library, char module[PATH_MAX]);

#endif
