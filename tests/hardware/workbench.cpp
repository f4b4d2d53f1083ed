#include "hardware/workbench.hpp"

#include <algorithm>

namespace rw::gpu {
namespace {

/// It outlasts the communicators' own deadlines.
constexpr std::chrono::seconds kDriverTimeout{150};

/// The data repeats after this many elements. It is prime, so bytes that land some slots away do not match.
constexpr std::size_t kPeriod = 4099;

constexpr int kReplays = 3;

}  // namespace

Result<Workbench> Workbench::create(rw_comm* comm, const vendor::cuda::CudaDevice& device, std::size_t capacity_bytes) {
  Workbench bench(comm, device);
  bench.capacity_bytes_ = capacity_bytes;
  RW_ASSIGN(bench.stream_, device.create_stream());
  RW_ASSIGN(bench.memory_, device.allocate(capacity_bytes));
  RW_TRY(bench.check(rw_barrier(comm, nullptr)));  // No rank still allocates when another's kernel starts to wait.
  return bench;
}

Status Workbench::check(rw_status status) const {
  return status == RW_OK ? Status() : Error{status, rw_last_error(comm_)};
}

Status Workbench::finish() const {
  Status waited = device_->wait(stream(), Deadline::after(kDriverTimeout));
  RW_TRY(check(rw_comm_check(comm_)));
  return waited;
}

Status Workbench::compare(std::string_view name, rw_dtype type, std::size_t bytes, const Calls& calls) {
  const std::size_t count = (bytes + reduce::kTypeBytes[type] - 1) / reduce::kTypeBytes[type];
  const Bytes period = std::move(make_operands(type, std::min(count, kPeriod), ranks(), ++seed_)[rank()]);
  Bytes expected(count * reduce::kTypeBytes[type]);
  for (std::size_t at = 0; at < expected.size(); at += period.size()) {
    std::copy_n(period.begin(), std::min(period.size(), expected.size() - at), &expected[at]);
  }
  if (expected.size() > capacity_bytes_) return invalid_argument("{} needs a larger workbench", name);
  RW_TRY(device_->copy(memory(), expected.data(), expected.size(), stream()));
  RW_TRY(finish());

  RW_TRY(check(calls(expected.data(), nullptr)));
  RW_TRY(check(calls(memory(), stream())));
  RW_TRY(finish());

  Bytes actual(expected.size());
  RW_TRY(device_->copy(actual.data(), memory(), actual.size(), stream()));
  RW_TRY(finish());
  const auto differs = std::mismatch(actual.begin(), actual.end(), expected.begin()).first;
  if (differs == actual.end()) return {};
  return make_error(RW_ERROR_MISMATCH, "{} of {} on rank {} differs from the host's at byte {} of {}", name,
                    reduce::kTypeNames[type], rank(), differs - actual.begin(), actual.size());
}

Result<Graph> Workbench::capture(const std::function<rw_status()>& enqueue) const {
  Graph graph{device_->make_owner<vendor::cuda::CudaGraph>(), device_->make_owner<vendor::cuda::CudaGraphExec>()};
  // In the strictest mode, in which a call that is unsafe to capture fails on any thread. Other ranks may be threads,
  // so the barriers keep their own such calls out of the way.
  RW_TRY(check(rw_barrier(comm_, nullptr)));
  RW_TRY(RW_CUDA(*device_, cuStreamBeginCapture, stream(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  const Status captured = check(enqueue());
  const Status ended = RW_CUDA(*device_, cuStreamEndCapture, stream(), graph.captured.put());
  RW_TRY(captured);
  RW_TRY(ended);
  RW_TRY(check(rw_barrier(comm_, nullptr)));
  RW_TRY(RW_CUDA(*device_, cuGraphInstantiate, graph.runnable.put(), graph.captured.get(), 0));
  return graph;
}

Status Workbench::launch(const Graph& graph, CUstream on) const {
  return RW_CUDA(*device_, cuGraphLaunch, graph.runnable.get(), on);
}

Status Workbench::compare_replays(std::string_view name, rw_dtype type, std::size_t bytes, const Calls& calls) {
  RW_ASSIGN(const Graph graph, capture([&] { return calls(memory(), stream()); }));
  Status launched;
  const Calls replay = [&](std::byte* memory, void* on_stream) {
    if (on_stream == nullptr) return calls(memory, nullptr);
    launched = launch(graph, stream());
    return RW_OK;
  };
  for (int i = 0; i < kReplays; ++i) {
    const Status compared = compare(name, type, bytes, replay);
    RW_TRY(launched);
    RW_TRY(compared);
  }
  return {};
}

}  // namespace rw::gpu
