#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "fakes/amd/fake_rocm.hpp"

struct ihipStream_t {
  int gpu = 0;
  std::mutex mutex;
  std::condition_variable has_work;
  std::deque<std::function<void()>> queue;
};

namespace {

constexpr auto kInvalidValue = static_cast<hipError_t>(1);
constexpr auto kInvalidDevice = static_cast<hipError_t>(101);

struct Allocation {
  std::size_t bytes;
  std::byte* memory;
};

thread_local int this_threads_gpu = -1;
std::atomic<int> unfinished_work = 0;
std::mutex allocations_mutex;
auto& allocations = *new std::map<const std::byte*, Allocation>;  // The streams' threads outlive static objects.

std::byte* map(std::size_t bytes, int access) {
  return static_cast<std::byte*>(::mmap(nullptr, bytes, access, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

hipError_t allocate(void** address, std::size_t bytes, bool is_on_gpu) {
  if (this_threads_gpu < 0) return kInvalidDevice;
  std::byte* const memory = map(bytes, PROT_READ | PROT_WRITE);
  *address = is_on_gpu ? map(bytes, PROT_NONE) : memory;
  const std::lock_guard lock(allocations_mutex);
  allocations[static_cast<std::byte*>(*address)] = {bytes, memory};
  return hipSuccess;
}

void serve(hipStream_t stream) {
  this_threads_gpu = stream->gpu;
  for (;; --unfinished_work) {
    std::unique_lock lock(stream->mutex);
    stream->has_work.wait(lock, [&] { return !stream->queue.empty(); });
    const std::function<void()> work = stream->queue.front();
    lock.unlock();
    work();
    lock.lock();
    stream->queue.pop_front();
  }
}

}  // namespace

namespace fake_rocm {

void enqueue(hipStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(stream->mutex);
  ++unfinished_work;
  stream->queue.push_back(std::move(work));
  stream->has_work.notify_one();
}

std::byte* behind(const void* address) {
  const auto* const place = static_cast<const std::byte*>(address);
  const std::lock_guard lock(allocations_mutex);
  const auto after = allocations.upper_bound(place);
  if (after == allocations.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  return place < start + allocation.bytes ? allocation.memory + (place - start) : nullptr;
}

int current_gpu() { return this_threads_gpu; }
int gpu_of(hipStream_t stream) { return stream->gpu; }

bool has_fault(std::string_view name) {
  const char* const fault = std::getenv("FAKE_ROCM_FAULT");
  return fault != nullptr && name == fault && this_threads_gpu == 1;
}

void hang() {
  for (;;) ::pause();
}

}  // namespace fake_rocm

const char* hipGetErrorName(hipError_t error) {
  return error == hipErrorNoDevice ? "hipErrorNoDevice" : "hipErrorFake";
}

hipError_t hipGetDeviceCount(int* count) {
  const char* const gpus = std::getenv("FAKE_ROCM_GPUS");
  *count = gpus != nullptr ? std::atoi(gpus) : 0;
  return *count > 0 ? hipSuccess : hipErrorNoDevice;
}

hipError_t hipSetDevice(int ordinal) {
  int count = 0;
  hipGetDeviceCount(&count);
  if (ordinal >= count) return kInvalidDevice;
  this_threads_gpu = ordinal;
  return hipSuccess;
}

hipError_t hipDeviceGet(int* device, int ordinal) {
  if (fake_rocm::has_fault("driver-hangs")) fake_rocm::hang();
  *device = ordinal;
  return hipSuccess;
}

hipError_t hipDeviceGetName(char* name, int capacity, int /*device*/) {
  std::snprintf(name, capacity, "Fake Instinct");
  return hipSuccess;
}

hipError_t hipDeviceGetPCIBusId(char* address, int capacity, int ordinal) {
  std::snprintf(address, capacity, "0000:%02x:00.0", ordinal + 1);
  return hipSuccess;
}

hipError_t hipMalloc(void** memory, std::size_t bytes) { return allocate(memory, bytes, true); }
hipError_t hipHostMalloc(void** memory, std::size_t bytes, unsigned /*flags*/) {
  return allocate(memory, bytes, false);
}

/// Like the real one, it waits for the GPU.
hipError_t hipFree(void* memory) {
  while (unfinished_work > 0) ::usleep(100);
  const std::lock_guard lock(allocations_mutex);
  const auto entry = allocations.extract(static_cast<std::byte*>(memory));
  if (!entry) return kInvalidValue;
  ::munmap(entry.mapped().memory, entry.mapped().bytes);
  if (entry.mapped().memory != memory) ::munmap(memory, entry.mapped().bytes);
  return hipSuccess;
}

hipError_t hipHostFree(void* memory) { return hipFree(memory); }

/// Ordinary memory is refused. The real one takes it, but then blocks with no deadline.
hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  std::byte* const target = fake_rocm::behind(to);
  const std::byte* const source = fake_rocm::behind(from);
  if (target == nullptr || source == nullptr || kind != hipMemcpyDefault) return kInvalidValue;
  fake_rocm::enqueue(stream,
                     [=] { std::memcpy(target, source, fake_rocm::has_fault("short-copy") ? bytes / 2 : bytes); });
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned /*flags*/) {
  *stream = new ihipStream_t;
  (*stream)->gpu = this_threads_gpu;
  std::thread(serve, *stream).detach();
  return hipSuccess;
}

hipError_t hipStreamDestroy(hipStream_t /*stream*/) { return hipSuccess; }

hipError_t hipStreamQuery(hipStream_t stream) {
  std::this_thread::yield();  // The stream's thread may need this core.
  const std::lock_guard lock(stream->mutex);
  return stream->queue.empty() ? hipSuccess : hipErrorNotReady;
}
