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

Result<StreamOrder> StreamOrder::create(const vendor::cuda::CudaDevice& device) {
  StreamOrder order;
  order.device_ = &device;
  RW_ASSIGN(order.direct_.event, device.create_event(CU_EVENT_DISABLE_TIMING));
  RW_ASSIGN(order.captured_.event, device.create_event(CU_EVENT_DISABLE_TIMING));
  return order;
}

Status StreamOrder::enter(CUstream stream) {
  RW_ASSIGN(capture_, capture_of(*device_, stream));
  const Tail& last = tail();
  // The per-thread handle names another stream on each thread.
  const bool is_in_order = last.stream == stream && stream != CU_STREAM_PER_THREAD;
  if (last.stream == nullptr || last.capture != capture_ || is_in_order) return {};
  return RW_CUDA(*device_, cuStreamWaitEvent, stream, last.event.get(), 0);
}

Status StreamOrder::leave(CUstream stream) {
  Tail& last = tail();
  RW_TRY(RW_CUDA(*device_, cuEventRecord, last.event.get(), stream));
  last.stream = stream;
  last.capture = capture_;
  return {};
}

Result<bool> StreamOrder::is_idle() const {
  bool is_idle = true;
  RW_TRY(device_->call("cuEventQuery", [&](const vendor::cuda::CudaDriver& driver) {
    const CUresult result = driver.cuEventQuery(direct_.event.get());
    is_idle = result != CUDA_ERROR_NOT_READY;
    return is_idle ? result : CUDA_SUCCESS;
  }));
  return is_idle;
}

}  // namespace rw::gpu::p2p
