#include "dropin/client.hpp"

#include <dlfcn.h>

#include <thread>

namespace rw::test {
namespace {

template <class T>
T value_of(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(*result);
}

void check_status(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

}  // namespace

void check(ncclResult_t result) {
  if (result != ncclSuccess)
    throw std::runtime_error(fmt::format("NCCL gave {}: {}", static_cast<int>(result), ncclGetLastError(nullptr)));
}

void check(CUresult result) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(fmt::format("CUDA gave {}", static_cast<int>(result)));
}

Client::Client(int rank, int size, int ordinal)
    : rank(rank),
      size(size),
      device_(value_of(vendor::cuda::CudaDevice::open(*value_of(vendor::cuda::CudaDriver::shared()), ordinal))) {
  stream = new_stream();
  new_stream();  // for the copies, which must not wait for the calls
}

CUstream Client::new_stream() { return streams_.emplace_back(value_of(device_->create_stream())).get(); }

std::byte* Client::upload(const Bytes& content) {
  std::byte* const buffer =
      vendor::cuda::pointer_to(buffers_.emplace_back(value_of(device_->allocate(content.size() + 1))));
  write(buffer, content);
  return buffer;
}

void Client::write(std::byte* buffer, const Bytes& content) const {
  check_status(device_->copy(buffer, content.data(), content.size(), streams_[1].get()));
  wait(streams_[1].get());
}

Bytes Client::read(const void* buffer, std::size_t bytes) const {
  Bytes content(bytes);
  check_status(device_->copy(content.data(), buffer, bytes, stream));
  wait();
  return content;
}

void Client::wait(CUstream on) const { check_status(device_->wait(on, Deadline::after(std::chrono::seconds(100)))); }

CUgraphExec Client::capture(const std::function<void()>& calls) const {
  const vendor::cuda::CudaScope scope = enter();
  check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  calls();
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  check(cuStreamEndCapture(stream, &graph));
  check(cuGraphInstantiate(&runnable, graph, 0));
  check(cuGraphDestroy(graph));
  return runnable;
}

ncclResult_t Client::start_sum(std::size_t count, CUstream on) {
  summed_ = {upload(floats(count, rank + 1)), count * sizeof(float)};
  return ncclAllReduce(summed_.data(), summed_.data(), count, ncclFloat, ncclSum, comm, on);
}

void Client::expect_sum() const {
  if (read(summed_.data(), summed_.size()) != floats(summed_.size() / sizeof(float), size * (size + 1) / 2))
    throw std::runtime_error("the sum is wrong");
}

void Client::sum(std::size_t count) {
  check(settle(comm, start_sum(count, stream)));
  expect_sum();
}

Bytes elements(ncclDataType_t type, std::size_t count, const std::function<int(std::size_t)>& value) {
  return reduce::visit_type(kOwnTypes[type], [&]<class T>(T) {
    std::vector<T> all;
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (reduce::kIsNarrow<T>) {
        all.push_back(reduce::to_narrow<T>(static_cast<float>(value(i))));
      } else {
        all.push_back(static_cast<T>(value(i)));
      }
    }
    const std::span bytes = std::as_bytes(std::span(all));
    return Bytes(bytes.begin(), bytes.end());
  });
}

ncclResult_t settle(ncclComm_t comm, ncclResult_t result) {
  while (result == ncclInProgress) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    check(ncclCommGetAsyncError(comm, &result));
  }
  return result;
}

int groups_of_nccl() {
  Dl_info driver{};
  ::dladdr(reinterpret_cast<void*>(&cuInit), &driver);
  const std::string path = driver.dli_fname;
  void* const fake = ::dlopen((path.substr(0, path.rfind('/')) + "/libnccl.so.2").c_str(), RTLD_NOW | RTLD_NOLOAD);
  return fake != nullptr ? reinterpret_cast<int (*)()>(::dlsym(fake, "_ZN9fake_nccl6groupsEv"))() : 0;
}

}  // namespace rw::test
