// Each allocation is a file in memory, which another process maps through /proc.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <memory>
#include <optional>

#include "fakes/nvidia/fake_cuda/driver.hpp"

namespace fake_cuda {
namespace {

enum class Kind { kDevice, kPool, kPinned, kRegistered, kImport };

struct Allocation {
  Range range;
  Kind kind;
  CUcontext context;
  int file;
};

struct Handle {
  pid_t process;
  int file;
  int gpu;
  std::size_t bytes;
};

/// Dirtying more would only slow the tests down.
constexpr std::size_t kDirtyBytes = std::size_t{1} << 20;

std::mutex mutex;
auto& allocations = *new std::list<Allocation>;

std::byte* pointer_at(CUdeviceptr address) { return reinterpret_cast<std::byte*>(address); }

std::optional<Allocation> find(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  for (const Allocation& each : allocations) {
    if (each.range.holds(pointer_at(address), 1)) return each;
  }
  return std::nullopt;
}

CUresult add(CUdeviceptr* address, int file, std::size_t bytes, int gpu, Kind kind) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  const std::lock_guard lock(mutex);
  allocations.push_back({{static_cast<std::byte*>(start), bytes, gpu}, kind, current_context(), file});
  *address = reinterpret_cast<CUdeviceptr>(start);
  ++live;
  return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr* address, std::size_t bytes, Kind kind) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  if (std::atomic_ref(machine().allocations_left)-- == 0 || bytes >> 36 != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  const int file = ::memfd_create("fake-gpu", MFD_CLOEXEC);
  if (file < 0 || ::ftruncate(file, static_cast<off_t>(bytes)) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  FAKE_TRY(add(address, file, bytes, kind == Kind::kPinned ? kHost : current_context()->gpu, kind));
  std::memset(pointer_at(*address), 0xEE, std::min(bytes, kDirtyBytes));
  return CUDA_SUCCESS;
}

CUresult remove(CUdeviceptr address, Kind kind) {
  const std::lock_guard lock(mutex);
  const auto found = std::find_if(allocations.begin(), allocations.end(), [&](const Allocation& each) {
    return each.range.start == pointer_at(address) && each.kind == kind;
  });
  if (found == allocations.end()) return CUDA_ERROR_INVALID_VALUE;
  if (kind != Kind::kRegistered) {
    ::munmap(found->range.start, found->range.bytes);
    ::close(found->file);
  }
  allocations.erase(found);
  --live;
  return CUDA_SUCCESS;
}

CUresult free_when_idle(CUdeviceptr address, Kind kind) {
  FAKE_TRY(check_not_capturing());
  wait_for_gpu();
  return remove(address, kind);
}

/// Memory that the driver does not know is the host's.
CUresult locate(CUdeviceptr address, std::size_t bytes, int& gpu) {
  const std::optional<Allocation> found = find(address);
  gpu = found ? found->range.gpu : kHost;
  return !found || found->range.holds(pointer_at(address), bytes) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

std::vector<Range> reachable_from(CUcontext context) {
  const std::lock_guard lock(mutex);
  std::vector<Range> ranges;
  for (const Allocation& each : allocations) {
    const bool is_peers = each.kind == Kind::kDevice && is_peer_access_enabled(context->gpu, each.range.gpu);
    if (each.context == context || is_peers) ranges.push_back(each.range);
  }
  return ranges;
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  FAKE_TRY(check_not_capturing());
  return allocate(address, bytes, Kind::kDevice);
}

CUresult cuMemFree(CUdeviceptr address) { return free_when_idle(address, Kind::kDevice); }

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t bytes, CUstream /*stream*/) {
  FAKE_TRY(check_context());
  return allocate(address, bytes, Kind::kPool);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  // The memory lives as long as this work does, which in a graph is as long as the graph.
  const std::shared_ptr<void> owner(nullptr, [address](void*) { remove(address, Kind::kPool); });
  return enqueue(stream, [owner] {});
}

CUresult cuMemHostAlloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  FAKE_TRY(check_not_capturing());
  CUdeviceptr address = 0;
  FAKE_TRY(allocate(&address, bytes, Kind::kPinned));
  *memory = pointer_at(address);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* memory) { return free_when_idle(reinterpret_cast<CUdeviceptr>(memory), Kind::kPinned); }

CUresult cuMemHostRegister(void* memory, std::size_t bytes, unsigned flags) {
  FAKE_TRY(check_not_capturing());
  // It pins the pages, so they must be there.
  if (flags != CU_MEMHOSTREGISTER_DEVICEMAP || ::msync(memory, bytes, MS_ASYNC) != 0) return CUDA_ERROR_INVALID_VALUE;
  if (std::atomic_ref(machine().allocations_left)-- == 0) return CUDA_ERROR_OUT_OF_MEMORY;
  const Range range{static_cast<std::byte*>(memory), bytes};
  const std::lock_guard lock(mutex);
  for (const Allocation& each : allocations) {
    if (each.range.holds(range.start, 1) || range.holds(each.range.start, 1))
      return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  }
  allocations.push_back({range, Kind::kRegistered, current_context(), -1});
  ++live;
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* memory) {
  return free_when_idle(reinterpret_cast<CUdeviceptr>(memory), Kind::kRegistered);
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  if (flags != CU_STREAM_WRITE_VALUE_DEFAULT || !find(address) || address % sizeof value != 0)
    return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] { std::atomic_ref(*reinterpret_cast<cuuint32_t*>(address)) = value; });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned flags) {
  FAKE_TRY(check_context());
  *address = reinterpret_cast<CUdeviceptr>(memory);
  const std::optional<Allocation> found = find(*address);
  return flags == 0 && found && found->range.gpu == kHost ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, std::size_t* bytes, CUdeviceptr address) {
  FAKE_TRY(check_context());
  const std::optional<Allocation> found = find(address);
  if (!found) return CUDA_ERROR_NOT_FOUND;
  *base = reinterpret_cast<CUdeviceptr>(found->range.start);
  *bytes = found->range.bytes;
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* data, CUpointer_attribute attribute, CUdeviceptr address) {
  const std::optional<Allocation> found = find(address);
  if (!found) return CUDA_ERROR_INVALID_VALUE;
  const bool is_host = found->range.gpu == kHost;
  if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    *static_cast<unsigned*>(data) = is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_POINTER) {
    FAKE_TRY(check_context());
    const auto holds_it = [&](const Range& range) { return range.holds(pointer_at(address), 1); };
    if (!is_host && std::ranges::none_of(reachable_from(current_context()), holds_it)) return CUDA_ERROR_INVALID_VALUE;
    *static_cast<CUdeviceptr*>(data) = address;
  } else if (attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    *static_cast<int*>(data) = is_host ? found->context->gpu : found->range.gpu;
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle* bytes, CUdeviceptr address) {
  FAKE_TRY(check_context());
  const std::optional<Allocation> found = find(address);
  if (!found || found->kind != Kind::kDevice || found->range.start != pointer_at(address)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const Handle handle{::getpid(), found->file, found->range.gpu, found->range.bytes};
  std::memcpy(bytes, &handle, sizeof handle);
  return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle bytes, unsigned flags) {
  FAKE_TRY(check_not_capturing());
  Handle handle{};
  std::memcpy(&handle, &bytes, sizeof handle);
  const int gpu = current_context()->gpu;
  if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) return CUDA_ERROR_INVALID_VALUE;
  if (handle.process == ::getpid()) return CUDA_ERROR_INVALID_CONTEXT;
  if (handle.gpu != gpu && !machine().peer_access(gpu, handle.gpu)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const std::string path = "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  return file < 0 ? CUDA_ERROR_INVALID_HANDLE : add(address, file, handle.bytes, handle.gpu, Kind::kImport);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) { return free_when_idle(address, Kind::kImport); }

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  int target = kHost;
  int source = kHost;
  FAKE_TRY(locate(to, bytes, target));
  FAKE_TRY(locate(from, bytes, source));
  ++counts().copies;
  const bool crosses = source != kHost && target != kHost && source != target;
  return enqueue(stream, [=] {
    if (crosses && machine().copies_hang(source, target)) hang();
    if (!crosses || !machine().loses_copies(source, target)) std::memcpy(pointer_at(to), pointer_at(from), bytes);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t bytes, CUstream stream) {
  const std::optional<Allocation> found = find(address);
  if (!found || !found->range.holds(pointer_at(address), bytes)) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(stream, [=] { std::memset(pointer_at(address), value, bytes); });
}
