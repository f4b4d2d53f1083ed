#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "support/reference.hpp"
#include "vendor/cuda/device.hpp"

namespace rw::test {

/// Takes the value of a step that a test cannot go on without.
template <class T>
T must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(*result);
}

inline void must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

/// What an application has of one GPU: a context, a stream and buffers.
class Application {
 public:
  explicit Application(int ordinal)
      : device_(must(vendor::cuda::CudaDevice::open(*must(vendor::cuda::CudaDriver::shared()), ordinal))),
        stream_(must(device_->create_stream())) {}

  const vendor::cuda::CudaDevice& device() const { return *device_; }
  CUstream stream() const { return stream_.get(); }

  void wait() const { must(device_->wait(stream(), Deadline::after(std::chrono::seconds(60)))); }

  /// Device memory that holds `content`, for as long as this exists.
  std::byte* upload(const Bytes& content) {
    std::byte* buffer = vendor::cuda::pointer_to(buffers_.emplace_back(must(device_->allocate(content.size() + 1))));
    write(buffer, content);
    return buffer;
  }

  void write(std::byte* buffer, const Bytes& content) const {
    must(device_->copy(buffer, content.data(), content.size(), stream()));
    wait();
  }

  Bytes read(const void* buffer, std::size_t bytes) const {
    Bytes content(bytes);
    must(device_->copy(content.data(), buffer, bytes, stream()));
    wait();
    return content;
  }

 private:
  std::unique_ptr<vendor::cuda::CudaDevice> device_;
  vendor::cuda::CudaStream stream_;
  std::deque<vendor::cuda::DeviceMemory> buffers_;
};

}  // namespace rw::test
