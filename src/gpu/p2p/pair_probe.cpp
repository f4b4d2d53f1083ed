#include "gpu/p2p/pair_probe.hpp"

#include <algorithm>

#include "gpu/p2p/pattern.hpp"
#include "topology/host_machine.hpp"
#include "util/digest.hpp"
#include "util/random.hpp"
#include "vendor/cuda/driver.hpp"
#include "vendor/nvml.hpp"

RW_EMBED(rw_pattern_image, RW_FAT_BINARY);

namespace rw::gpu::p2p {
namespace {

constexpr std::size_t kHalfBytes = PairProbe::kLandingBytes / 2;
constexpr unsigned kHalfWords = kHalfBytes / sizeof(PatternWord);
constexpr unsigned kThreads = 256;

std::size_t wrong_bytes(const PatternWord* words, std::uint64_t seed) {
  std::size_t wrong = 0;
  for (unsigned i = 0; i < kHalfWords; ++i) {
    const PatternWord expected = pattern_word(seed, i);
    if (words[i].low != expected.low || words[i].high != expected.high) wrong += sizeof expected;
  }
  return wrong;
}

}  // namespace

std::uint64_t fresh_seed() { return digest_of(random_name()); }

Result<PairProbe> PairProbe::create(const vendor::cuda::CudaDevice& device) {
  PairProbe probe(device);
  RW_ASSIGN(probe.module_, device.load_module(rw_pattern_image));
  RW_ASSIGN(probe.store_pattern_, device.load_kernel(probe.module_, "rw_store_pattern"));
  RW_ASSIGN(probe.stream_, device.create_stream());
  RW_ASSIGN(probe.local_, device.allocate(kLandingBytes));
  RW_ASSIGN(probe.host_, device.allocate_pinned(kLandingBytes));
  return probe;
}

Status PairProbe::finish(const char* what, Deadline deadline) const {
  Status finished = device_->wait(stream_.get(), deadline);
  if (finished.code() == RW_ERROR_TIMEOUT) return make_error(RW_ERROR_TIMEOUT, "{} did not finish in time", what);
  return finished;
}

Status PairProbe::write(std::byte* landing, std::uint64_t seed, Deadline deadline) const {
  const auto store = [&](std::byte* target, std::uint64_t half_seed) {
    const PatternCall call{reinterpret_cast<PatternWord*>(target), half_seed};
    return device_->launch(store_pattern_, kHalfWords / kThreads, kThreads, &call, stream_.get());
  };
  RW_TRY(store(vendor::cuda::pointer_to(local_), seed));
  RW_TRY(device_->copy(landing, vendor::cuda::pointer_to(local_), kHalfBytes, stream_.get()));
  RW_TRY(finish("a copy", deadline));
  RW_TRY(store(landing + kHalfBytes, ~seed));
  return finish("a kernel's stores", deadline);
}

Status PairProbe::verify(const std::byte* landing, std::uint64_t seed, Deadline deadline) const {
  RW_TRY(device_->copy(vendor::cuda::pointer_to(local_), landing, kLandingBytes, stream_.get()));
  RW_TRY(device_->copy(host_.get(), vendor::cuda::pointer_to(local_), kLandingBytes, stream_.get()));
  RW_TRY(finish("reading the pattern back", deadline));
  const auto* words = static_cast<const PatternWord*>(host_.get());
  const std::size_t by_copy = wrong_bytes(words, seed);
  const std::size_t by_kernel = wrong_bytes(words + kHalfWords, ~seed);
  if (by_copy + by_kernel == 0) return {};
  const char* culprit = by_kernel == 0 ? "a copy" : by_copy == 0 ? "a kernel's stores" : "a copy and a kernel's stores";
  return make_error(RW_ERROR_LINK, "{} reported success, but {} of {} bytes did not arrive", culprit,
                    by_copy + by_kernel, by_copy != 0 && by_kernel != 0 ? kLandingBytes : kHalfBytes);
}

Result<LinkSpeed> PairProbe::measure(std::byte* target, std::size_t bytes, Deadline deadline) const {
  RW_ASSIGN(const vendor::cuda::DeviceMemory source, device_->allocate(bytes));
  RW_ASSIGN(const vendor::cuda::CudaEvent start, device_->create_event(CU_EVENT_DEFAULT));
  RW_ASSIGN(const vendor::cuda::CudaEvent end, device_->create_event(CU_EVENT_DEFAULT));
  const auto seconds_each = [&](std::size_t size, int copies) -> Result<double> {
    // A long copy first wakes the link, and keeps the GPU busy while the host enqueues the rest.
    RW_TRY(device_->copy(target, vendor::cuda::pointer_to(source), bytes, stream_.get()));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, start.get(), stream_.get()));
    for (int i = 0; i < copies; ++i)
      RW_TRY(device_->copy(target, vendor::cuda::pointer_to(source), size, stream_.get()));
    RW_TRY(RW_CUDA(*device_, cuEventRecord, end.get(), stream_.get()));
    RW_TRY(finish("a timed copy", deadline));
    float milliseconds = 0;
    RW_TRY(RW_CUDA(*device_, cuEventElapsedTime, &milliseconds, start.get(), end.get()));
    return std::max(milliseconds * 1e-3, 1e-9) / copies;
  };
  RW_ASSIGN(const double large, seconds_each(bytes, 3));
  RW_ASSIGN(const double small, seconds_each(sizeof(PatternWord), 16));
  return LinkSpeed{static_cast<double>(bytes) / large / 1e9, small * 1e6};
}

Result<topology::Machine> read_gpu_wiring() {
  RW_ASSIGN(const vendor::Nvml nvml, vendor::Nvml::load());
  RW_ASSIGN(const topology::gpus::GpuFacts facts, topology::gpus::read_gpu_facts(nvml));
  return topology::machine_of(facts);
}

}  // namespace rw::gpu::p2p
