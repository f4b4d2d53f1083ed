#include "rankwire/amd/hip_device.hpp"

#include <cstring>

#include "util/thread.hpp"

namespace rw::tool::amd {
namespace {

constexpr const char* kThreadName = "rw-hip";
constexpr std::size_t kBounceBytes = std::size_t{16} << 20;

/// A nap may end 0.1 ms late, which would show in the time of a short call.
constexpr Duration kSpin = std::chrono::milliseconds(20);

Status run_bounded(Duration limit, std::string_view purpose, std::function<Status()> work,
                   const HipDevice::Watch& watch = {}) try {
  Status watched;
  const auto has_failed = [&] { return watch && !(watched = watch()).ok(); };
  if (const auto done = call_with_timeout(kThreadName, Deadline::after(limit), std::move(work), has_failed))
    return *done;
  RW_TRY(watched);
  return make_error(RW_ERROR_TIMEOUT, "ROCm did not answer in {:g} s while {}", to_seconds(limit), purpose);
} catch (const NoThread& no_thread) {
  return Error{RW_ERROR_SYSTEM, no_thread.what()};
}

}  // namespace

Result<int> HipDevice::count(Duration timeout) {
  const auto count = std::make_shared<int>();
  RW_TRY(run_bounded(timeout, "counting the GPUs", [count]() -> Status {
    RW_ASSIGN(const Hip hip, Hip::load());
    return RW_AMD(hip, hipGetDeviceCount, count.get());
  }));
  if (*count == 0) return make_error(RW_ERROR_UNAVAILABLE, "HIP finds no GPU");
  return *count;
}

Result<std::shared_ptr<const HipDevice>> HipDevice::open(int ordinal, Duration timeout) {
  RW_ASSIGN(const int gpus, count(timeout));
  if (ordinal < 0 || ordinal >= gpus) return invalid_argument("there is no GPU {}: HIP finds {}", ordinal, gpus);
  RW_ASSIGN(const Hip hip, Hip::load());
  const auto device = std::make_shared<HipDevice>(hip, ordinal, timeout);
  RW_TRY(device->call_driver(fmt::format("opening GPU {}", ordinal), [device] { return device->set_up(); }));
  return {device};
}

Status HipDevice::set_up() {
  int handle = 0;
  char text[256] = {};
  RW_TRY(RW_AMD(hip_, hipDeviceGet, &handle, ordinal_));
  RW_TRY(RW_AMD(hip_, hipDeviceGetName, text, sizeof text - 1, handle));
  name_ = text;
  RW_TRY(RW_AMD(hip_, hipDeviceGetPCIBusId, text, sizeof text - 1, ordinal_));
  pci_address_ = text;
  RW_TRY(RW_AMD(hip_, hipHostMalloc, &bounce_, kBounceBytes, 0));
  return RW_AMD(hip_, hipStreamCreateWithFlags, &stream_, hipStreamNonBlocking);
}

HipDevice::~HipDevice() {
  release([hip = hip_, stream = stream_, bounce = bounce_] {
    if (stream != nullptr) hip.hipStreamDestroy(stream);
    if (bounce != nullptr) hip.hipHostFree(bounce);
  });
}

Status HipDevice::call_driver(std::string_view purpose, std::function<Status()> work, const Watch& watch) const {
  auto on_this_gpu = [hip = hip_, ordinal = ordinal_, work = std::move(work)]() -> Status {
    RW_TRY(RW_AMD(hip, hipSetDevice, ordinal));
    return work();
  };
  return run_bounded(timeout_, purpose, std::move(on_this_gpu), watch);
}

void HipDevice::release(std::function<void()> work) const {
  if (is_stuck_) return;
  const Status released = call_driver("freeing", [work = std::move(work)] {
    work();
    return Status();
  });
  if (released.code() == RW_ERROR_TIMEOUT) is_stuck_ = true;
}

Result<std::shared_ptr<std::byte>> HipDevice::adopt(std::size_t bytes, std::function<Status(void**)> allocate,
                                                    decltype(Hip::hipFree) free) const {
  const auto address = std::make_shared<void*>();
  RW_TRY(call_driver(fmt::format("allocating {} bytes", bytes),
                     [address, allocate = std::move(allocate)] { return allocate(address.get()); }));
  const auto give_back = [device = shared_from_this(), free](std::byte* memory) {
    {
      const std::lock_guard lock(device->mutex_);
      device->allocations_.erase(reinterpret_cast<std::uintptr_t>(memory));
    }
    device->release([free, memory] { free(memory); });
  };
  const std::lock_guard lock(mutex_);
  allocations_[reinterpret_cast<std::uintptr_t>(*address)] = bytes;
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(*address), give_back);
}

Result<std::shared_ptr<std::byte>> HipDevice::allocate(std::size_t bytes) const {
  return adopt(
      bytes, [hip = hip_, bytes](void** memory) { return RW_AMD(hip, hipMalloc, memory, bytes); }, hip_.hipFree);
}

Result<std::shared_ptr<std::byte>> HipDevice::allocate_pinned(std::size_t bytes) const {
  return adopt(
      bytes, [hip = hip_, bytes](void** memory) { return RW_AMD(hip, hipHostMalloc, memory, bytes, 0); },
      hip_.hipHostFree);
}

bool HipDevice::owns(const void* address) const {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  const std::lock_guard lock(mutex_);
  const auto after = allocations_.upper_bound(place);
  return after != allocations_.begin() && place - std::prev(after)->first < std::prev(after)->second;
}

Status HipDevice::start_copy(void* to, const void* from, std::size_t bytes) const {
  RW_TRY(enter());
  return RW_AMD(hip_, hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, stream_);
}

Status HipDevice::copy(void* to, const void* from, std::size_t bytes) const {
  const bool is_upload = !owns(from);
  const bool is_download = !owns(to);
  const std::size_t step = is_upload || is_download ? kBounceBytes : bytes;
  for (std::size_t done = 0; done < bytes; done += step) {
    const std::size_t part = std::min(step, bytes - done);
    std::byte* const target = static_cast<std::byte*>(to) + done;
    const std::byte* const source = static_cast<const std::byte*>(from) + done;
    if (is_upload) std::memcpy(bounce_, source, part);
    RW_TRY(start_copy(is_download ? bounce_ : target, is_upload ? bounce_ : source, part));
    RW_TRY(wait());
    if (is_download) std::memcpy(target, bounce_, part);
  }
  return {};
}

Status HipDevice::wait(const Watch& watch) const {
  if (is_stuck_) return make_error(RW_ERROR_TIMEOUT, "GPU {} has stopped answering", ordinal_);
  const Deadline deadline = Deadline::after(timeout_);
  const Deadline stop_spinning = Deadline::after(kSpin);
  for (;;) {
    const hipError_t state = hip_.hipStreamQuery(stream_);
    if (state != hipErrorNotReady) return hip_.check("hipStreamQuery", state);
    if (deadline.passed()) break;
    if (!stop_spinning.passed()) continue;
    if (watch) RW_TRY(watch());
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  if (!watch) is_stuck_ = true;  // With a watch it was waiting for other ranks, and an abort will release it.
  return make_error(RW_ERROR_TIMEOUT, "GPU {} did not finish its work in {:g} s", ordinal_, to_seconds(timeout_));
}

}  // namespace rw::tool::amd
