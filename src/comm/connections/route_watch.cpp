#include "comm/connections/job_context.hpp"

#include <set>

namespace rw::comm::connections {
namespace {

/// What the relays outside a communicator have said. The threads that ask them may outlive it.
struct Testimony {
  const Deadline due = Deadline::after(std::chrono::milliseconds(90));  ///< Just under the shortest roll call.
  std::mutex mutex;
  std::map<int, std::vector<plan::DeadLink>> cut_hops;
  std::set<int> silent;
};

class RouteWatch final : public monitor::NetworkWatch {
 public:
  RouteWatch(std::shared_ptr<const JobContext> job, Members members, std::uint64_t comm_id)
      : job_(std::move(job)), members_(std::move(members)), comm_id_(comm_id) {}

  bool has_broken_link() override { return job_->connection_manager->has_broken_hop(comm_id_); }

  void ask_outside_relays(const std::vector<int>& departed) override {
    testimony_ = std::make_shared<Testimony>();
    const plan::Plan& plan = *job_->plan;
    ConnectionManager& connection_manager = *job_->connection_manager;
    const std::lock_guard lock(testimony_->mutex);
    std::set<int> relays = outside_relays();
    for (const int relay : relays) {
      // Silence means something only where there is known to be a way to ask.
      if (plan.control_address(job_->rank, relay).is_sure) testimony_->silent.insert(relay);
    }
    // One that has left may still hold what it relays for us. If it has exited, its silence means nothing.
    for (const int rank : departed) {
      if (plan.has_relays()) relays.insert(members_[rank]);
    }
    for (const int relay : relays) {
      const Status started = connection_manager.in_background([&connection_manager, testimony = testimony_,
                                                               ways = job_->ways_to(relay), relay,
                                                               comm_id = comm_id_](Deadline deadline) {
        Result<std::vector<plan::DeadLink>> hops = connection_manager.ask_for_cut_hops(ways, relay, comm_id, deadline);
        if (!hops.ok()) return;
        const std::lock_guard answered(testimony->mutex);
        testimony->cut_hops[relay] = std::move(*hops);
        testimony->silent.erase(relay);
      });
      if (!started.ok()) testimony_->silent.erase(relay);
    }
  }

  std::vector<monitor::Cut> cuts() override {
    std::vector<monitor::Cut> cuts;
    for (const plan::DeadLink& hop : job_->connection_manager->cut_hops(comm_id_)) cuts.push_back(cut_of(hop));
    for (const plan::DeadLink& hop : job_->connection_manager->cut_hops(std::nullopt))
      cuts.emplace_back(cut_of(hop)).is_elsewhere = true;
    const std::lock_guard lock(testimony_->mutex);
    for (const auto& [relay, hops] : testimony_->cut_hops) {
      for (const plan::DeadLink& hop : hops) cuts.push_back(cut_of(hop));
    }
    if (!testimony_->due.passed()) return cuts;
    for (const int relay : testimony_->silent) {
      cuts.push_back({fmt::format("rank {}, which relays for this communicator from outside it, does not answer",
                                  job_->numbers(relay))});
    }
    return cuts;
  }

  std::vector<int> relays_between(int one, int other) override {
    std::vector<int> ranks;
    if (!job_->plan->has_relays() || one == other) return ranks;
    for (const int relay : job_->plan->route(members_[one], members_[other]).relays()) {
      const auto found = std::ranges::find(members_, relay);
      if (found != members_.end()) ranks.push_back(static_cast<int>(found - members_.begin()));
    }
    return ranks;
  }

 private:
  bool is_whole_job() const { return std::ssize(members_) == job_->plan->size(); }

  std::set<int> outside_relays() const {
    std::set<int> relays;
    if (!job_->plan->has_relays() || is_whole_job()) return relays;
    const bool is_large = std::ssize(members_) > plan::Plan::kMaxMeshRanks;
    for (const int a : members_) {
      for (const int b : members_) {
        if (is_large ? a != job_->rank : a >= b) continue;
        for (const int relay : job_->plan->route(a, b).relays()) relays.insert(relay);
      }
    }
    for (const int member : members_) relays.erase(member);
    return relays;
  }

  monitor::Cut cut_of(const plan::DeadLink& link) const {
    plan::Hop hop = link.hop;
    if (hop.from > hop.to) hop = {hop.to, hop.from, hop.far, hop.near};
    monitor::Cut cut{
        fmt::format("the {} link between {} {}", name_of(hop.near.transport), job_->plan->name_ends(hop), link.cause)};
    for (const int end : {hop.from, hop.to}) {
      const auto found = std::find(members_.begin(), members_.end(), end);
      if (found != members_.end()) cut.ranks.push_back(static_cast<int>(found - members_.begin()));
    }
    return cut;
  }

  std::shared_ptr<const JobContext> job_;
  Members members_;
  std::uint64_t comm_id_;
  std::shared_ptr<Testimony> testimony_ = std::make_shared<Testimony>();
};

}  // namespace

std::shared_ptr<monitor::NetworkWatch> watch_routes(std::shared_ptr<const JobContext> job, Members members,
                                                    std::uint64_t comm_id) {
  return std::make_shared<RouteWatch>(std::move(job), std::move(members), comm_id);
}

}  // namespace rw::comm::connections
