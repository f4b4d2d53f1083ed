/* What libnccl.so.2 hands to the module beside it, which holds the rest of the drop-in. */
#ifndef RANKWIRE_DROPIN_BINDING_H
#define RANKWIRE_DROPIN_BINDING_H

#define RW_DROPIN_MODULE "librankwire-dropin.so"

enum rw_nccl_name {
#define RW_NCCL_NAME(name) RW_##name,
#include "dropin/names.def"
#undef RW_NCCL_NAME
  RW_NCCL_NAMES
};

/* All of it lasts as long as the process. */
struct rw_dropin_binding {
  const char* nccl_path; /* empty if there is no NCCL */
  const char* trouble;   /* why not, unless none was wanted */
  void* const* real;     /* NCCL's functions, by name; NULL where it has none */
  void** slots;          /* where the program's calls go; at first the same */
};

#endif
