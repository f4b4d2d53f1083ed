#include "comm/device/device_calls.hpp"

#include "util/thread.hpp"

namespace rw::comm::device {
namespace {

/// A rank with no thread cannot vote, so it fails the communicator.
Result<std::unique_ptr<DeviceRank>> start_or_fail(Communicator& communicator, const Settings& settings) try {
  return start_device_rank(communicator, settings, settings.device.ordinal);
} catch (const NoThread& limit) {
  communicator.monitor().fail(
      init::cannot_start(communicator.rank(), {RW_ERROR_SYSTEM, limit.what()}, communicator.numbers()));
  return communicator.monitor().failure();
}

void announce(const Communicator& communicator, const DeviceRoutes& routes) {
  const bool speaks = communicator.rank() == 0;
  for (const std::string& finding : routes.findings)
    communicator.whole_job().note(
        {{observer::Notice::Kind::kGpuPath, finding, "the GPUs take another path, because " + finding}}, speaks);
  if (speaks) {
    Log{communicator.settings().log}.write(
        LogLevel::kInfo, fmt::format("the GPUs of {} use {}", communicator.monitor().name(), routes.reason));
  }
}

}  // namespace

Settings DeviceCalls::settings_for_child() const {
  Settings settings = settings_;
  if (rank_) settings.device.ordinal = rank_->ordinal();
  return settings;
}

Status DeviceCalls::start() {
  if (rank_ || !failure_to_start_.ok()) return failure_to_start_;
  if (settings_.device.kind == DeviceKind::kCpu) {
    return make_error(RW_ERROR_UNAVAILABLE, "this call is for device memory, and RANKWIRE_DEVICE is cpu");
  }
  if (communicator_.engine().is_in_group()) return invalid_argument("the GPU cannot be started inside a group");
  Result<std::unique_ptr<DeviceRank>> started = start_or_fail(communicator_, settings_);
  if (started.ok()) {
    rank_ = std::move(*started);
    started_.store(rank_.get(), std::memory_order_release);  // Pairs with the acquire in started().
    announce(communicator_, rank_->routes());
    return {};
  }
  Error error = started.status().error();
  if (communicator_.monitor().has_failed() && settings_.device.kind == DeviceKind::kAuto) {
    error.message +=
        " (the first call on device memory starts the GPUs, so every rank must make one; "
        "RANKWIRE_DEVICE=cuda starts them in rw_comm_create instead)";
  }
  failure_to_start_ = std::move(error);
  return failure_to_start_;
}

Status DeviceCalls::submit(std::initializer_list<const calls::Description*> parts, void* stream) {
  if (!calls_.empty() && stream != stream_) {
    return invalid_argument("stream differs from that of an earlier call in this group");
  }
  stream_ = stream;
  for (const calls::Description* part : parts) calls_.emplace_back(*part, communicator_.size());
  return communicator_.engine().is_in_group() ? Status() : flush();
}

Status DeviceCalls::end_group() {
  if (calls_.empty()) return {};
  const bool has_collective = !std::ranges::all_of(calls_, &gpu::kernels::DeviceCall::is_point_to_point);
  Status flushed = flush();
  if (has_collective && flushed.code() == RW_ERROR_INVALID_ARGUMENT) {
    communicator_.monitor().record_refusal("rw_group_end: " + flushed.message());
  }
  return flushed;
}

Status DeviceCalls::flush() {
  flushing_.swap(calls_);
  calls_.clear();
  monitor::Monitor& monitor = communicator_.monitor();
  if (monitor.has_failed()) return monitor.failure();
  RW_TRY(start());
  return rank_->enqueue(flushing_, stream_);
}

Result<void*> DeviceCalls::allocate(std::size_t bytes) {
  monitor::Monitor& monitor = communicator_.monitor();
  if (monitor.has_failed()) return monitor.failure();
  RW_TRY(start());
  monitor.log().record(monitor::Signature::of(algorithms::Collective::kAlloc, 0, RW_U8));
  return rank_->allocate(bytes);
}

}  // namespace rw::comm::device
