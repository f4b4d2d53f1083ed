#include "comm/device/startup.hpp"

#include <fmt/ranges.h>

#include "comm/device/gpu_facts.hpp"
#include "comm/device/mailboxes.hpp"
#include "comm/device/pair_survey.hpp"
#include "gpu/p2p/pair_probe.hpp"
#include "vendor/cuda/driver.hpp"

namespace rw::comm::device {
namespace {

using namespace std::chrono_literals;
using ProbeUse = gpu::backends::BackendProbe::Use;

/// Why a path cannot be taken.
struct Rejection {
  std::string reason;
  bool is_fault = false;  ///< Something that should have worked did not. Otherwise the path is just not there.
  std::vector<int> ranks = {};
  bool blames_hardware = false;  ///< No setting that is missing could explain it.
};

/// Nothing, if the path passed.
using Verdict = Result<std::optional<Rejection>>;

/// For a backend that the job can do without. NCCL connects during its probe, which takes seconds.
constexpr Duration kMaxOptionalProbe = 30s;

/// For letting go of a path that failed, whose work may never end.
constexpr Duration kMaxDiscard = 1s;

struct SharedLimits {
  plan::GpuLimits limits;
  std::string warning = {};

  void fields(auto& archive) { archive(limits, warning); }
};

class GpuStartup {
 public:
  GpuStartup(Communicator& communicator, const Settings& settings)
      : bootstrap_(communicator),
        settings_(settings),
        rank_(communicator.rank()),
        driver_timeout_(settings.timeout / 2) {}

  ~GpuStartup() { vendor::cuda::discard(std::move(resources_), kMaxDiscard); }

  Result<Setup> run(std::optional<int> ordinal) {
    RW_TRY(open_gpus(ordinal));
    RW_TRY(check_worth_starting());
    if (settings_.transport != Transport::kNccl) RW_TRY(start_kernels());
    RW_TRY(start_nccl());
    RW_TRY(choose_limits());
    RW_TRY(set_sends_apart());
    const bool has_kernels = resources_->kernels != nullptr;
    for (int peer = 0; peer < plan_.size(); ++peer)
      routes_.transports.push_back(peer == rank_ ? "self"
                                   : has_kernels ? name_of(plan_.transport(rank_, peer))
                                                 : "nccl");
    routes_.leaves_calls_to_caller = has_kernels ? is_beside_callers_nccl() : settings_.callers_nccl > 0;
    if (has_kernels && (resources_->nccl || is_beside_callers_nccl()))
      reasons_.push_back(plan::describe_limits(routes_.limits, plan_));
    if (!routes_.tuning_warning.empty()) reasons_.push_back("warning: " + routes_.tuning_warning);
    routes_.reason = fmt::format("{}", fmt::join(reasons_, "; "));
    routes_.has_independent_sends =
        settings_.independent_sends != IndependentSends::kNo && routes_.limits.keeps(algorithms::Collective::kSend, 0);
    routes_.has_nccl = resources_->nccl != nullptr;
    const auto lacking =
        std::ranges::find_if_not(plan_.inputs().ranks, &std::string::empty, &plan::GpuRank::why_no_kernels);
    if (lacking != plan_.inputs().ranks.end()) routes_.why_no_kernels = lacking->why_no_kernels;
    const int pairs = plan_.size() * (plan_.size() - 1) / 2;
    AlgorithmRules rules = {plan_.size(),       resources_->nccl ? routes_.limits : plan::GpuLimits(),
                            settings_.schedule, settings_.reduction == Reduction::kFastest,
                            has_kernels,        has_kernels && plan_.pairs_on(plan::GpuTransport::kPeer) != pairs};
    return Setup{std::move(resources_), std::move(proxy_), std::move(routes_), std::move(rules)};
  }

 private:
  const RankNumbers& numbers() const { return bootstrap_.communicator().numbers(); }

  Result<plan::GpuRank> open_own_gpu(std::optional<int> given) {
    RW_ASSIGN(const int ordinal, given ? *given : find_ordinal(bootstrap_.communicator(), driver_timeout_ / 2));
    const IndependentSends wish =
        bootstrap_.size() <= gpu::kernels::kMaxRanks ? settings_.independent_sends : IndependentSends::kNo;
    const bool has_lines = wish != IndependentSends::kNo;
    const auto open = [resources = resources_, ordinal, wish, has_lines, orders_graphs = settings_.orders_graphs,
                       ranks = bootstrap_.size()](const vendor::cuda::CudaDriver& driver) -> Result<plan::GpuRank> {
      RW_ASSIGN(resources->context, gpu::backends::Context::open(driver, ordinal));
      RW_ASSIGN(resources->order,
                gpu::p2p::StreamOrder::create(*resources->context->device,
                                              has_lines ? algorithms::line_count(ranks) : 1, orders_graphs));
      return describe_gpu(*resources->context, wish);
    };
    return vendor::cuda::query_driver<plan::GpuRank>(driver_timeout_, fmt::format("opening GPU {}", ordinal), open);
  }

  Status open_gpus(std::optional<int> ordinal) {
    const Result<plan::GpuRank> own = open_own_gpu(ordinal);
    RW_ASSIGN(const std::optional<Error> failure, bootstrap_.vote(own.status()));
    if (failure) return in_context("cannot use device memory: ", *failure);
    RW_ASSIGN(plan::GpuInputs inputs, gather_gpu_inputs(bootstrap_, *own, driver_timeout_));
    plan_ = plan::GpuPlan(std::move(inputs));
    return {};
  }

  // ---- Verdicts ----

  /// Records why `what` is not used, or fails if falling back is forbidden.
  Status pass_over(const char* what, const Rejection& rejection) {
    if (rejection.is_fault && settings_.fallback == Fallback::kError) {
      return Error{RW_ERROR_LINK, rejection.reason + "; RANKWIRE_FALLBACK is error, so no other path was tried",
                   rejection.ranks};
    }
    if (rejection.is_fault) routes_.findings.push_back(rejection.reason);
    reasons_.push_back(fmt::format("not {}, because {}", what, rejection.reason));
    if (rejection.is_fault && !first_fault_) first_fault_ = rejection;
    return {};
  }

  Error no_path(const char* what, const Rejection& last) {
    reasons_.push_back(fmt::format("not {}, because {}", what, last.reason));
    const Rejection& worst = last.is_fault ? last : first_fault_.value_or(last);
    const bool is_named = settings_.transport != Transport::kAuto;
    Error error{
        worst.is_fault ? RW_ERROR_LINK : RW_ERROR_UNAVAILABLE,
        fmt::format("device memory has no path{}: {}",
                    is_named ? fmt::format(", because RANKWIRE_TRANSPORT is {}", name_of(settings_.transport)) : "",
                    fmt::join(reasons_, "; ")),
        worst.ranks};
    const auto lacks_kernels = [](const plan::GpuRank& rank) { return !rank.why_no_kernels.empty(); };
    if (std::ranges::any_of(plan_.inputs().ranks, lacks_kernels)) error.cause = ErrorCause::kNoKernelsForGpu;
    return error;
  }

  static Rejection reject(const std::string& subject, const Error& failure) {
    return {fmt::format("{}: {}", subject, failure.message), failure.code != RW_ERROR_UNAVAILABLE, failure.ranks,
            failure.cause == ErrorCause::kWrongBytes};
  }

  /// Turns the failure of any rank into a rejection.
  Verdict vote(const std::string& subject, const Status& own) {
    RW_ASSIGN(const std::optional<Error> failure, bootstrap_.vote(own));
    return failure ? std::optional(reject(subject, *failure)) : std::nullopt;
  }

  // ---- Our kernels ----

  Rejection object_to(const PairTrouble& trouble) const {
    const bool is_fault = trouble.error.code != RW_ERROR_UNAVAILABLE;
    if (trouble.from == trouble.to)
      return {"it could not be tested: " + trouble.error.message, is_fault, {trouble.from}};
    return {fmt::format("peer access from rank {} ({}) to rank {} ({}) {}: {}", numbers()(trouble.from),
                        plan_.rank(trouble.from).uuid, numbers()(trouble.to), plan_.rank(trouble.to).uuid,
                        is_fault ? "failed its test" : "cannot be had", trouble.error.message),
            is_fault,
            {std::min(trouble.from, trouble.to), std::max(trouble.from, trouble.to)}};
  }

  /// Plans again, with the pairs for which `is_unproven(a, b)` staged.
  void stage_pairs(const auto& is_unproven) {
    plan::GpuInputs inputs = plan_.inputs();
    for (int a = 0; a < plan_.size(); ++a) {
      for (const int b : plan_.peers_of(a, plan::GpuTransport::kPeer)) {
        if (is_unproven(a, b)) inputs.unproven_pairs.insert(std::minmax(a, b));
      }
    }
    plan_ = plan::GpuPlan(std::move(inputs));
  }

  Status prove_pairs() {
    if (plan_.pairs_on(plan::GpuTransport::kPeer) == 0) return {};
    RW_ASSIGN(const auto troubles, survey_pairs(bootstrap_, resources_->context,
                                                plan_.peers_of(rank_, plan::GpuTransport::kPeer), driver_timeout_));
    for (const PairTrouble& trouble : troubles) {
      const Rejection rejection = object_to(trouble);
      // One pair that cannot be had stands for all such.
      if (rejection.is_fault || reasons_.empty()) RW_TRY(pass_over("peer access", rejection));
      stage_pairs([&](int a, int b) { return trouble.from == trouble.to || (a == trouble.from && b == trouble.to); });
    }
    return {};
  }

  Status start_kernels() {
    std::optional<Rejection> rejection;
    if (const std::string obstacle = plan_.why_no_kernels(); !obstacle.empty()) {
      rejection = {obstacle};
    } else {
      RW_TRY(prove_pairs());
      RW_ASSIGN(rejection, try_kernels());
      if (rejection && plan_.pairs_on(plan::GpuTransport::kPeer) != 0) {
        RW_TRY(pass_over("peer access", *rejection));
        stage_pairs([](int, int) { return true; });
        RW_ASSIGN(rejection, try_kernels());
      }
    }
    if (rejection)
      return settings_.transport == Transport::kAuto ? pass_over("our kernels", *rejection)
                                                     : no_path("our kernels", *rejection);
    reasons_.insert(reasons_.begin(), plan_.describe());
    return {};
  }

  Verdict try_kernels() {
    std::shared_ptr<gpu::backends::KernelBackend> backend;
    Verdict verdict = connect_kernels(backend);
    if (verdict.ok() && !*verdict) verdict = probe("the kernels", backend, ProbeUse::kKernels, kMaxOptionalProbe);
    if (verdict.ok() && !*verdict) {
      resources_->kernels = std::move(backend);
    } else if (backend) {
      proxy_.reset();
      backend->abort();
      if (backend->shares_memory()) backend->abandon_arena();
      vendor::cuda::discard(std::move(backend), kMaxDiscard);
    }
    return verdict;
  }

  Verdict connect_kernels(std::shared_ptr<gpu::backends::KernelBackend>& backend) {
    constexpr const char* kSubject = "the kernels' mailboxes could not be set up";
    gpu::kernels::RankOptions options = options_for(rank_, plan_, settings_.timeout);
    options.numbers = numbers();
    using Made = std::pair<std::shared_ptr<gpu::backends::KernelBackend>, std::string>;
    const auto make = [options, context = resources_->context](auto&) -> Result<Made> {
      RW_ASSIGN(auto created, gpu::backends::KernelBackend::create(context, options));
      RW_ASSIGN(std::string ticket, created->ticket());
      return Made{std::move(created), std::move(ticket)};
    };
    Result<Made> made = vendor::cuda::query_driver<Made>(driver_timeout_, "allocating", make);
    if (made.ok()) backend = std::move(made->first);
    if (Verdict verdict = vote(kSubject, made.status()); !verdict.ok() || *verdict) return verdict;

    RW_ASSIGN(const std::vector<std::string> tickets, bootstrap_.share(made->second));
    Result<HostMailboxes> on_host = open_host_mailboxes(bootstrap_, plan_, options);
    if (bootstrap_.communicator().monitor().has_failed()) return bootstrap_.communicator().monitor().failure();
    if (!on_host.ok()) return std::optional(reject(kSubject, on_host.status().error()));
    proxy_ = std::move(on_host->proxy);
    const auto map = [backend, tickets, memory = std::move(on_host->by_rank)](auto&) {
      return backend->connect(tickets, memory);
    };
    return vote(kSubject, vendor::cuda::call_driver(driver_timeout_, "mapping", map));
  }

  // ---- The caller's NCCL ----

  bool is_beside_callers_nccl() const {
    return settings_.callers_nccl > 0 && plan_.why_no_nccl_beside_kernels().empty() && !first_fault_;
  }

  /// Such a caller may drive all ranks from one thread, which a call into NCCL could hold. So it gets an NCCL of ours
  /// only for exact reductions that no kernel can take.
  bool may_start_own_nccl() const {
    return !settings_.callers_nccl ||
           (settings_.callers_nccl > 0 && settings_.reduction == Reduction::kExact && !resources_->kernels);
  }

  /// Mailboxes that no call would use must not take the program's memory.
  Status check_worth_starting() {
    if (settings_.reduction == Reduction::kExact || !is_beside_callers_nccl()) return {};
    RW_ASSIGN(const SharedLimits shared, share_limits());
    if (std::ranges::max(shared.limits.own_up_to_bytes) != 0) return {};
    return make_error(RW_ERROR_UNAVAILABLE, "the limits for {} leave every call to NCCL", name_of(plan_.machine()));
  }

  // ---- NCCL ----

  Status start_nccl() {
    if (!may_start_own_nccl()) {
      if (resources_->kernels) return {};
      return make_error(first_fault_ ? RW_ERROR_LINK : RW_ERROR_UNAVAILABLE, "{}", fmt::join(reasons_, "; "));
    }
    if (!resources_->kernels) {
      RW_ASSIGN(const std::optional<Rejection> rejection, try_nccl(driver_timeout_, resources_->nccl));
      if (rejection) return no_path("NCCL", *rejection);
      const bool is_named = settings_.transport == Transport::kNccl;
      reasons_.insert(reasons_.begin(),
                      is_named ? "NCCL, because RANKWIRE_TRANSPORT is nccl" : "NCCL, which passed its probe");
      return {};
    }
    if (plan_.size() == 1) return {};
    std::string obstacle = plan_.why_no_nccl_beside_kernels();
    if (obstacle.empty() && first_fault_) obstacle = "it would use the peer access that failed";
    if (!obstacle.empty()) return pass_over("NCCL", {obstacle});
    RW_ASSIGN(std::optional<Rejection> rejection, try_nccl(kMaxOptionalProbe, resources_->nccl));
    if (!rejection) return {};
    // NCCL fails on sound machines that it has not been set up for, and exact calls need nothing of it.
    rejection->is_fault =
        rejection->is_fault && (rejection->blames_hardware || settings_.reduction == Reduction::kFastest);
    return pass_over("NCCL", *rejection);
  }

  Verdict try_nccl(Duration most, std::shared_ptr<gpu::backends::NcclBackend>& proven) {
    const auto context = resources_->context;
    const auto nccl_id = vendor::cuda::query_driver<gpu::backends::NcclJobId>(
        driver_timeout_, "loading NCCL", [context, rank = rank_, is_optional = resources_->kernels != nullptr](auto&) {
          return gpu::backends::invite_to_nccl(*context, rank, is_optional);
        });
    if (Verdict verdict = vote("NCCL could not be loaded", nccl_id.status()); !verdict.ok() || *verdict) return verdict;
    RW_ASSIGN(const std::vector<gpu::backends::NcclJobId> all, bootstrap_.share(*nccl_id));
    nccl_version_ = all[0].version;
    for (int rank = 1; rank < bootstrap_.size(); ++rank) {
      if (all[rank].version == nccl_version_) continue;
      return std::optional(Rejection{fmt::format("rank {} has NCCL {}, and rank {} has {}", numbers()(rank),
                                                 all[rank].version, numbers()(0), nccl_version_),
                                     true,
                                     {0, rank}});
    }

    // NCCL may hold a caller until a late peer comes. The watcher still ends that call if the peer is lost.
    const Duration per_call = settings_.late == Late::kWarn ? std::chrono::years(10) : settings_.timeout;
    const gpu::backends::NcclRankInfo self{rank_, bootstrap_.size(), per_call, numbers(),
                                           settings_.callers_nccl.has_value()};
    const Duration limit = std::min(driver_timeout_, most);
    auto backend = vendor::cuda::query_driver<std::shared_ptr<gpu::backends::NcclBackend>>(
        limit + limit / 4, "allocating",
        [=](auto&) { return gpu::backends::NcclBackend::create(context, self, Deadline::after(limit)); });
    Verdict verdict = vote("NCCL could not be set up", backend.status());
    if (verdict.ok() && !*verdict) {
      const auto join = [limit, made = *backend, id = all[0].id](auto&) {
        return made->join(id, Deadline::after(limit));
      };
      verdict = vote("NCCL could not connect", vendor::cuda::call_driver(limit + limit / 4, "NCCL connected", join));
    }
    const bool is_alone = settings_.reduction == Reduction::kFastest && plan_.size() > gpu::kernels::kMaxRanks;
    if (verdict.ok() && !*verdict)
      verdict = probe("NCCL", *backend, is_alone ? ProbeUse::kNcclAlone : ProbeUse::kNccl, most);
    if (verdict.ok() && !*verdict) {
      proven = std::move(*backend);
    } else if (backend.ok()) {
      (*backend)->abort();
      vendor::cuda::discard(std::move(*backend), kMaxDiscard);
    }
    return verdict;
  }

  Status set_sends_apart() {
    if (!resources_->kernels || !plan_.has_independent_sends() ||
        routes_.limits.keeps(algorithms::Collective::kSend, 0))
      return {};
    RW_ASSIGN(const std::optional<Rejection> rejection, try_nccl(kMaxOptionalProbe, resources_->nccl_for_sends));
    if (!rejection) return {};
    routes_.limits.keep_sends();
    if (!rejection->blames_hardware) return pass_over("NCCL for the sends", {rejection->reason});
    // The first communicator uses the same links.
    resources_->nccl->abort();
    vendor::cuda::discard(std::move(resources_->nccl), kMaxDiscard);
    routes_.limits = {};
    routes_.tuning_key.reset();
    return pass_over("NCCL", *rejection);
  }

  // ---- Both ----

  Verdict probe(const char* name, const std::shared_ptr<gpu::backends::Backend>& backend, ProbeUse use, Duration most) {
    const std::string subject = fmt::format("{} failed a probe", name);
    auto made = vendor::cuda::query_driver<std::shared_ptr<gpu::backends::BackendProbe>>(
        driver_timeout_, "allocating", [context = resources_->context, rank = rank_, ranks = bootstrap_.size()](auto&) {
          return gpu::backends::BackendProbe::create(context, rank, ranks);
        });
    Verdict verdict = vote(subject, made.status());
    if (verdict.ok() && !*verdict) {
      RW_ASSIGN(const std::vector<std::uint64_t> seeds, bootstrap_.share(gpu::p2p::fresh_seed()));
      const Duration limit = std::min(driver_timeout_, most);
      const Status outcome = vendor::cuda::call_driver(limit + limit / 4, "the probe ran", [=, probe = *made](auto&) {
        return probe->run(*backend, use, seeds[0], Deadline::after(limit));
      });
      RW_ASSIGN(const std::optional<Error> failure, bootstrap_.vote(outcome));
      if (failure) {
        verdict = std::optional(reject(subject, *failure));
        // Within a host, a backend that has connected hangs only where peer access is broken.
        const auto is_remote = [&](const plan::GpuRank& rank) { return rank.host != plan_.rank(0).host; };
        (*verdict)->blames_hardware |=
            failure->code == RW_ERROR_TIMEOUT && std::ranges::none_of(plan_.inputs().ranks, is_remote);
      }
    }
    if (made.ok()) resources_->probes.push_back(std::move(*made));
    return verdict;
  }

  /// All ranks take rank 0's, since a call must go to the same backend everywhere.
  Result<SharedLimits> share_limits() {
    routes_.tuning_key = tuning_key(plan_, *resources_->context, nccl_version_);
    SharedLimits own{plan::default_gpu_limits(plan_)};
    if (rank_ == 0) own.warning = read_tuning(*routes_.tuning_key, process_environment, own.limits).message();
    RW_ASSIGN(const std::vector<SharedLimits> all, bootstrap_.share(own));
    return all[0];
  }

  Status choose_limits() {
    if (!resources_->kernels) routes_.limits = plan::limits_without_kernels();
    if (!resources_->kernels || !(resources_->nccl || is_beside_callers_nccl())) return {};
    RW_ASSIGN(const SharedLimits shared, share_limits());
    routes_.limits = shared.limits;
    routes_.tuning_warning = shared.warning;
    if (plan::must_keep_sends(plan_)) routes_.limits.keep_sends();
    return {};
  }

  const GpuBootstrap bootstrap_;
  const Settings& settings_;
  const int rank_;
  const Duration driver_timeout_;  ///< For one stage: short enough that the other ranks still wait for the vote.
  std::shared_ptr<GpuResources> resources_ = std::make_shared<GpuResources>();
  std::unique_ptr<Proxy> proxy_;
  plan::GpuPlan plan_{{}};
  int nccl_version_ = settings_.callers_nccl.value_or(0);
  DeviceRoutes routes_;
  std::vector<std::string> reasons_;
  std::optional<Rejection> first_fault_;
};

}  // namespace

Result<Setup> set_up(Communicator& communicator, const Settings& settings, std::optional<int> ordinal) {
  return GpuStartup(communicator, settings).run(ordinal);
}

}  // namespace rw::comm::device
