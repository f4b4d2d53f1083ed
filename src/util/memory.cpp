#include "util/memory.hpp"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <tuple>

namespace rw {

Result<Fd> create_shared_file(const char* label, std::size_t bytes) {
  // The limit on files covers shared memory too, and the kernel enforces it with a fatal signal.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    return make_error(RW_ERROR_SYSTEM,
                      "cannot create {} bytes of shared memory: the limit on a file's size (ulimit -f) is {} bytes",
                      bytes, limit.rlim_cur);
  }
  Fd file(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    const int cause = errno;
    return system_error(fmt::format("create {} bytes of shared memory", bytes), cause);
  }
  return file;
}

Result<Mapping> Mapping::zeros(std::size_t bytes) {
  return map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

Result<Mapping> Mapping::of_shared_file(const Fd& file) {
  struct stat facts {};
  if (::fstat(file.get(), &facts) != 0) return system_error("read the size of shared memory");
  return map(facts.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get());
}

Result<Mapping> Mapping::of_revocable_file(const Fd& file) {
  RW_ASSIGN(Mapping mapping, of_shared_file(file));
  // Making it writable is what limits can refuse, so that is done now. Unlocked, or mlockall would copy its pages.
  Result<Mapping> view = map(mapping.size(), PROT_NONE, MAP_PRIVATE | MAP_NORESERVE, file.get());
  if (!view.ok()) return mapping;
  ::munlock(view->data(), view->size());
  if (::mprotect(view->data(), view->size(), PROT_READ | PROT_WRITE) == 0)
    mapping.private_view_ = std::move(view->memory_);
  return mapping;
}

void Mapping::unshare(std::span<const std::byte> part) const {
  if (std::byte* const view = private_view_.get()) {
    ::munlock(view, size());
    ::madvise(view, size(), MADV_DONTNEED);  // drops the stale copies of a later mlockall
    // One mapping replaces another of its size, which needs no memory.
    if (::mremap(view, size(), size(), MREMAP_MAYMOVE | MREMAP_FIXED, data()) == data())
      std::ignore = private_view_.release();
  }
  // A page follows the file until we write to it.
  const auto page_bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const auto first = static_cast<std::size_t>(part.data() - data());
  for (std::size_t at = first; at < first + part.size(); at = round_up(at + 1, page_bytes)) {
    const std::atomic_ref byte(data()[at]);
    for (std::byte value = byte.load(); !byte.compare_exchange_weak(value, value);) {
    }
  }
}

void Mapping::prepare_for_device(std::optional<int> numa_node) const {
  ::madvise(data(), size(), MADV_DONTFORK);
  std::array<std::uint64_t, 16> nodes{};
  constexpr std::size_t kNodeBits = 64;
  const auto node = static_cast<std::size_t>(numa_node.value_or(-1));
  if (node >= nodes.size() * kNodeBits) return;
  nodes[node / kNodeBits] = std::uint64_t{1} << node % kNodeBits;
  // A container may forbid this, which costs only speed.
  ::syscall(SYS_mbind, data(), size(), MPOL_PREFERRED, nodes.data(), nodes.size() * kNodeBits + 1, 0);
}

Result<Mapping> Mapping::map(std::size_t bytes, int protection, int flags, int fd) {
  void* memory = ::mmap(nullptr, bytes, protection, flags, fd, 0);
  if (memory == MAP_FAILED) {
    const int cause = errno;
    return system_error(fmt::format("map {} bytes", bytes), cause);
  }
  Mapping mapping;
  mapping.memory_ = {static_cast<std::byte*>(memory), Unmap{bytes}};
  return mapping;
}

void Mapping::Unmap::operator()(std::byte* memory) const { ::munmap(memory, bytes); }

}  // namespace rw
