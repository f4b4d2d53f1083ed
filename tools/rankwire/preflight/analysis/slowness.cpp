// From the rates that a retest found slow to one finding for each cause.

#include <fmt/ranges.h>

#include <map>
#include <set>

#include "plan/plan.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/preflight/analysis/verdict.hpp"

namespace rw::tool::preflight::analysis {
namespace {

using Hosts = std::vector<std::string>;
using Rails = std::vector<const RailRate*>;

constexpr const char* kCableRemedy =
    "Reseat or replace the cable between these hosts, or its transceivers. Leaving out either host avoids it.";
constexpr const char* kSwitchRemedy =
    "Check the switch ports and uplinks between these hosts, and then each host's cable. Leaving out either host "
    "avoids it.";
constexpr const char* kPortRemedy =
    "Leave this node out. Check the port's cable, negotiated speed and PCIe width, and what else runs on the node.";
constexpr const char* kComputeRemedy =
    "Leave this node out. Look for other processes, throttling and a narrow PCIe link: rankwire smoke --tier2-perf.";
constexpr const char* kClusterRemedy =
    "Find what changed since the baseline: drivers, firmware, settings, the transport, or other jobs on the fabric.";

std::string compare(const Retest& retest, bool is_tflops = false) {
  const auto show = [&](double rate) { return is_tflops ? fmt::format("{:.3g} TFLOPS", rate) : show_gbs(rate); };
  const std::string trials = retest.trials > 0 ? fmt::format(" at best in {}{}", count_of(retest.trials, "trial"),
                                                             retest.against_baseline ? "" : " alone")
                                               : "";
  return fmt::format("{}{}, {:.0f}% of {} {}", show(retest.best), trials, 100 * retest.best / retest.expected,
                     retest.against_baseline ? "the baseline's" : "its peers'", show(retest.expected));
}

/// The slowest that was itself retested.
const RailRate& witness(const Rails& rails) {
  return **std::ranges::min_element(rails, {}, [](const RailRate* rail) {
    return std::pair(rail->retest->trials == 0, rail->retest->best / rail->retest->expected);
  });
}

std::string evidence(const RailRate& rail) {
  return fmt::format("{} ({}) to {} ({}) gave {}", rail.from, rail.from_port, rail.to, rail.to_port,
                     compare(*rail.retest));
}

/// Otherwise all data between hosts goes by direct cables.
bool has_switches(const plan::Plan* plan) {
  const auto is_switched = [](const plan::Subnet& subnet) {
    return subnet.carries_data &&
           (subnet.kind == plan::Subnet::Kind::kSwitch || subnet.kind == plan::Subnet::Kind::kRouted);
  };
  return plan == nullptr || std::ranges::any_of(std::array{Transport::kVerbs, Transport::kTcp}, [&](Transport kind) {
           return plan->uses(kind) && std::ranges::any_of(plan->cabling(kind).subnets(), is_switched);
         });
}

struct SlowGroup {
  const TestRun* run;
  const Measurement* measurement;

  const Hosts& hosts() const { return measurement->hosts; }
  bool is_directed() const { return run->test->is_one_way(); }
  std::string evidence() const {
    return fmt::format("{} ({}) on {} gave {}", run->test->token, measurement->label,
                       hosts().size() > 1 ? name_hosts(hosts()) : name_ranks(measurement->ranks()),
                       compare(*measurement->retest, measurement->tflops.has_value()));
  }
};

class Attribution {
 public:
  Attribution(std::span<const Finding> dead_links, const Diagnosis& diagnosis, const checks::Policy& policy)
      : policy_(policy),
        dead_links_(dead_links),
        has_relays_(diagnosis.plan && diagnosis.plan->has_relays()),
        has_switches_(has_switches(diagnosis.plan.get())) {}

  void add(const TestRun& run) {
    for (const RailRate& rail : run.rails) {
      if (rail.fault.empty()) rails_.push_back(&rail);
      if (rail.is_slow()) slow_rails_.push_back(&rail);
    }
    for (const Measurement& measurement : run.measurements) {
      measured_hosts_.insert(measurement.hosts.begin(), measurement.hosts.end());
      if (measurement.is_slow()) slow_groups_.push_back({&run, &measurement});
    }
  }

  std::vector<Finding> finish() {
    blame_whole_network();
    blame_ports();
    blame_links();
    blame_whole_cluster(1);
    blame_lone_hosts();
    std::erase_if(slow_groups_, [&](const SlowGroup& group) { return is_explained(group); });
    // The smallest come first, because they explain those that contain them.
    std::ranges::stable_sort(
        slow_groups_, {}, [](const SlowGroup& group) { return std::pair(group.hosts().size(), !group.is_directed()); });
    if (!slow_groups_.empty() && measured_hosts_.size() > 2) blame_whole_cluster(slow_groups_.front().hosts().size());
    blame_groups();
    return std::move(findings_);
  }

 private:
  Finding& report(Code code, const Hosts& hosts, const std::string& message, const char* remedy) {
    return add_or_extend(findings_, make_finding(code, policy_.level_of(code), hosts, message, remedy));
  }

  void report_link(const std::string& from, const std::string& to, bool both_ways, bool is_cable,
                   const std::string& evidence) {
    report(Code::kSlowLink, {from, to},
           both_ways ? fmt::format("the link between {} and {} is slow in both directions: {}", from, to, evidence)
                     : fmt::format("the link from {} to {} is slow: {}", from, to, evidence),
           is_cable ? kCableRemedy : kSwitchRemedy)
        .direction = both_ways ? "both" : from + "->" + to;
  }

  Rails take_rails(const auto& matches) {
    Rails taken = filtered(slow_rails_, matches);
    std::erase_if(slow_rails_, matches);
    return taken;
  }

  void blame_whole_network() {
    std::map<std::string, int> votes;
    std::map<std::string, std::set<std::string>> hosts;
    for (const RailRate* rail : rails_) {
      // One that is slow against its peers has a cause of its own, and no vote.
      votes[rail->network] += !rail->is_slow() ? -1 : rail->retest->against_baseline ? 1 : 0;
      hosts[rail->network].insert(rail->from);
    }
    const Rails all = take_rails([&](const RailRate* rail) {
      return rail->retest->against_baseline && votes[rail->network] > 0 && hosts[rail->network].size() > 2;
    });
    if (all.empty()) return;
    as_slow_as_most_ = all;
    report(Code::kSlowCluster, {},
           fmt::format("{} of {} one-way rates of rails are below the baseline: {}", all.size(), rails_.size(),
                       evidence(witness(all))),
           kClusterRemedy);
  }

  /// A host is to blame if it is slow one way with (nearly) every partner, and has more than one.
  void blame_ports() {
    struct Partners {
      std::set<std::string> all, slow;
      bool are_all_slow() const { return slow.size() > 1 && 8 * slow.size() >= 7 * all.size(); }
    };
    for (;;) {
      std::map<std::tuple<std::string, std::string, bool>, Partners> ends;  // by host, network, and whether it sends
      const auto count = [&](const Rails& rails, std::set<std::string> Partners::*set) {
        for (const RailRate* rail : rails) {
          if (explains(findings_, {rail->from, rail->to}, false) && !rail->is_slow()) continue;
          (ends[{rail->from, rail->network, true}].*set).insert(rail->to);
          (ends[{rail->to, rail->network, false}].*set).insert(rail->from);
        }
      };
      count(filtered(rails_, std::not_fn(&RailRate::is_slow)), &Partners::all);
      count(as_slow_as_most_, &Partners::all);
      count(slow_rails_, &Partners::all);
      count(slow_rails_, &Partners::slow);

      std::map<std::string, std::size_t> weight;
      for (const auto& [end, partners] : ends) {
        if (partners.are_all_slow()) weight[std::get<0>(end)] += partners.slow.size();
      }
      if (weight.empty()) return;
      report_port(std::ranges::max_element(weight, {}, [](const auto& entry) { return entry.second; })->first);
    }
  }

  void report_port(const std::string& host) {
    const Rails own = take_rails([&](const RailRate* rail) { return rail->from == host || rail->to == host; });
    std::set<std::string> ports;
    std::set<std::string> partners;
    std::set<std::string> ways;
    for (const RailRate* rail : own) {
      const bool sends = rail->from == host;
      ports.insert(sends ? rail->from_port : rail->to_port);
      partners.insert(sends ? rail->to : rail->from);
      ways.insert(sends ? "sends" : "receives");
    }
    report(Code::kSlowNode, {host},
           fmt::format("{} {} slowly on {}, with {}: {}", host, fmt::join(ways.rbegin(), ways.rend(), " and "),
                       fmt::join(ports, ", "), count_of(partners.size(), "partner"), evidence(witness(own))),
           kPortRemedy);
  }

  void blame_links() {
    while (!slow_rails_.empty()) {
      const RailRate& first = *slow_rails_.front();
      const Rails own = take_rails(
          [&](const RailRate* rail) { return std::minmax(rail->from, rail->to) == std::minmax(first.from, first.to); });
      const auto clauses = mapped(own, [](const RailRate* rail) { return evidence(*rail); });
      const auto goes_back = [&](const RailRate* rail) { return rail->from != first.from; };
      report_link(first.from, first.to, std::ranges::any_of(own, goes_back), own.front()->network.starts_with("cables"),
                  listed(clauses, "; "));
    }
  }

  bool is_explained(const SlowGroup& group) const {
    return explains(findings_, group.hosts(), has_relays_) || explains(dead_links_, group.hosts(), has_relays_);
  }

  /// A test in which groups of this many hosts fall short of the baseline everywhere.
  void blame_whole_cluster(std::size_t group_hosts) {
    const auto counts = [&](const SlowGroup& group) {
      return group.measurement->retest->against_baseline && group.hosts().size() == group_hosts;
    };
    std::map<std::string, std::set<std::string>> hosts_in;
    for (const SlowGroup& group : slow_groups_) {
      if (counts(group)) hosts_in[group.measurement->label].insert(group.hosts().begin(), group.hosts().end());
    }
    const auto is_general = [&](const SlowGroup& group) {
      return counts(group) && measured_hosts_.size() > 1 && hosts_in[group.measurement->label] == measured_hosts_;
    };
    const auto first = std::ranges::find_if(slow_groups_, is_general);
    if (first == slow_groups_.end()) return;
    report(Code::kSlowCluster, {}, "every node is below the baseline: " + first->evidence(), kClusterRemedy);
    std::erase_if(slow_groups_, is_general);
  }

  void blame_lone_hosts() {
    std::set<std::pair<std::string, const PerfTest*>> told;
    for (const SlowGroup& group : slow_groups_) {
      if (group.hosts().size() > 1) continue;
      const std::string& host = group.hosts().front();
      const bool is_news = told.emplace(host, group.run->test).second;
      Finding& finding = is_news ? report(Code::kSlowNode, {host}, group.evidence(), kComputeRemedy)
                                 : *std::ranges::find(findings_, group.hosts(), &Finding::hosts);
      std::set<int> ranks(finding.ranks.begin(), finding.ranks.end());
      for (const int rank : group.measurement->ranks()) ranks.insert(rank);
      finding.ranks.assign(ranks.begin(), ranks.end());
    }
    std::erase_if(slow_groups_, [&](const SlowGroup& group) { return group.hosts().size() == 1; });
  }

  void blame_groups() {
    for (const SlowGroup& group : slow_groups_) {
      if (is_explained(group)) continue;
      const Hosts& hosts = group.hosts();
      if (hosts.size() > 2) {
        report(Code::kSlowGroup, hosts, group.evidence() + ", though no single rail among them was slow",
               has_switches_
                   ? "Look for congestion in the switches that join these hosts, and compare their GPU-to-NIC paths."
                   : "Look for other traffic on these hosts' cables, and for other work on their cores.");
        continue;
      }
      const auto goes_back = [&](const SlowGroup& other) {
        return other.is_directed() && other.hosts() == Hosts{hosts.back(), hosts.front()};
      };
      report_link(hosts.front(), hosts.back(), !group.is_directed() || std::ranges::any_of(slow_groups_, goes_back),
                  !has_switches_, group.evidence());
    }
  }

  const checks::Policy& policy_;
  std::span<const Finding> dead_links_;
  bool has_relays_;
  bool has_switches_;
  Rails rails_;
  Rails as_slow_as_most_;
  Rails slow_rails_;  ///< Those that no finding covers yet, as are the next.
  std::vector<SlowGroup> slow_groups_;
  std::set<std::string> measured_hosts_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> find_slowness(std::span<const TestRun* const> runs, std::span<const Finding> dead_links,
                                   const Diagnosis& diagnosis, const checks::Policy& policy) {
  Attribution attribution(dead_links, diagnosis, policy);
  for (const TestRun* run : runs) attribution.add(*run);
  return attribution.finish();
}

bool explains(std::span<const Finding> causes, const Hosts& hosts, bool has_relays) {
  // Traffic that is relayed may cross any cable.
  return std::ranges::any_of(causes, [&](const Finding& cause) {
    return has_relays || std::ranges::all_of(cause.hosts, [&](const std::string& host) { return has(hosts, host); });
  });
}

}  // namespace rw::tool::preflight::analysis
