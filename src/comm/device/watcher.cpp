#include "comm/device/watcher.hpp"

#include <future>

#include "util/thread.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {
namespace {

constexpr auto kLookInterval = std::chrono::milliseconds(10);

/// Asking the driver takes a timed call, and the driver's lock, which the application's launches also need.
constexpr int kLooksPerGpuCheck = 25;

}  // namespace

Watcher::Watcher(const Communicator& communicator, std::shared_ptr<GpuResources> resources, const Settings& settings)
    : communicator_(communicator),
      monitor_(communicator.monitor()),
      resources_(std::move(resources)),
      timeout_(settings.timeout),
      hold_(settings.stream_hold),
      backends_{resources_->kernels.get(), resources_->nccl.get()} {
  std::erase(backends_, nullptr);
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(hold_.handler != nullptr);
  thread_ = start_thread("rw-gpu-watcher", [this] { run(); });
}

Watcher::~Watcher() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  wake_.notify_one();
  thread_.join();
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(false);  // Nobody is left to end a hold.
}

void Watcher::collect_failure() const {
  for (gpu::backends::Backend* backend : backends_) {
    if (monitor_.has_failed()) return;
    if (const Status status = backend->check(); !status.ok()) monitor_.fail(status.error());
  }
}

bool Watcher::rest() {
  std::unique_lock lock(mutex_);
  return wake_.wait_for(lock, kLookInterval, [&] { return is_closing_; });
}

void Watcher::run() {
  // The driver may not answer while a stuck kernel runs, and only this thread can stop that kernel.
  std::future<void> check;
  for (int looks = 1;; ++looks) {
    const bool is_last = rest();
    collect_failure();
    if (monitor_.has_failed()) return end_work();
    if (is_last) return;
    const bool is_checking = check.valid() && check.wait_for(Duration::zero()) == std::future_status::timeout;
    if (looks % kLooksPerGpuCheck == 0 && !is_checking && has_work_.exchange(false, std::memory_order_relaxed)) {
      check = std::async(std::launch::async, [this] { check_gpu(); });
    }
  }
}

void Watcher::check_gpu() {
  const auto ask = [resources = resources_](auto&) { return resources->order.is_idle(); };
  const Result<bool> is_idle = vendor::cuda::query_driver<bool>(timeout_, "it was asked about enqueued work", ask);
  if (is_idle.ok() && !*is_idle) note_work();
  if (is_idle.ok()) return;
  const int rank = communicator_.rank();
  const int ordinal = resources_->context->device->ordinal();
  monitor_.fail({is_idle.status().code(),
                 fmt::format("rank {} cannot use GPU {}: {}", rank, ordinal, is_idle.status().message()),
                 {rank}});
}

void Watcher::end_work() {
  // A failure that leaves no work unfinished is an error like any other, but a graph may yet be launched.
  for (bool is_last = false; hold_.handler != nullptr; is_last = rest()) {
    if (std::ranges::count_if(backends_, &gpu::backends::Backend::stop) != 0) {
      const Error& failure = monitor_.failure();
      hold_.handler(hold_.context, (failure.message + communicator_.in_job_numbers(failure.ranks)).c_str());
      break;
    }
    if (is_last) break;
  }
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(false);
  for (gpu::backends::Backend* backend : backends_) backend->abort();
}

}  // namespace rw::comm::device
