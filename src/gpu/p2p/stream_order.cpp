#include "gpu/p2p/stream_order.hpp"

namespace rw::gpu::p2p {
namespace {

/// Tells the process's captures apart; 0 if the stream is in none.
Result<std::uint64_t> capture_of(const vendor::cuda::CudaDevice& device, CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  RW_TRY(RW_CUDA(device, cuStreamGetCaptureInfo_v2, stream, &status, &id, nullptr, nullptr, nullptr));
  return status == CU_STREAM_CAPTURE_STATUS_NONE ? 0 : id + 1;
}

}  // namespace

Result<StreamOrder> StreamOrder::create(const vendor::cuda::CudaDevice& device, int lines, bool orders_graphs) {
  StreamOrder order;
  order.device_ = &device;
  order.orders_graphs_ = orders_graphs;
  for (int line = 0; line < lines; ++line) {
    RW_ASSIGN(order.direct_.emplace_back().event, device.create_event(CU_EVENT_DISABLE_TIMING));
    RW_ASSIGN(order.captured_.emplace_back().event, device.create_event(CU_EVENT_DISABLE_TIMING));
  }
  return order;
}

Status StreamOrder::enter(CUstream stream, std::span<const int> lines) {
  RW_ASSIGN(capture_, capture_of(*device_, stream));
  for (const int line : lines) {
    const Tail& last = tail(line);
    if (is_capturing() ? orders_graphs_ && last.capture != capture_ : has_ordered_graphs_) {
      has_ordered_graphs_ = true;
      RW_TRY(RW_CUDA(*device_, cuStreamWaitEvent, stream, direct_[line].event.get(),
                     is_capturing() ? CU_EVENT_WAIT_EXTERNAL : CU_EVENT_WAIT_DEFAULT));
      continue;
    }
    // The per-thread handle names another stream on each thread.
    const bool is_in_order = last.stream == stream && stream != CU_STREAM_PER_THREAD;
    if (last.stream == nullptr || last.capture != capture_ || is_in_order) continue;
    RW_TRY(RW_CUDA(*device_, cuStreamWaitEvent, stream, last.event.get(), 0));
  }
  return {};
}

Status StreamOrder::leave(CUstream stream, std::span<const int> lines) {
  for (const int line : lines) {
    Tail& last = tail(line);
    if (orders_graphs_ && is_capturing())
      RW_TRY(RW_CUDA(*device_, cuEventRecordWithFlags, direct_[line].event.get(), stream, CU_EVENT_RECORD_EXTERNAL));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, last.event.get(), stream));
    last.stream = stream;
    last.capture = capture_;
  }
  return {};
}

Result<bool> StreamOrder::is_idle() const {
  bool is_idle = true;
  for (const Tail& last : direct_) {
    RW_TRY(device_->call("cuEventQuery", [&](const vendor::cuda::CudaDriver& driver) {
      const CUresult result = driver.cuEventQuery(last.event.get());
      is_idle = result != CUDA_ERROR_NOT_READY;
      return is_idle ? result : CUDA_SUCCESS;
    }));
    if (!is_idle) break;
  }
  return is_idle;
}

Status StreamOrder::wait(Deadline deadline) const {
  for (const Tail& last : direct_) RW_TRY(device_->wait(last.event.get(), deadline));
  return {};
}

}  // namespace rw::gpu::p2p
