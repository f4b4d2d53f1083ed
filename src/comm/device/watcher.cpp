#include "comm/device/watcher.hpp"

#include "util/thread.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {
namespace {

constexpr Duration kLookInterval = std::chrono::milliseconds(10);

/// Asking the driver takes a timed call, and the driver's lock, which the application's launches also need.
constexpr int kLooksPerGpuCheck = 25;

/// Adds `wait` to those of a rank, of which its channels may show one several times. Gives its place.
std::size_t merge(std::vector<monitor::GpuWait>& waits, const monitor::GpuWait& wait) {
  const bool is_transfer = algorithms::is_point_to_point(wait.call.signature.collective());
  const auto same = std::ranges::find_if(waits, [&](const monitor::GpuWait& known) {
    return known.call == wait.call && known.is_in_nccl == wait.is_in_nccl &&
           (!is_transfer || known.peers == wait.peers);
  });
  if (same == waits.end()) {
    waits.push_back(wait);
    return waits.size() - 1;
  }
  std::vector<int> peers;
  std::ranges::set_union(same->peers, wait.peers, std::back_inserter(peers));
  same->peers = std::move(peers);
  return same - waits.begin();
}

}  // namespace

Poller& Watcher::poller() {
  return Poller::named("rw-gpu-watcher", [](Duration) { return kLookInterval; });
}

Watcher::Watcher(const Communicator& communicator, std::shared_ptr<GpuResources> resources, const Proxy* proxy,
                 const Settings& settings, bool has_lines)
    : communicator_(communicator),
      monitor_(communicator.monitor()),
      resources_(std::move(resources)),
      proxy_(proxy),
      timeout_(settings.timeout),
      hold_(settings.stream_hold),
      has_lines_(has_lines),
      backends_{resources_->kernels.get(), resources_->nccl.get(), resources_->nccl_for_sends.get()} {
  std::erase(backends_, nullptr);
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(hold_.handler != nullptr);
  seat_.emplace(poller(), [this] { return look(); });
  if (resources_->kernels) resources_->kernels->lift_deadline();
}

Watcher::~Watcher() {
  seat_.reset();
  closing_.set_value();
  collect_failure();
  if (ending_.joinable()) {
    ending_.join();
  } else if (monitor_.has_failed()) {
    end_work(false);
  }
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(false);  // Nobody is left to end a hold.
}

void Watcher::collect_failure() const {
  for (gpu::backends::Backend* backend : backends_) {
    if (monitor_.has_failed()) return;
    if (const Status status = backend->check(); !status.ok()) monitor_.fail(status.error());
  }
}

bool Watcher::look() try {
  collect_failure();
  if (!monitor_.has_failed()) keep_deadlines();
  if (monitor_.has_failed()) {
    if (!ending_.joinable()) begin_to_end_work();
    return false;
  }
  // The driver may not answer while a stuck kernel runs, and only the watcher can stop that kernel.
  const bool is_checking = gpu_check_.valid() && gpu_check_.wait_for(Duration::zero()) == std::future_status::timeout;
  if (++looks_ % kLooksPerGpuCheck == 0 && !is_checking && has_work_.exchange(false, std::memory_order_relaxed))
    gpu_check_ = std::async(std::launch::async, [this] { check_gpu(); });
  return false;
} catch (const std::system_error&) {
  return false;  // No thread could be started. The next look tries again.
}

void Watcher::keep_deadlines() {
  gpu::backends::Progress seen;
  for (gpu::backends::Backend* backend : backends_) backend->read_progress(seen);
  const Clock::time_point now = RunClock::now();
  std::map<std::uint64_t, monitor::Stall> stalls;
  monitor::GpuProgress progress{.reached = seen.reached, .begun = std::move(seen.begun)};
  std::vector<std::pair<monitor::Stall*, std::size_t>> notable;
  for (auto& [wait, moment] : seen.waits) {
    stalls.insert(stalls_.extract(moment));
    if (!stalls.contains(moment)) monitor_.activity().note_new_wait_on_gpu();
    monitor::Stall& stall = stalls.try_emplace(moment, now).first->second;
    wait.is_independent = has_lines_ && algorithms::is_point_to_point(wait.call.signature.collective());
    if (stall.length(now) >= monitor::Stall::kNotable) notable.emplace_back(&stall, merge(progress.waits, wait));
  }
  stalls_.swap(stalls);
  // A receive that has a line of its own may have been posted early, and holds nothing up.
  monitor_.activity().set_waiting_on_gpu(
      std::ranges::any_of(seen.waits, [](const auto& seen_wait) { return !seen_wait.wait.is_independent; }));
  if (progress != published_) monitor_.set_gpu_progress(published_ = progress);

  for (const auto& [stall, place] : notable) {
    const monitor::GpuWait& wait = progress.waits[place];
    for (const int peer : wait.peers) {
      const std::string cause = proxy_ != nullptr && !wait.is_in_nccl ? proxy_->why_closed(peer) : "";
      if (!cause.empty()) stall->note_closed_link(monitor_, communicator_.rank(), peer, wait.call, cause);
    }
    if (stall->is_overdue(monitor_, now, timeout_, &wait)) return monitor_.time_out(wait, timeout_);
  }
}

void Watcher::check_gpu() {
  const auto ask = [resources = resources_](auto&) { return resources->order.is_idle(); };
  const Result<bool> is_idle = vendor::cuda::query_driver<bool>(timeout_, "it was asked about enqueued work", ask);
  if (is_idle.ok() && !*is_idle) note_work();
  if (is_idle.ok()) return;
  const int rank = communicator_.rank();
  const int ordinal = resources_->context->device->ordinal();
  monitor_.fail(
      {is_idle.status().code(),
       fmt::format("rank {} cannot use GPU {}: {}", communicator_.numbers()(rank), ordinal, is_idle.status().message()),
       {rank}});
}

void Watcher::begin_to_end_work() try {
  ending_ = start_thread("rw-gpu-failure", [this] { end_work(true); });
} catch (const NoThread&) {
  stop_work();  // The aborts need threads too, so the next look tries again.
}

bool Watcher::stop_work() {
  monitor_.clear_gpu_waits();  // Other communicators must not take it for blocked.
  monitor_.activity().set_waiting_on_gpu(false);
  const bool holds_a_stream = std::ranges::count_if(backends_, &gpu::backends::Backend::stop) != 0;
  if (hold_.handler == nullptr) return true;
  if (!holds_a_stream) return false;
  std::exchange(hold_.handler, nullptr)(hold_.context, monitor_.failure().message.c_str());
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(false);
  return true;
}

void Watcher::end_work(bool awaits_graphs) {
  // A failure that leaves no work unfinished is an error like any other, but a graph may yet be launched.
  for (bool is_last = !awaits_graphs; !stop_work() && !is_last;)
    is_last = is_closing_.wait_for(kLookInterval) == std::future_status::ready;
  for (gpu::backends::Backend* backend : backends_) backend->set_hold(false);
  // Together, since one that frees its memory waits for the kernels of the others.
  std::vector<std::future<void>> aborts;
  aborts.reserve(backends_.size());
  for (gpu::backends::Backend* backend : backends_)
    aborts.push_back(std::async(&gpu::backends::Backend::abort, backend));
  for (const std::future<void>& abort : aborts) abort.wait();
}

}  // namespace rw::comm::device
