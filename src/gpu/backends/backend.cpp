#include "gpu/backends/backend.hpp"

namespace rw::gpu::backends {

Result<std::shared_ptr<const Context>> Context::open(const vendor::cuda::CudaDriver& driver, int ordinal) {
  auto context = std::make_shared<Context>();
  RW_ASSIGN(context->device, vendor::cuda::CudaDevice::open(driver, ordinal));
  RW_ASSIGN(context->kernels, Kernels::load(*context->device));
  RW_ASSIGN(context->stream, context->device->create_stream());
  return {std::move(context)};
}

StreamCopy::~StreamCopy() {
  if (copy_ != 0) static_cast<void>(RW_CUDA(device_, cuMemFreeAsync, copy_, stream_));
}

Result<const std::byte*> StreamCopy::of(const std::byte* data, std::size_t bytes) {
  if (bytes == 0) return data;
  RW_TRY(RW_CUDA(device_, cuMemAllocAsync, &copy_, bytes, stream_));
  auto* const copy = reinterpret_cast<std::byte*>(copy_);
  RW_TRY(device_.copy(copy, data, bytes, stream_));
  return copy;
}

}  // namespace rw::gpu::backends
