#include "comm/gpu/startup.hpp"

#include <fmt/ranges.h>

#include "comm/gpu/pair_survey.hpp"
#include "control/launcher.hpp"
#include "execute/gpu/nccl_path.hpp"
#include "plan/peer_rule.hpp"
#include "transport/gpu/nvlink.hpp"
#include "transport/gpu/pair_probe.hpp"
#include "vendor/nvidia/errand.hpp"

namespace rw::gpu {
namespace {

using namespace std::chrono_literals;

/// Nothing, if the path passed.
using Verdict = Result<std::optional<Objection>>;

/// NCCL connects during its probe, which takes seconds on a large job.
constexpr Duration kLongestProbe = 30s;

/// For letting go of a path that failed, whose work may never end.
constexpr Duration kLongestDiscard = 1s;

constexpr const char* kStaging = "staging through pinned host memory";

class Startup {
 public:
  Startup(const Council& council, const Settings& settings)
      : council_(council), settings_(settings), rank_(council.rank()), patience_(settings.timeout / 2) {}

  ~Startup() { discard(std::move(equipment_), kLongestDiscard); }

  Result<Setup> run(std::optional<int> ordinal) {
    RW_TRY(open_gpus(ordinal));
    RW_TRY(choose());
    Setup setup{nullptr, {{}, fmt::format("{}", fmt::join(reasons_, "; ")), std::move(findings_)}, {}};
    const KernelPath* kernels = equipment_->kernels.get();
    setup.rules = {council_.size(), settings_.schedule, is_staged_,
                   equipment_->nccl && settings_.reduction == Reduction::kFastest, kernels == nullptr};
    for (int peer = 0; peer < council_.size(); ++peer) {
      const bool is_far = gpus_[peer].host != gpus_[rank_].host;
      setup.rules.crosses_hosts = setup.rules.crosses_hosts || is_far;
      setup.needs_farewell = setup.needs_farewell || equipment_->nccl || (!is_staged_ && gpus_[peer].host != peer);
      setup.routes.transports.push_back(peer == rank_        ? "self"
                                        : kernels == nullptr ? "nccl"
                                        : is_far             ? "proxy"
                                        : is_staged_         ? "staged"
                                                             : "peer");
    }
    setup.equipment = std::move(equipment_);
    return setup;
  }

 private:
  std::vector<int> lower_ranks_on_this_host() const {
    std::vector<int> ranks;
    for (int peer = 0; peer < rank_; ++peer) {
      if (council_.communicator().route(peer).transport == Transport::kShm) ranks.push_back(peer);
    }
    return ranks;
  }

  Result<int> find_ordinal() const {
    RW_ASSIGN(const int count,
              fetch<int>(patience_ / 2, "starting", [](auto& driver) { return driver.device_count(); }));
    RW_ASSIGN(const CudaDriver* driver, CudaDriver::shared());
    if (const std::optional<int> current = driver->current_ordinal()) return *current;
    const Result<std::optional<Launch>> launch = detect_launch(process_environment);
    int local_rank = static_cast<int>(lower_ranks_on_this_host().size());
    if (launch.ok() && *launch) local_rank = (*launch)->local_rank.value_or(local_rank);
    return local_rank % std::max(count, 1);
  }

  Result<RankGpu> open_own_gpu(std::optional<int> given) {
    RW_ASSIGN(const int ordinal, given ? *given : find_ordinal());
    const auto open = [equipment = equipment_, ordinal](const CudaDriver& driver) -> Result<int> {
      RW_ASSIGN(equipment->context, Context::open(driver, ordinal));
      RW_ASSIGN(equipment->order, StreamOrder::create(*equipment->context->device));
      return equipment->context->device->attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    };
    RW_ASSIGN(const int multiprocessors, fetch<int>(patience_, fmt::format("opening GPU {}", ordinal), open));
    const std::vector<int> lower = lower_ranks_on_this_host();
    return RankGpu{lower.empty() ? rank_ : lower[0], equipment_->context->device->uuid(), multiprocessors};
  }

  Status open_gpus(std::optional<int> ordinal) {
    const Result<RankGpu> own = open_own_gpu(ordinal);
    RW_ASSIGN(const std::optional<Error> failure, council_.vote(own.status()));
    if (failure) return Error{failure->code, "cannot use device memory: " + failure->message, failure->ranks};
    RW_ASSIGN(gpus_, council_.share(*own));
    return {};
  }

  Status choose() {
    const std::string named = fmt::format(", because RANKWIRE_TRANSPORT is {}", name_of(settings_.transport));
    if (settings_.transport == Transport::kNccl) return insist(try_nccl(), "NCCL", named);
    if (settings_.transport != Transport::kAuto) {
      return insist(try_kernels(true), kStaging, named);
    }

    RW_ASSIGN(bool is_taken, consider("our kernels", try_proven_links()));
    if (is_taken) reasons_.insert(reasons_.begin(), describe_links(gpus_));
    if (is_taken && (settings_.reduction == Reduction::kExact || council_.size() == 1)) return {};

    RW_ASSIGN(const bool has_nccl, consider("NCCL", try_nccl()));
    if (is_taken && has_nccl) reasons_.emplace_back("NCCL takes large messages, because RANKWIRE_REDUCTION is fastest");
    if (!is_taken && has_nccl) reasons_.insert(reasons_.begin(), "NCCL, which passed its probe");
    return is_taken || has_nccl ? Status() : insist(try_kernels(true), kStaging, "");
  }

  /// Whether the path passed. If not, notes why, unless falling back is forbidden.
  Result<bool> consider(const char* path, const Verdict& verdict) {
    RW_ASSIGN(const std::optional<Objection> objection, verdict);
    if (!objection) return true;
    if (objection->is_fault && settings_.fallback == Fallback::kError) {
      return Error{RW_ERROR_LINK, objection->reason + "; RANKWIRE_FALLBACK is error, so no other path was tried",
                   objection->ranks};
    }
    reasons_.push_back(fmt::format("not {}, because {}", path, objection->reason));
    return false;
  }

  Status insist(const Verdict& verdict, const char* path, const std::string& why) {
    RW_ASSIGN(const std::optional<Objection> objection, verdict);
    if (!objection) {
      reasons_.insert(reasons_.begin(), path + why);
      return {};
    }
    reasons_.push_back(fmt::format("not {}, because {}", path, objection->reason));
    return Error{objection->is_fault ? RW_ERROR_LINK : RW_ERROR_UNAVAILABLE,
                 fmt::format("device memory has no path{}: {}", why, fmt::join(reasons_, "; ")), objection->ranks};
  }

  /// Turns the failure of any rank into an objection.
  Verdict vote(const char* subject, const Status& own) {
    RW_ASSIGN(const std::optional<Error> failure, council_.vote(own));
    if (!failure) return std::optional<Objection>();
    const Objection objection{fmt::format("{}: {}", subject, failure->message), failure->code != RW_ERROR_UNAVAILABLE,
                              failure->ranks};
    if (objection.is_fault) findings_.push_back(objection.reason);
    return std::optional(objection);
  }

  Verdict object_to_links() {
    RW_ASSIGN(const auto troubles, survey_pairs(council_, equipment_->context, gpus_, patience_));
    std::optional<Objection> worst;
    for (const PairTrouble& trouble : troubles) {
      const Objection objection = object_to(trouble, gpus_);
      if (objection.is_fault) findings_.push_back(objection.reason);
      if (!worst || objection.is_fault > worst->is_fault) worst = objection;
    }
    if (worst && worst->is_fault) return worst;

    std::optional<Objection> own;
    if (const auto uuids = gpus_on(rank_, gpus_);
        needs_full_nvlink(uuids.size())) {  // Only a host's first rank has any.
      const auto ask = [uuids](auto&) { return are_fully_nvlinked(uuids); };
      own = object_to_nvlink(uuids.size(), fetch<bool>(patience_, "NVML was asked about NVLink", ask));
    }
    RW_ASSIGN(const auto objections, council_.share(own));
    const auto found = std::find_if(objections.begin(), objections.end(), [](auto& each) { return each.has_value(); });
    return found != objections.end() ? *found : worst;
  }

  Verdict object_to_size() const {
    if (council_.size() <= kMaxRanks) return std::optional<Objection>();
    return std::optional(Objection{fmt::format("the kernels take up to {} ranks", kMaxRanks)});
  }

  Verdict try_proven_links() {
    if (Verdict size = object_to_size(); *size) return size;
    Verdict links = object_to_links();
    return !links.ok() || *links ? links : try_kernels(false);
  }

  Verdict try_kernels(bool stages_all) {
    if (Verdict size = object_to_size(); *size) return size;
    is_staged_ = stages_all;
    std::shared_ptr<KernelPath> path;
    Verdict verdict = connect_kernels(options_for(rank_, gpus_, stages_all, settings_.timeout), path);
    if (verdict.ok() && !*verdict) verdict = probe(stages_all ? "staging failed" : "the kernels failed", path, false);
    if (verdict.ok() && !*verdict) {
      equipment_->kernels = std::move(path);
    } else if (path) {
      path->abort();
      path->abandon_arena();
      discard(std::move(path), kLongestDiscard);
    }
    return verdict;
  }

  Verdict connect_kernels(const RankOptions& options, std::shared_ptr<KernelPath>& path) {
    constexpr const char* kSubject = "the kernels' mailboxes could not be set up";
    using Made = std::pair<std::shared_ptr<KernelPath>, std::string>;
    auto made = fetch<Made>(patience_, "allocating", [options, context = equipment_->context](auto&) -> Result<Made> {
      RW_ASSIGN(auto created, KernelPath::create(context, options));
      RW_ASSIGN(std::string ticket, created->ticket());
      return Made{std::move(created), std::move(ticket)};
    });
    if (made.ok()) path = std::move(made->first);
    if (Verdict verdict = vote(kSubject, made.status()); !verdict.ok() || *verdict) return verdict;

    RW_ASSIGN(const std::vector<std::string> tickets, council_.share(made->second));
    const Status connected =
        run_errand(patience_, "mapping", [path, tickets](auto&) { return path->connect(tickets); });
    Verdict verdict = vote(kSubject, connected);
    // If one rank has a proxied peer, then all have.
    if (!verdict.ok() || *verdict || options.proxied == 0) return verdict;
    RW_ASSIGN(auto carrier, council_.communicator().split(0, 0));
    path->start_proxy(std::move(carrier));
    return verdict;
  }

  Verdict try_nccl() {
    const auto context = equipment_->context;
    const auto invitation = fetch<NcclInvitation>(
        patience_, "loading NCCL", [context, rank = rank_](auto&) { return invite_to_nccl(*context, rank); });
    if (Verdict verdict = vote("NCCL could not be loaded", invitation.status()); !verdict.ok() || *verdict)
      return verdict;
    RW_ASSIGN(const std::vector<NcclInvitation> all, council_.share(*invitation));
    for (int rank = 1; rank < council_.size(); ++rank) {
      if (all[rank].version == all[0].version) continue;
      findings_.push_back(
          fmt::format("rank {} has NCCL {}, and rank 0 has {}", rank, all[rank].version, all[0].version));
      return std::optional(Objection{findings_.back(), true, {0, rank}});
    }

    const NcclSeat seat{rank_, council_.size(), settings_.timeout, all[0].id};
    auto path = fetch<std::shared_ptr<Path>>(patience_ + grace(), "NCCL connected", [=, limit = patience_](auto&) {
      return join_nccl(context, seat, Deadline::after(limit));
    });
    Verdict verdict = vote("NCCL could not connect", path.status());
    if (verdict.ok() && !*verdict) verdict = probe("NCCL failed", *path, settings_.reduction == Reduction::kFastest);
    if (verdict.ok() && !*verdict) {
      equipment_->nccl = std::move(*path);
    } else if (path.ok()) {
      (*path)->abort();
      discard(std::move(*path), kLongestDiscard);
    }
    return verdict;
  }

  Verdict probe(const std::string& failed, const std::shared_ptr<Path>& path, bool any_order) {
    const std::string subject = failed + " a probe";
    auto made = fetch<std::shared_ptr<PathProbe>>(
        patience_, "allocating", [context = equipment_->context, rank = rank_, ranks = council_.size()](auto&) {
          return PathProbe::create(context, rank, ranks);
        });
    Verdict verdict = vote(subject.c_str(), made.status());
    if (verdict.ok() && !*verdict) {
      RW_ASSIGN(const std::vector<std::uint64_t> seeds, council_.share(fresh_seed()));
      const Duration limit = std::min(patience_, kLongestProbe);
      const Status outcome = run_errand(limit + grace(), "the probe ran", [=, probe = *made](auto&) {
        return probe->run(*path, seeds[0], any_order, Deadline::after(limit));
      });
      verdict = vote(subject.c_str(), outcome);
    }
    if (made.ok()) equipment_->probes.push_back(std::move(*made));
    return verdict;
  }

  /// For an errand whose work has a deadline of its own, so that the work gets to say what was late.
  Duration grace() const { return patience_ / 4; }

  const Council& council_;
  const Settings& settings_;
  const int rank_;
  const Duration patience_;  ///< For one stage: short enough that the other ranks still wait for the vote.
  std::shared_ptr<Equipment> equipment_ = std::make_shared<Equipment>();
  std::vector<RankGpu> gpus_;
  bool is_staged_ = false;
  std::vector<std::string> reasons_;
  std::vector<std::string> findings_;
};

}  // namespace

Result<Setup> set_up(const Council& council, const Settings& settings, std::optional<int> ordinal) {
  return Startup(council, settings).run(ordinal);
}

}  // namespace rw::gpu
