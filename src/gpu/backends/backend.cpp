#include "gpu/backends/backend.hpp"

#include <utility>

namespace rw::gpu::backends {

Result<std::shared_ptr<const Context>> Context::open(const vendor::cuda::CudaDriver& driver, int ordinal) {
  auto context = std::make_shared<Context>();
  RW_ASSIGN(context->device, vendor::cuda::CudaDevice::open(driver, ordinal));
  Result<Kernels> loaded = Kernels::load(*context->device);
  if (loaded.status().cause() == ErrorCause::kNoKernelsForGpu) {
    context->why_no_kernels = loaded.status().message();
  } else {
    RW_ASSIGN(context->kernels, std::move(loaded));
  }
  RW_ASSIGN(context->stream, context->device->create_stream());
  return {std::move(context)};
}

StreamCopy::~StreamCopy() {
  if (copy_ != 0) static_cast<void>(RW_CUDA(device_, cuMemFreeAsync, copy_, stream_));
}

Result<const std::byte*> StreamCopy::of(const std::byte* data, std::size_t bytes) {
  if (bytes == 0) return data;
  RW_ASSIGN(std::byte* const copy, reserve(bytes));
  RW_TRY(device_.copy(copy, data, bytes, stream_));
  return copy;
}

Result<std::byte*> StreamCopy::reserve(std::size_t bytes) {
  RW_TRY(RW_CUDA(device_, cuMemAllocAsync, &copy_, bytes, stream_));
  return reinterpret_cast<std::byte*>(copy_);
}

Status premultiply(const Kernels& kernels, kernels::DeviceCall& call, StreamCopy& spare, CUstream stream) {
  const std::size_t bytes = call.in_blocks.total;
  if (call.factor == nullptr || bytes == 0) return {};
  // Some blocks may read the factor after others have written their products.
  const bool fits_output = call.out_blocks.total == bytes && !call.reads_factor_from(call.out, bytes);
  RW_ASSIGN(std::byte* const products, fits_output ? Result(call.out) : spare.reserve(bytes));
  const kernels::ScaleCall scale{std::exchange(call.in, products), products, bytes, call.signature.type(),
                                 *call.factor};
  return kernels.launch(scale, stream);
}

}  // namespace rw::gpu::backends
