#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "fakes/nvidia/fake_cuda/driver.hpp"

namespace fake_cuda {
namespace {

std::array<CUctx_st, 32> contexts;
std::atomic<bool> is_initialised = false;
thread_local std::vector<CUcontext> context_stack;

PairRule pair_named_by(const char* variable) {
  const char* text = std::getenv(variable);
  int from = 0;
  int to = 0;
  return text != nullptr && std::sscanf(text, "%d-%d", &from, &to) == 2 ? only(from, to) : no_pair;
}

Machine machine_from_environment() {
  Machine described;
  if (const char* gpus = std::getenv("FAKE_CUDA_GPUS")) described.gpus = std::atoi(gpus);
  described.loses_copies = pair_named_by("FAKE_CUDA_LOSES_COPIES");
  described.loses_stores = pair_named_by("FAKE_CUDA_LOSES_STORES");
  return described;
}

CUresult check_device(CUdevice device) {
  if (!is_initialised) return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && device < machine().gpus ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

}  // namespace

std::atomic<int> live = 0;

Machine& machine() {
  static auto* const described = new Machine(machine_from_environment());
  return *described;
}

Counts& counts() {
  static Counts counted;
  return counted;
}

void clear_counts() {
  Counts& all = counts();
  all.launches = all.copies = all.host_functions = all.fences = 0;
  all.bytes_to_host = all.bytes_to_peers = 0;
}

std::string uuid_of(int gpu) {
  char text[48];
  std::snprintf(text, sizeof text, "GPU-%02x000000-1111-2222-3333-444444444444", 0xA0 + gpu);
  return text;
}

void lose(int gpu) { contexts.at(gpu).sticky_error = CUDA_ERROR_DEVICE_UNAVAILABLE; }

int live_objects() { return live; }

bool is_peer_access_enabled(int from, int to) { return (contexts.at(from).enabled_peers >> to & 1U) != 0; }

CUcontext current_context() { return context_stack.empty() ? nullptr : context_stack.back(); }

CUresult check_context() {
  CUcontext context = current_context();
  if (context == nullptr || context->retained == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return context->sticky_error;
}

void hang() {
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

}  // namespace fake_cuda

using namespace fake_cuda;

CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (machine().gpus == 0) return CUDA_ERROR_NO_DEVICE;
  static std::once_flag once;
  std::call_once(once, [] {
    for (std::size_t gpu = 0; gpu < contexts.size(); ++gpu) contexts[gpu].gpu = static_cast<int>(gpu);
  });
  is_initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(result) \
  case result: *name = #result; return CUDA_SUCCESS
  switch (error) {
    NAME(CUDA_ERROR_DEVICE_UNAVAILABLE);
    NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_INVALID_HANDLE);
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_NO_BINARY_FOR_GPU);
    NAME(CUDA_ERROR_NO_DEVICE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    NAME(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    default: *name = nullptr; return CUDA_ERROR_INVALID_VALUE;
  }
#undef NAME
}

CUresult cuDeviceGetCount(int* count) {
  FAKE_TRY(check_device(0));
  *count = machine().gpus;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  FAKE_TRY(check_device(ordinal));
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  FAKE_TRY(check_device(device));
  std::snprintf(name, length, "Fake GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  FAKE_TRY(check_device(device));
  std::memcpy(uuid->bytes, "\0\0\0\0\x11\x11\x22\x22\x33\x33\x44\x44\x44\x44\x44\x44", sizeof uuid->bytes);
  uuid->bytes[0] = static_cast<char>(0xA0 + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  FAKE_TRY(check_device(device));
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = machine().multiprocessors; break;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED: *value = machine().has_gpudirect ? 1 : 0; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS: *value = 0; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice from, CUdevice to) {
  FAKE_TRY(check_device(from));
  FAKE_TRY(check_device(to));
  *can = from != to && machine().peer_access(from, to) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  FAKE_TRY(check_device(device));
  if (machine().never_answer.contains(device)) hang();
  FAKE_TRY(contexts[device].sticky_error.load());
  *context = &contexts[device];
  ++contexts[device].retained;
  ++live;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  FAKE_TRY(check_device(device));
  if (contexts[device].retained == 0) return CUDA_ERROR_INVALID_CONTEXT;
  --contexts[device].retained;
  --live;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context == nullptr || context->retained == 0) return CUDA_ERROR_INVALID_CONTEXT;
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  *context = context_stack.back();
  context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current_context();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (current_context() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *device = current_context()->gpu;
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  FAKE_TRY(check_context());
  CUcontext own = current_context();
  if (flags != 0 || peer == own || peer->retained == 0) return CUDA_ERROR_INVALID_VALUE;
  if (!machine().peer_access(own->gpu, peer->gpu)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  const unsigned bit = 1U << peer->gpu;
  return (own->enabled_peers.fetch_or(bit) & bit) != 0 ? CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED : CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
  FAKE_TRY(check_context());
  const unsigned bit = 1U << peer->gpu;
  const bool was_enabled = (current_context()->enabled_peers.fetch_and(~bit) & bit) != 0;
  return was_enabled ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
}
