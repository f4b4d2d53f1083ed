#include "comm/device/pair_survey.hpp"

#include "gpu/p2p/pair_probe.hpp"
#include "gpu/p2p/peer_memory.hpp"
#include "util/digest.hpp"
#include "util/memory.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {
namespace {

using Troubles = std::vector<PairTrouble>;

/// A healthy pair needs milliseconds.
constexpr Duration kMaxTest = std::chrono::seconds(10);

/// Where a rank's neighbours write, each in its own part.
struct Offer {
  std::string ticket;
  std::uint64_t seed = 0;

  void fields(auto& archive) { archive(ticket, seed); }
};

/// One rank's side. timed calls share it.
struct Survey {
  Result<Offer> prepare() {
    const vendor::cuda::CudaDevice& device = *context->device;
    // Apart, so that a write that hangs does not keep this rank from judging the others' writes.
    RW_ASSIGN(writer, gpu::p2p::PairProbe::create(device));
    RW_ASSIGN(reader, gpu::p2p::PairProbe::create(device));
    RW_ASSIGN(landing,
              device.allocate(round_up(ranks * gpu::p2p::PairProbe::kLandingBytes, vendor::cuda::kExportBytes)));
    RW_ASSIGN(const gpu::p2p::MemoryTicket ticket, gpu::p2p::export_memory(device, vendor::cuda::pointer_to(landing)));
    return Offer{gpu::p2p::pack(ticket), gpu::p2p::fresh_seed()};
  }

  Status write_to(const Offer& offer) {
    RW_ASSIGN(gpu::p2p::PeerMemory memory, gpu::p2p::PeerMemory::map(*context->device, gpu::p2p::unpack(offer.ticket)));
    memory.access().keep();
    std::byte* const part = mapped.emplace_back(std::move(memory)).data() + rank * gpu::p2p::PairProbe::kLandingBytes;
    return writer->write(part, mix(offer.seed, rank), Deadline::after(test_limit));
  }

  Troubles write_to_all(std::span<const Offer> offers) {
    Troubles troubles;
    bool is_stuck = false;
    for (const int peer : neighbours) {
      const Status status =
          is_stuck ? make_error(RW_ERROR_UNAVAILABLE, "an earlier test holds up the GPU") : write_to(offers[peer]);
      if (!status.ok()) troubles.push_back({rank, peer, status.error()});
      is_stuck = is_stuck || status.code() == RW_ERROR_TIMEOUT;
    }
    return troubles;
  }

  Troubles verify_all(std::uint64_t seed, const Troubles& known) const {
    Troubles troubles;
    const Deadline deadline = Deadline::after(test_limit);
    for (const int peer : neighbours) {
      if (std::any_of(known.begin(), known.end(), [&](auto& each) { return each.from == peer && each.to == rank; })) {
        continue;
      }
      const std::byte* part = vendor::cuda::pointer_to(landing) + peer * gpu::p2p::PairProbe::kLandingBytes;
      const Status status = reader->verify(part, mix(seed, peer), deadline);
      if (!status.ok()) troubles.push_back({peer, rank, status.error()});
    }
    return troubles;
  }

  std::shared_ptr<const gpu::backends::Context> context;
  int rank;
  int ranks;
  Duration test_limit;
  std::vector<int> neighbours = {};
  std::optional<gpu::p2p::PairProbe> writer = {};
  std::optional<gpu::p2p::PairProbe> reader = {};
  vendor::cuda::DeviceMemory landing = {};
  std::vector<gpu::p2p::PeerMemory> mapped = {};
};

/// Runs `step` on a timed call, and adds every rank's troubles to `all`. A timed call that is lost fails all of its
/// pairs.
Status pool(const GpuBootstrap& bootstrap, const Survey& survey, Duration driver_timeout, auto step, Troubles& all) {
  const Result<Troubles> own =
      vendor::cuda::query_driver<Troubles>(driver_timeout, "testing peer access", std::move(step));
  Troubles reported = own.ok() ? *own : Troubles();
  for (const int peer : survey.neighbours) {
    if (!own.ok()) reported.push_back({survey.rank, peer, own.status().error()});
  }
  RW_ASSIGN(const std::vector<Troubles> lists, bootstrap.share(reported));
  for (const Troubles& list : lists) all.insert(all.end(), list.begin(), list.end());
  return {};
}

Result<Troubles> run(const GpuBootstrap& bootstrap, const std::shared_ptr<Survey>& survey, Duration driver_timeout) {
  const Result<Offer> offer = vendor::cuda::query_driver<Offer>(
      driver_timeout, "preparing to test peer access",
      [=](auto&) { return survey->neighbours.empty() ? Offer() : survey->prepare(); });
  RW_ASSIGN(const std::optional<Error> unready, bootstrap.vote(offer.status()));
  if (unready) return Troubles{{unready->ranks[0], unready->ranks[0], *unready}};
  RW_ASSIGN(const std::vector<Offer> offers, bootstrap.share(*offer));

  Troubles all;
  RW_TRY(pool(
      bootstrap, *survey, driver_timeout, [=](auto&) { return Result(survey->write_to_all(offers)); }, all));
  const auto verify = [=, seed = offer->seed](auto&) { return Result(survey->verify_all(seed, all)); };
  RW_TRY(pool(bootstrap, *survey, driver_timeout, verify, all));
  return all;
}

}  // namespace

Result<std::vector<PairTrouble>> survey_pairs(const GpuBootstrap& bootstrap,
                                              const std::shared_ptr<const gpu::backends::Context>& context,
                                              std::vector<int> neighbours, Duration driver_timeout) {
  auto survey = std::make_shared<Survey>(Survey{context, bootstrap.rank(), bootstrap.size(),
                                                std::min(driver_timeout / 2, kMaxTest), std::move(neighbours)});
  Result<Troubles> troubles = run(bootstrap, survey, driver_timeout);

  // Memory may be freed only once every peer has unmapped it, and no hung copy is aimed at it.
  const auto hangs = [](const PairTrouble& trouble) { return trouble.error.code == RW_ERROR_TIMEOUT; };
  bool can_free = troubles.ok() && std::none_of(troubles->begin(), troubles->end(), hangs);
  if (can_free) {
    const auto unmapped =
        bootstrap.vote(vendor::cuda::call_driver(driver_timeout, "unmapping a peer's memory", [survey](auto&) {
          survey->mapped.clear();
          return Status();
        }));
    can_free = unmapped.ok() && !*unmapped;
  }
  can_free ? vendor::cuda::discard(std::move(survey), driver_timeout) : vendor::cuda::abandon(std::move(survey));
  return troubles;
}

}  // namespace rw::comm::device
