/* We have NCCL's soname, so the loader gives us for it. This repeats the search that it has skipped. */
#include "dropin/preload/find_nccl.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dropin/binding.h"

#define SONAME "libnccl.so.2"

int rw_module_beside(const char* library, char module[PATH_MAX]) {
  if (realpath(library, module) == NULL) return false;
  char* const file = strrchr(module, '/') + 1;
  const long room = module + PATH_MAX - file;
  return snprintf(file, room, "%s", RW_DROPIN_MODULE) < room;
}

/* Without RTLD_DEEPBIND, which would part NCCL from a preloaded malloc. preload.c sends its own calls back to it. */
static bool try_file(struct found_nccl* found, const char* path) {
  char module[PATH_MAX];
  if (!rw_module_beside(path, module) || access(module, F_OK) == 0) return false;
  void* const handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (handle == NULL || dlsym(handle, "ncclGetVersion") == NULL) {
    snprintf(found->trouble, sizeof found->trouble, "%s", dlerror());
    return false;
  }
  found->handle = handle;
  snprintf(found->path, sizeof found->path, "%s", path);
  return true;
}

/* ---- What the process has loaded ---- */

enum { kMaxObjects = 16 };

struct objects {
  bool (*is_wanted)(const struct dl_phdr_info*);
  int count;
  char* names[kMaxObjects];
};

static bool is_an_nccl(const struct dl_phdr_info* object) { return strstr(object->dlpi_name, "/libnccl.so") != NULL; }

static bool needs_nccl(const struct dl_phdr_info* object) {
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    if (object->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    const ElfW(Dyn)* const first = (const ElfW(Dyn)*)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    ElfW(Addr) strings = 0;
    for (const ElfW(Dyn)* entry = first; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
    }
    if (strings < object->dlpi_addr) strings += object->dlpi_addr; /* The loader leaves a read-only table as it is. */
    for (const ElfW(Dyn)* entry = first; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_NEEDED && strcmp((const char*)strings + entry->d_un.d_val, SONAME) == 0) return true;
    }
  }
  return false;
}

static int note_object(struct dl_phdr_info* object, size_t bytes, void* context) {
  (void)bytes;
  struct objects* const objects = context;
  if (objects->count < kMaxObjects && objects->is_wanted(object))
    objects->names[objects->count++] = strdup(object->dlpi_name);
  return 0;
}

/* The names are collected first, since nothing may be loaded while the loader's list is being walked. */
static bool try_objects(struct found_nccl* found, bool (*is_wanted)(const struct dl_phdr_info*),
                        bool (*try_object)(struct found_nccl*, const char*)) {
  struct objects objects = {is_wanted, 0, {NULL}};
  dl_iterate_phdr(note_object, &objects);
  bool is_found = false;
  for (int i = 0; i < objects.count; ++i) {
    is_found = is_found || (objects.names[i] != NULL && try_object(found, objects.names[i]));
    free(objects.names[i]);
  }
  return is_found;
}

/* ---- Where the loader looks ---- */

static bool try_cache(struct found_nccl* found) {
  static const char kMagic[] = "glibc-ld.so.cache1.1";
  struct entry {
    uint32_t flags, name, path, unused[3];
  };
  struct cache {
    char magic[sizeof kMagic - 1];
    uint32_t count, unused[6];
    struct entry entries[];
  };
  const int file = open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const size_t bytes = lseek(file, 0, SEEK_END);
  void* const mapped = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (mapped == MAP_FAILED) return false;
  const struct cache* const cache =
      memmem(mapped, bytes, kMagic, sizeof kMagic - 1); /* An older form may come first. */
  bool is_found = false;
  for (uint32_t i = 0; cache != NULL && i < cache->count && !is_found; ++i) {
    const char* const strings = cache->magic;
    is_found =
        strcmp(strings + cache->entries[i].name, SONAME) == 0 && try_file(found, strings + cache->entries[i].path);
  }
  munmap(mapped, bytes);
  return is_found;
}

/* Such as /usr/lib/x86_64-linux-gnu. The loader lists these last, and does not mark them. */
static bool is_system_folder(const char* folder) {
  if (strncmp(folder, "/usr/", 5) == 0) folder += 4;
  const char* const below = strchr(folder + 1, '/');
  return strncmp(folder, "/lib", 4) == 0 && (below == NULL || strchr(below + 1, '/') == NULL);
}

static bool try_folders(struct found_nccl* found, const Dl_serpath* first, const Dl_serpath* end) {
  for (; first != end; ++first) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/" SONAME, first->dls_name) < PATH_MAX && try_file(found, path)) return true;
  }
  return false;
}

/* An object's RPATH, LD_LIBRARY_PATH and its RUNPATH; then the cache; then the system's folders. */
static bool try_search_path_of(struct found_nccl* found, const char* object) {
  void* const handle = dlopen(*object != '\0' ? object : NULL, RTLD_LAZY | RTLD_NOLOAD);
  Dl_serinfo size;
  if (handle == NULL || dlinfo(handle, RTLD_DI_SERINFOSIZE, &size) != 0) return false;
  Dl_serinfo* const search = malloc(size.dls_size);
  if (search == NULL) return false;
  search->dls_size = size.dls_size;
  search->dls_cnt = size.dls_cnt;
  dlinfo(handle, RTLD_DI_SERINFO, search);
  const Dl_serpath* const first = search->dls_serpath;
  const Dl_serpath* system = first + size.dls_cnt;
  while (system != first && is_system_folder(system[-1].dls_name)) --system;
  const bool is_found =
      try_folders(found, first, system) || try_cache(found) || try_folders(found, system, first + size.dls_cnt);
  free(search);
  dlclose(handle);
  return is_found;
}

void rw_find_nccl(struct found_nccl* found) {
  const char* const named = getenv("RANKWIRE_NCCL_LIBRARY");
  if (named != NULL && strcmp(named, "none") == 0) return;
  if (named != NULL && *named != '\0') {
    snprintf(found->trouble, sizeof found->trouble, "%s",
             access(named, F_OK) == 0 ? "that is in the drop-in's own folder" : "there is no such file");
    try_file(found, named);
    return;
  }
  snprintf(found->trouble, sizeof found->trouble, "the loader would find no other " SONAME);
  if (!try_objects(found, is_an_nccl, try_file) && !try_objects(found, needs_nccl, try_search_path_of))
    try_search_path_of(found, "");
}
