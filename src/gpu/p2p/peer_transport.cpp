#include "gpu/p2p/peer_transport.hpp"

#include <cstring>
#include <list>

#include "gpu/p2p/pair_probe.hpp"
#include "gpu/p2p/peer_memory.hpp"
#include "gpu/p2p/stream_order.hpp"
#include "topology/visible_gpus.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::gpu::p2p {
namespace {

using namespace std::chrono_literals;

/// Large enough that starting a copy is a small part of its time on NVLink.
constexpr std::size_t kTimedBytes = std::size_t{32} << 20;

/// A healthy pair needs milliseconds.
constexpr Duration kMaxProof = 10s;
constexpr Duration kMaxRelease = 1s;

static_assert(sizeof(MemoryTicket) <= sizeof(rw_peer_ticket));

/// All that the driver holds for a pair. Calls that may outlast their timeout share it.
struct Pair {
  Status connect(const vendor::cuda::CudaDriver& driver, int from, int to) {
    RW_ASSIGN(source, vendor::cuda::CudaDevice::open(driver, from));
    RW_ASSIGN(target, vendor::cuda::CudaDevice::open(driver, to));
    RW_ASSIGN(access, PeerAccess::enable(*source, to));
    RW_ASSIGN(order, StreamOrder::create(*source));
    RW_ASSIGN(writer, PairProbe::create(*source));
    RW_ASSIGN(reader, PairProbe::create(*target));
    RW_ASSIGN(landing, target->allocate(kTimedBytes));
    return {};
  }

  Status prove(Deadline deadline) {
    const std::uint64_t seed = fresh_seed();
    RW_TRY(writer->write(vendor::cuda::pointer_to(landing), seed, deadline));
    RW_TRY(reader->verify(vendor::cuda::pointer_to(landing), seed, deadline));
    if (const Status read = writer->verify(vendor::cuda::pointer_to(landing), seed, deadline); !read.ok()) {
      return make_error(read.code(), "writes arrive, but reading them back fails: {}", read.message());
    }
    RW_ASSIGN(speed, writer->measure(vendor::cuda::pointer_to(landing), kTimedBytes, deadline));
    writer.reset();
    reader.reset();
    landing = {};
    return {};
  }

  rw_link_kind find_kind() const {
    if (source->ordinal() == target->ordinal()) return RW_LINK_SAME_GPU;
    const Result<topology::Machine> machine = read_gpu_wiring();
    const std::optional<bool> nvlinked =
        machine.ok() ? topology::full_nvlink(*machine, std::array{source->uuid(), target->uuid()}) : std::nullopt;
    return !nvlinked ? RW_LINK_UNKNOWN : *nvlinked ? RW_LINK_NVLINK : RW_LINK_PCIE;
  }

  std::unique_ptr<vendor::cuda::CudaDevice> source;
  std::unique_ptr<vendor::cuda::CudaDevice> target;
  PeerAccess access;
  StreamOrder order;
  std::optional<PairProbe> writer;
  std::optional<PairProbe> reader;
  vendor::cuda::DeviceMemory landing;
  std::list<PeerMemory> mapped;
  LinkSpeed speed;
  rw_link_kind kind = RW_LINK_UNKNOWN;
};

class CudaPeerTransport final : public PeerTransport {
 public:
  CudaPeerTransport(std::shared_ptr<Pair> pair, Duration timeout) : pair_(std::move(pair)), timeout_(timeout) {}

  ~CudaPeerTransport() override {
    static_cast<void>(pair_->order.wait(Deadline::after(timeout_)));
    vendor::cuda::discard(std::move(pair_), kMaxRelease);
  }

  Status copy(void* to, const void* from, std::size_t bytes, void* stream) override {
    if (bytes == 0) return {};
    if (to == nullptr || from == nullptr) return invalid_argument("a buffer is NULL, but bytes is not zero");
    CUstream queue = stream != nullptr ? static_cast<CUstream>(stream) : CU_STREAM_LEGACY;
    RW_TRY(pair_->order.enter(queue));
    RW_TRY(pair_->source->copy(to, from, bytes, queue));
    RW_TRY(pair_->order.leave(queue));
    return stream != nullptr ? Status() : synchronize();
  }

  Result<bool> is_ready() const override { return pair_->order.is_idle(); }

  Status synchronize() const override {
    Status waited = pair_->order.wait(Deadline::after(timeout_));
    if (waited.code() != RW_ERROR_TIMEOUT) return waited;
    return make_error(RW_ERROR_TIMEOUT, "a copy between GPU {} and GPU {} did not finish in {:g} s",
                      pair_->source->ordinal(), pair_->target->ordinal(), to_seconds(timeout_));
  }

  rw_peer_link link() const override {
    return {sizeof(rw_peer_link), pair_->kind, pair_->speed.bandwidth_gbs, pair_->speed.latency_us};
  }

  Result<void*> map(const rw_peer_ticket& bytes) override {
    MemoryTicket ticket{};
    std::memcpy(&ticket, &bytes, sizeof ticket);
    ticket.gpu.back() = '\0';
    if (pair_->target->uuid() != ticket.gpu.data()) {
      return invalid_argument("ticket is not for memory on GPU {}, the far end of this pair", pair_->target->ordinal());
    }
    const auto import = [pair = pair_, ticket](auto&) { return PeerMemory::map(*pair->source, ticket); };
    RW_ASSIGN(PeerMemory memory, vendor::cuda::query_driver<PeerMemory>(timeout_, "mapping a peer's memory", import));
    return pair_->mapped.emplace_back(std::move(memory)).data();
  }

  Status unmap(void* buffer) override {
    auto& mapped = pair_->mapped;
    const auto found = std::find_if(mapped.begin(), mapped.end(), [&](auto& each) { return each.data() == buffer; });
    if (found == mapped.end()) return invalid_argument("buffer is not from this pair's rw_peer_map");
    RW_TRY(synchronize());
    using Mapped = std::pair<std::shared_ptr<Pair>, PeerMemory>;  // The memory goes first, then its device.
    vendor::cuda::discard(std::make_shared<Mapped>(pair_, std::move(*found)), timeout_);
    mapped.erase(found);
    return {};
  }

 private:
  std::shared_ptr<Pair> pair_;
  Duration timeout_;
};

Status set_up(const std::shared_ptr<Pair>& pair, int from, int to, Duration timeout) {
  RW_TRY(vendor::cuda::call_driver(timeout, "enabling peer access",
                                   [=](auto& driver) { return pair->connect(driver, from, to); }));
  const Duration limit = std::min(timeout, kMaxProof);
  const Status proof = vendor::cuda::call_driver(limit + kMaxRelease, "testing the pair",
                                                 [=](auto&) { return pair->prove(Deadline::after(limit)); });
  if (!proof.ok()) return in_context(fmt::format("from GPU {} to GPU {}, ", from, to), proof.error());
  RW_ASSIGN(pair->kind, vendor::cuda::query_driver<rw_link_kind>(timeout, "NVML was asked about the link",
                                                                 [=](auto&) { return Result(pair->find_kind()); }));
  return {};
}

}  // namespace

Result<int> count_devices(Duration timeout) {
  return vendor::cuda::query_driver<int>(timeout, "starting",
                                         [](const vendor::cuda::CudaDriver& driver) { return driver.device_count(); });
}

Result<std::string> device_uuid(int device, Duration timeout) {
  return vendor::cuda::query_driver<std::string>(
      timeout, "starting", [=](const vendor::cuda::CudaDriver& driver) { return driver.uuid_of(device); });
}

Result<bool> claims_peer_access(int from, int to, Duration timeout) {
  return vendor::cuda::query_driver<bool>(timeout, "starting",
                                          [=](auto& driver) { return driver.claims_peer_access(from, to); });
}

Result<rw_peer_ticket> make_ticket(const void* buffer, Duration timeout) {
  return vendor::cuda::query_driver<rw_peer_ticket>(
      timeout, "exporting memory", [=](const vendor::cuda::CudaDriver& driver) -> Result<rw_peer_ticket> {
        int ordinal = 0;
        if (driver.cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                         vendor::cuda::address_of(buffer)) != CUDA_SUCCESS) {
          return invalid_argument("buffer is not device memory");
        }
        RW_ASSIGN(const auto owner, vendor::cuda::CudaDevice::open(driver, ordinal));
        const Result<MemoryTicket> ticket = export_memory(*owner, buffer);
        if (!ticket.ok()) {
          return invalid_argument(
              "buffer must be from cudaMalloc or rw_alloc_device, and not from a pool or managed: {}",
              ticket.status().message());
        }
        rw_peer_ticket bytes{};
        std::memcpy(&bytes, &*ticket, sizeof *ticket);
        return bytes;
      });
}

Result<std::unique_ptr<PeerTransport>> open_peer_transport(int from, int to, Duration timeout) {
  auto pair = std::make_shared<Pair>();
  if (Status ready = set_up(pair, from, to, timeout); !ready.ok()) {
    vendor::cuda::discard(std::move(pair), kMaxRelease);
    return ready;
  }
  return {std::make_unique<CudaPeerTransport>(std::move(pair), timeout)};
}

}  // namespace rw::gpu::p2p
