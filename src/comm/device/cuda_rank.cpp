#include <list>
#include <map>

#include "comm/device/device_rank.hpp"
#include "comm/device/startup.hpp"
#include "comm/device/watcher.hpp"
#include "util/memory.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {
namespace {

using namespace std::chrono_literals;

/// How long a rank that leaves waits for the others to let go of its memory, and for the driver to free it.
constexpr Duration kMaxWaitForPeers = 1s;
constexpr Duration kMaxRelease = 3s;

class CudaRank final : public DeviceRank {
 public:
  CudaRank(Communicator& communicator, const Settings& settings, Setup setup)
      : communicator_(communicator),
        timeout_(settings.timeout),
        holds_streams_(settings.stream_hold.handler != nullptr),
        routes_(std::move(setup.routes)),
        rules_(std::move(setup.rules)),
        resources_(std::move(setup.resources)),
        proxy_(std::move(setup.proxy)),
        device_(*resources_->context->device),
        has_lines_(routes_.has_independent_sends),
        has_line_for_sends_(resources_->nccl_for_sends && settings.independent_sends != IndependentSends::kNo),
        counts_(algorithms::line_count(communicator.size())),
        watcher_(std::in_place, communicator, resources_, proxy_.get(), settings, has_lines_ || has_line_for_sends_) {}

  ~CudaRank() override {
    // The watcher is still there to end any work that cannot finish. Under a hold it must see that work give up.
    for (const Deadline deadline = Deadline::after(2 * timeout_);;) {
      if (deadline.passed()) {  // Nobody would be left to end a kernel that still waits for a late rank.
        const int rank = communicator_.rank();
        communicator_.monitor().fail(
            {RW_ERROR_PEER_FAILED,
             fmt::format("rank {} destroyed its communicator with calls unfinished", communicator_.numbers()(rank)),
             {rank}});
        break;
      }
      const bool is_last = communicator_.monitor().has_failed() && !holds_streams_;
      const Status waited = resources_->order.wait(Deadline::after(is_last ? kMaxWaitForPeers : 10ms));
      if (waited.code() != RW_ERROR_TIMEOUT || is_last) break;
    }
    watcher_.reset();
    deliver_last_bytes();
    part_from_peers();
    vendor::cuda::discard(std::make_shared<std::pair<decltype(resources_), decltype(buffers_)>>(std::move(resources_),
                                                                                                std::move(buffers_)),
                          kMaxRelease);
  }

  int ordinal() const override { return device_.ordinal(); }
  const DeviceRoutes& routes() const override { return routes_; }
  void collect_failure() override { watcher_->collect_failure(); }

  void set_limits(const plan::GpuLimits& limits) override { rules_.limits = limits; }

  Status enqueue(std::span<gpu::kernels::DeviceCall> calls, void* handle) override {
    auto* const stream = static_cast<CUstream>(handle);
    gpu::p2p::StreamOrder& order = resources_->order;
    find_lines(calls);
    RW_TRY(fatal(order.enter(stream, lines_)));
    RW_TRY(check_group(calls));
    // In a graph, memory may not exist until the graph runs.
    for (const gpu::kernels::DeviceCall& call : calls) RW_TRY(order.is_capturing() ? Status() : check_buffers(call));

    monitor::Monitor& monitor = communicator_.monitor();
    monitor.activity().note_caller();
    for (gpu::kernels::DeviceCall& call : calls) {
      call.number = ++count_of(call);
      call.is_captured = order.is_capturing();
      if (call.is_captured) monitor.activity().note_graph();
      if (call.is_point_to_point()) {
        monitor.activity().note_transfer({call.number, call.peer, call.is_send()}, monitor.log().count());
        continue;
      }
      monitor.log().record(call.signature);
      RW_TRY(fatal(run(call, stream)));
    }
    RW_TRY(fatal(transfer(calls, stream)));
    RW_TRY(fatal(order.leave(stream, lines_)));
    watcher_->note_work();
    if (proxy_) proxy_->wake();
    return {};
  }

  void count_passed_on() override { ++counts_[algorithms::kCollectivesLine]; }

  Status join(void* stream) override {
    RW_TRY(fatal(resources_->order.enter(static_cast<CUstream>(stream))));
    return fatal(resources_->order.leave(static_cast<CUstream>(stream)));
  }

  Status record(void* event, void* stream) override {
    return RW_CUDA(device_, cuEventRecord, static_cast<CUevent>(event), static_cast<CUstream>(stream));
  }

  bool becomes_idle(Duration patience) override {
    const auto wait = [resources = resources_, patience](auto&) {
      return resources->order.wait(Deadline::after(patience));
    };
    return vendor::cuda::call_driver(patience + kMaxWaitForPeers, "waiting", wait).ok() &&
           !communicator_.monitor().activity().is_waiting(RunClock::now());
  }

  Result<void*> allocate(std::size_t bytes) override {
    if (bytes > PTRDIFF_MAX / 2) return invalid_argument("bytes is {}, which is more than memory can hold", bytes);
    const auto clear = [context = resources_->context,
                        size = round_up(std::max<std::size_t>(bytes, 1), vendor::cuda::kExportBytes),
                        deadline = Deadline::after(timeout_)](auto&) -> Result<vendor::cuda::DeviceMemory> {
      RW_ASSIGN(vendor::cuda::DeviceMemory memory, context->device->allocate(size));
      RW_TRY(RW_CUDA(*context->device, cuMemsetD8Async, memory.get(), 0, size, context->stream.get()));
      RW_TRY(context->device->wait(context->stream.get(), deadline));
      return memory;
    };
    RW_ASSIGN(vendor::cuda::DeviceMemory memory,
              vendor::cuda::query_driver<vendor::cuda::DeviceMemory>(timeout_, "allocating", clear));
    void* const buffer = vendor::cuda::pointer_to(memory);
    buffers_[buffer] = std::move(memory);
    return buffer;
  }

  bool free(void* buffer) override {
    auto node = buffers_.extract(buffer);
    if (node.empty()) return false;
    using Owned = std::pair<std::shared_ptr<const gpu::backends::Context>, vendor::cuda::DeviceMemory>;
    vendor::cuda::discard(std::make_shared<Owned>(resources_->context, std::move(node.mapped())), timeout_);
    return true;
  }

 private:
  /// A call that may have been enqueued in part leaves this rank out of step.
  Status fatal(const Status& status) {
    if (status.ok()) return {};
    const int rank = communicator_.rank();
    monitor::Monitor& monitor = communicator_.monitor();
    collect_failure();
    monitor.fail(
        {status.code(),
         fmt::format("rank {} cannot use GPU {}: {}", communicator_.numbers()(rank), ordinal(), status.message()),
         {rank}});
    return monitor.failure();
  }

  static int line_of(const gpu::kernels::DeviceCall& call) { return algorithms::line_of(call.kind(), call.peer); }
  std::uint64_t& count_of(const gpu::kernels::DeviceCall& call) { return counts_[line_of(call)]; }

  void find_lines(std::span<const gpu::kernels::DeviceCall> calls) {
    lines_.clear();
    for (const gpu::kernels::DeviceCall& call : calls) {
      const int line = has_lines_ ? line_of(call) : has_line_for_sends_ && call.is_point_to_point() ? 1 : 0;
      if (std::ranges::find(lines_, line) == lines_.end()) lines_.push_back(line);
    }
  }

  Status check_buffers(const gpu::kernels::DeviceCall& call) const {
    const auto check = [&](const char* name, const std::byte* buffer, const calls::Blocks& blocks) {
      const std::byte* used = nullptr;
      blocks.for_each_range(buffer, communicator_.size(),
                            [&](std::span<const std::byte> range) { used = range.data(); });
      return used == nullptr ? Status() : device_.check_reachable(name, used);
    };
    if (call.factor != nullptr && call.factor->address != nullptr)
      RW_TRY(device_.check_reachable("factor", call.factor->address));
    RW_TRY(check("in", call.in, call.in_blocks));
    return call.out == call.in && call.in_blocks.total != 0 ? Status() : check("out", call.out, call.out_blocks);
  }

  /// Sorts the sends and receives into the three lists.
  Status check_group(std::span<gpu::kernels::DeviceCall> calls) {
    for (auto* list : {&to_self_, &from_self_, &with_peers_}) list->clear();
    for (const gpu::kernels::DeviceCall& call : calls) {
      if (call.factor != nullptr && !routes_.why_no_kernels.empty())
        return invalid_argument("RW_PREMUL_SUM needs our kernels, and {}", routes_.why_no_kernels);
      if (!call.is_point_to_point()) continue;
      (call.peer != communicator_.rank() ? with_peers_ : call.is_send() ? to_self_ : from_self_).push_back(&call);
    }
    if (with_peers_.size() > gpu::kernels::kMaxTransfers) {
      return invalid_argument("a group holds {} sends and receives on device memory; the most is {}",
                              with_peers_.size(), gpu::kernels::kMaxTransfers);
    }
    const auto match = [](const gpu::kernels::DeviceCall* send, const gpu::kernels::DeviceCall* receive) {
      return send->signature.as(algorithms::Collective::kRecv) == receive->signature;
    };
    if (!std::equal(to_self_.begin(), to_self_.end(), from_self_.begin(), from_self_.end(), match)) {
      return invalid_argument("a send to oneself needs its receive, of the same count and type, in the same group");
    }
    return check_shared_buffers(calls, communicator_.size());
  }

  Status run(gpu::kernels::DeviceCall& collective, CUstream stream) {
    gpu::backends::StreamCopy products(device_, stream);
    if (collective.factor != nullptr)
      RW_TRY(gpu::backends::premultiply(*resources_->context->kernels, collective, products, stream));
    const auto [algorithm, by_nccl] = dispatch(collective, rules_);
    collective.algorithm = algorithm;
    return by_nccl ? resources_->nccl->run(collective, stream) : resources_->kernels->run(collective, stream);
  }

  Status transfer(std::span<gpu::kernels::DeviceCall> calls, CUstream stream) {
    // In an exchange in place, bytes may arrive before those that they replace have left.
    std::list<gpu::backends::StreamCopy> copies;
    for (gpu::kernels::DeviceCall& send : calls) {
      if (send.is_send() && is_overwritten(send, calls)) {
        RW_ASSIGN(send.in, copies.emplace_back(device_, stream).of(send.in, send.longest_block));
      }
    }
    for (std::size_t i = 0; i < to_self_.size(); ++i) {
      RW_TRY(device_.copy(from_self_[i]->out, to_self_[i]->in, to_self_[i]->longest_block, stream));
    }
    if (with_peers_.empty()) return {};
    if (!dispatch(*with_peers_.front(), rules_).by_nccl) return resources_->kernels->transfer(with_peers_, stream);
    return (resources_->nccl_for_sends ? resources_->nccl_for_sends : resources_->nccl)->transfer(with_peers_, stream);
  }

  /// Our work has ended, but what it sent last may still be with the proxy, or with NCCL's.
  void deliver_last_bytes() {
    const monitor::Monitor& monitor = communicator_.monitor();
    const Deadline deadline = Deadline::after(timeout_);
    if (proxy_) proxy_->flush([&] { return !monitor.has_failed() && !deadline.passed(); });
    proxy_.reset();
    if (!resources_->nccl || monitor.has_failed()) return;
    static_cast<void>(vendor::cuda::call_driver(
        kMaxRelease, "NCCL ended", [all = std::array{resources_->nccl, resources_->nccl_for_sends}](auto&) {
          for (const auto& nccl : all) {
            if (nccl) nccl->finish();
          }
          return Status();
        }));
  }

  /// Memory that a peer has mapped must not be freed. If the peers are not leaving too, the mailboxes stay until the
  /// process ends.
  void part_from_peers() {
    const std::shared_ptr<gpu::backends::KernelBackend> kernels = resources_->kernels;
    if (!kernels || !kernels->shares_memory()) return;
    const Status unmapped = vendor::cuda::call_driver(kMaxRelease, "unmapping", [kernels](auto&) {
      kernels->unmap_peers();
      return Status();
    });
    if (!unmapped.ok()) return vendor::cuda::abandon(resources_);
    monitor::Monitor& monitor = communicator_.monitor();
    monitor.announce_unmapped();
    const rw_status failure = monitor.has_failed() ? monitor.failure().code : RW_OK;
    const bool all_can_come = failure != RW_ERROR_TIMEOUT && failure != RW_ERROR_PEER_FAILED;
    const Deadline deadline = Deadline::after(all_can_come ? kMaxWaitForPeers : Duration::zero());
    for (int peer = 0; peer < communicator_.size(); ++peer) {
      while (kernels->shares_memory_with(peer) && !monitor.has_unmapped(peer)) {
        if (deadline.passed()) return kernels->abandon_arena();
        std::this_thread::sleep_for(200us);
      }
    }
  }

  Communicator& communicator_;
  const Duration timeout_;
  const bool holds_streams_;
  const DeviceRoutes routes_;
  AlgorithmRules rules_;
  std::shared_ptr<GpuResources> resources_;
  std::unique_ptr<Proxy> proxy_;
  const vendor::cuda::CudaDevice& device_;
  std::map<void*, vendor::cuda::DeviceMemory> buffers_;
  std::vector<const gpu::kernels::DeviceCall*> to_self_;
  std::vector<const gpu::kernels::DeviceCall*> from_self_;
  std::vector<const gpu::kernels::DeviceCall*> with_peers_;
  const bool has_lines_;
  const bool has_line_for_sends_;      ///< One for them all. With neither, all calls keep one order.
  std::vector<int> lines_;             ///< Of the calls that are being enqueued.
  std::vector<std::uint64_t> counts_;  ///< Of calls, by line.
  std::optional<Watcher> watcher_;
};

}  // namespace

Result<std::unique_ptr<DeviceRank>> start_device_rank(Communicator& communicator, const Settings& settings,
                                                      std::optional<int> ordinal) {
  RW_ASSIGN(Setup setup, set_up(communicator, settings, ordinal));
  return {std::make_unique<CudaRank>(communicator, settings, std::move(setup))};
}

}  // namespace rw::comm::device
