/* libnccl.so.2. Each function is a jump through a table, so arguments of any kind reach their target untouched. The
 * first call fills the table. Until then nothing of ours has run. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dropin/binding.h"
#include "dropin/preload/find_nccl.h"

/* The assembly below uses these. A call that returns into NCCL's own code goes to rw_real, and any other to rw_slots.
 */
int rw_is_loaded;
uintptr_t rw_nccl_begin;
uintptr_t rw_nccl_bytes;
void* rw_real[RW_NCCL_NAMES];
void* rw_slots[RW_NCCL_NAMES];
void rw_load(void);

/* clang-format off */
#if defined(__x86_64__)
#define JUMP_WITH_INDEX "movl $.Lindex, %r11d; jmp .Ldispatch\n"
#define DISPATCH \
  "   cmpl $0, rw_is_loaded(%rip); je 2f\n" \
  "   movq (%rsp), %rax; subq rw_nccl_begin(%rip), %rax; cmpq rw_nccl_bytes(%rip), %rax\n" \
  "   leaq rw_slots(%rip), %rax; jae 1f\n" \
  "   leaq rw_real(%rip), %rax\n" \
  "1: jmp *(%rax,%r11,8)\n" \
  "2: pushq %rdi; pushq %rsi; pushq %rdx; pushq %rcx; pushq %r8; pushq %r9; pushq %r11\n" \
  "   call rw_load\n" \
  "   popq %r11; popq %r9; popq %r8; popq %rcx; popq %rdx; popq %rsi; popq %rdi\n" \
  "   jmp .Ldispatch\n"
#elif defined(__aarch64__)
#define JUMP_WITH_INDEX "mov x17, .Lindex; b .Ldispatch\n"
#define DISPATCH \
  "   adrp x16, rw_is_loaded; add x16, x16, :lo12:rw_is_loaded; ldar w16, [x16]; cbz w16, 2f\n" \
  "   adrp x9, rw_nccl_begin; ldr x9, [x9, :lo12:rw_nccl_begin]; sub x9, x30, x9\n" \
  "   adrp x10, rw_nccl_bytes; ldr x10, [x10, :lo12:rw_nccl_bytes]; cmp x9, x10\n" \
  "   adrp x16, rw_slots; add x16, x16, :lo12:rw_slots; b.hs 1f\n" \
  "   adrp x16, rw_real; add x16, x16, :lo12:rw_real\n" \
  "1: ldr x16, [x16, x17, lsl 3]; br x16\n" \
  "2: stp x29, x30, [sp, -96]!; mov x29, sp; stp x8, x17, [sp, 16]\n" \
  "   stp x0, x1, [sp, 32]; stp x2, x3, [sp, 48]; stp x4, x5, [sp, 64]; stp x6, x7, [sp, 80]\n" \
  "   bl rw_load\n" \
  "   ldp x0, x1, [sp, 32]; ldp x2, x3, [sp, 48]; ldp x4, x5, [sp, 64]; ldp x6, x7, [sp, 80]\n" \
  "   ldp x8, x17, [sp, 16]; ldp x29, x30, [sp], 96\n" \
  "   b .Ldispatch\n"
#else
#error "the drop-in is for x86-64 and AArch64, as NCCL is"
#endif

#define EXPORT(symbol) ".globl " symbol "; .type " symbol ", %function\n" symbol ":\n"
#define RW_NCCL_NAME(name) EXPORT(#name) EXPORT("p" #name) JUMP_WITH_INDEX ".set .Lindex, .Lindex + 1\n"
__asm__(".pushsection .text; .balign 16; .set .Lindex, 0\n"
#include "dropin/names.def"
        ".Ldispatch:\n" DISPATCH ".popsection\n");
#undef RW_NCCL_NAME
/* clang-format on */

static struct found_nccl nccl;
static char why_no_module[PATH_MAX + 256];

static int note_extent_of_nccl(struct dl_phdr_info* object, size_t bytes, void* context) {
  (void)bytes;
  (void)context;
  for (int i = 0; i < object->dlpi_phnum; ++i) {
    const uintptr_t begin = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
    const uintptr_t length = object->dlpi_phdr[i].p_memsz;
    if (object->dlpi_phdr[i].p_type != PT_LOAD || (uintptr_t)rw_real[RW_ncclGetVersion] - begin >= length) continue;
    rw_nccl_begin = begin;
    rw_nccl_bytes = length;
  }
  return 0;
}

static void load_nccl(void) {
  static const char* const kNames[] = {
#define RW_NCCL_NAME(name) #name,
#include "dropin/names.def"
#undef RW_NCCL_NAME
  };
  rw_find_nccl(&nccl);
  if (nccl.handle == NULL) return;
  for (int name = 0; name < RW_NCCL_NAMES; ++name) rw_slots[name] = rw_real[name] = dlsym(nccl.handle, kNames[name]);
  dl_iterate_phdr(note_extent_of_nccl, NULL);
}

static int give_invalid_usage(void) { return 5; }
static const char* give_reason(void) { return why_no_module; }

/* The job goes on with NCCL, unless it has asked for what only we can give. */
static void do_without_module(const char* reason) {
  const char* const reduction = getenv("RANKWIRE_REDUCTION");
  const int goes_on = nccl.handle != NULL && (reduction == NULL || strcmp(reduction, "exact") != 0);
  snprintf(why_no_module, sizeof why_no_module, "Rankwire's drop-in cannot be loaded: %s", reason);
  fprintf(stderr, "rankwire warn: %s%s\n", why_no_module, goes_on ? "; NCCL runs every call" : "");
  for (int name = 0; name < RW_NCCL_NAMES; ++name) {
    if (goes_on && rw_slots[name] != NULL) continue;
    const int gives_text = name == RW_ncclGetErrorString || name == RW_ncclGetLastError;
    rw_slots[name] = gives_text ? __extension__(void*) give_reason : __extension__(void*) give_invalid_usage;
  }
}

static void load(void) {
  static struct rw_dropin_binding binding = {nccl.path, nccl.trouble, rw_real, rw_slots};
  load_nccl();
  Dl_info own;
  char path[PATH_MAX] = RW_DROPIN_MODULE;
  if (dladdr(&binding, &own) != 0) rw_module_beside(own.dli_fname, path);
  void* const module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* const bind = module != NULL ? dlsym(module, "rw_dropin_bind") : NULL;
  if (bind != NULL) {
    (__extension__(void (*)(const struct rw_dropin_binding*)) bind)(&binding);
  } else {
    do_without_module(dlerror());
  }
  __atomic_store_n(&rw_is_loaded, 1, __ATOMIC_RELEASE);
}

void rw_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
}
