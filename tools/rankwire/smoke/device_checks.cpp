// Smoke's own rules about a node's GPUs and RDMA ports.
#include "rankwire/checks/checks.hpp"
#include "rankwire/model/units.hpp"
#include "rankwire/smoke/node_verdict.hpp"

namespace rw::tool::smoke {
namespace {

struct Floors {
  std::string_view model;  ///< A part of its name.
  std::optional<double> gemm_tflops = {};
  std::optional<double> copy_gbs = {};
  std::optional<double> all_reduce_gbs = {};
};

/// AMD's are Primus's. NVIDIA's are under two thirds of what docs/hardware.md measured. A model that is not here is
/// judged only against its peers.
Floors floors_of(const GpuResult& gpu) {
  constexpr std::array kFloors = {Floors{"MI300X", 600, 2000, 100}, Floors{"H200", 450, 2000}};
  const bool is_part = gpu.memory_bytes < std::uint64_t{128} << 30;  // Both have more when they are whole.
  for (const Floors& floors : kFloors) {
    if (!is_part && gpu.model.find(floors.model) != std::string::npos) return floors;
  }
  return {};
}

std::string label_of(const GpuResult& gpu) { return fmt::format("GPU {} ({})", gpu.gpu, gpu.health.bus_id); }
std::string label_of(const PortResult& each) { return topology::net::name_of(each.port); }

/// What `describe` says of each device, where it says anything.
std::string describe_each(const auto& devices, auto describe) {
  std::vector<std::string> lines;
  for (const auto& device : devices) {
    if (const std::string text = describe(device); !text.empty()) lines.push_back(label_of(device) + " " + text);
  }
  return listed(lines, "; ");
}

CheckResult check_tests(const NodeResult& node) {
  const std::string broken = describe_each(node.gpus, [](const GpuResult& gpu) {
    return gpu.status == "FAIL" || gpu.status == "TIMEOUT" ? "failed its test: " + gpu.reason : "";
  });
  if (!broken.empty())
    return CheckResult::found(Code::kBrokenGpu, broken, "Look for its errors in dmesg, and reset it.");
  const std::string untested = describe_each(
      node.gpus, [](const GpuResult& gpu) { return gpu.reason.empty() ? "" : "was not fully tested: " + gpu.reason; });
  if (!untested.empty()) {
    return CheckResult::found(Code::kNotProbed, untested,
                              "The test needs cuBLAS or rocBLAS and, on NVIDIA's GPUs, a build that was made with an "
                              "nvcc which suits the driver.");
  }
  if (node.gpus.empty() || std::ranges::count(node.gpus, "SKIP", &GpuResult::status) > 0) {
    return CheckResult::skipped(node.gpus.empty() ? "the job has no GPU" : "a GPU is busy, or no tests were asked for");
  }
  return CheckResult::passed("each GPU kept a pattern and multiplied matrices correctly");
}

CheckResult check_links(const NodeResult& node) {
  if (std::ranges::none_of(node.gpus, &GpuResult::was_loaded)) return CheckResult::skipped("no GPU was put under load");
  using topology::gpus::PcieLink;
  const char* const remedy = "Check that the slot has all its lanes, then reseat the card and its riser.";
  const auto shortfalls = [&](auto now, auto best, const char* unit) {
    return describe_each(node.gpus, [&](const GpuResult& gpu) {
      const PcieLink& link = gpu.health.link;
      if (!gpu.was_loaded || !(link.*now) || link.*now >= link.*best) return std::string();
      return fmt::format("runs at {0}{1} of {0}{2} under load", unit, *(link.*now), *(link.*best));
    });
  };
  if (const std::string narrow = shortfalls(&PcieLink::width, &PcieLink::max_width, "x"); !narrow.empty()) {
    return {Outcome::kFailed, narrow, Code::kNarrowPcie, remedy};
  }
  if (const std::string slow = shortfalls(&PcieLink::generation, &PcieLink::max_generation, "Gen"); !slow.empty()) {
    return CheckResult::found(Code::kLowPcieSpeed, slow, remedy);
  }
  std::vector<int> unread;
  for (const GpuResult& gpu : node.gpus) {
    if (!gpu.was_loaded || !gpu.health.link.width || !gpu.health.link.max_width) unread.push_back(gpu.gpu);
  }
  return unread.empty() ? CheckResult::passed("every PCIe link is at its best under load")
                        : CheckResult::unknown("no link was read under load for " + checks::name_gpus(unread));
}

CheckResult check_rates(const NodeResult& node, const SmokeConfig& config) {
  if (!config.measure) return CheckResult::skipped("--tier2-perf was not given");
  std::vector<std::string> misses;
  bool any_judged = false;
  const auto judge = [&](const std::string& what, std::optional<double> rate, std::optional<double> asked,
                         std::optional<double> usual, const char* unit) {
    const std::optional<double> floor = asked ? asked : usual;
    any_judged = any_judged || (rate && floor);
    if (rate && rate < floor) misses.push_back(fmt::format("{} at {:.4g} {}, under {:g}", what, *rate, unit, *floor));
  };
  for (const GpuResult& gpu : node.gpus) {
    const Floors floors = floors_of(gpu);
    judge(fmt::format("GPU {} multiplies", gpu.gpu), gpu.gemm_tflops, config.min_gemm_tflops, floors.gemm_tflops,
          "TFLOPS");
    judge(fmt::format("GPU {} copies", gpu.gpu), gpu.copy_gbs, config.min_copy_gbs, floors.copy_gbs, "GB/s");
  }
  if (node.all_reduce) {
    const Floors floors = node.gpus.size() == 8 ? floors_of(node.gpus.front()) : Floors();  // Fewer have fewer links.
    judge("the GPUs reduce", node.all_reduce->gbs, config.min_all_reduce_gbs, floors.all_reduce_gbs, "GB/s");
  }
  if (!misses.empty()) {
    return CheckResult::found(Code::kBelowFloor, listed(misses, "; "),
                              "Check its clocks, its power limit and its cooling.");
  }
  return any_judged ? CheckResult::passed("each rate that has a floor is above it")
                    : CheckResult::skipped("no rate was measured for which there is a floor");
}

CheckResult check_all_reduce(const NodeResult& node) {
  if (!node.all_reduce) return CheckResult::skipped("it takes --tier2-perf, and two GPUs that passed");
  if (node.all_reduce->error.empty())
    return CheckResult::passed("the sum is right, through " + node.all_reduce->library);
  if (node.all_reduce->status == "SKIP") {
    return CheckResult::found(Code::kNotProbed, "the all-reduce was not tested: " + node.all_reduce->error,
                              "Build Rankwire for this GPU, with a CUDA toolkit that the driver supports.");
  }
  return CheckResult::found(Code::kAllReduceFailed,
                            "the all-reduce among the node's GPUs failed: " + node.all_reduce->error,
                            "rankwire topo --probe names a faulty pair.");
}

CheckResult check_activity(const NodeResult& node, const SmokeConfig& config) {
  if (node.gpus.empty()) return CheckResult::skipped("the job has no GPU");
  if (config.is_in_use) return CheckResult::skipped("jobs may be running");
  const std::string active = describe_each(node.gpus, [&](const GpuResult& gpu) {
    const std::optional<unsigned> percent = gpu.health.busy_percent;
    return percent >= config.busy_percent ? fmt::format("was {}% busy before its test", *percent) : "";
  });
  if (!active.empty())
    return CheckResult::found(Code::kGpuActive, active, "Find the program with nvidia-smi or amd-smi.");
  const auto is_read = [](const GpuResult& gpu) { return gpu.health.busy_percent.has_value(); };
  return std::ranges::all_of(node.gpus, is_read) ? CheckResult::passed("the GPUs were idle")
                                                 : CheckResult::unknown("the driver does not say how busy a GPU is");
}

std::string show_state(const PortResult& each) {
  return fmt::format("is {} ({})", each.port.state, each.physical_state);
}

CheckResult check_count(const std::vector<PortResult>& ports, const std::string& list, std::optional<int> expected) {
  const auto selected = std::ranges::count(ports, true, &PortResult::is_selected);
  const std::string detail = fmt::format("{} of {} selected", selected, count_of(ports.size(), "RDMA port"));
  const char* const remedy = "Compare ibv_devices with lspci, and check the cables and the list of ports.";
  if (expected && selected != expected) {
    return CheckResult::found(Code::kRdmaPortCount, fmt::format("{}, and {} expected", detail, *expected), remedy);
  }
  if (ports.empty()) return CheckResult::skipped("no RDMA device was found");
  if (selected == 0 && !list.empty() && !expected) {
    return CheckResult::found(Code::kRdmaPortCount, fmt::format("{} by '{}'", detail, list), remedy);
  }
  return CheckResult::passed(detail);
}

/// A port that nobody asked for may simply have no cable. If the other nodes have more, that shows as drift.
CheckResult check_states(const std::vector<PortResult>& ports, bool was_chosen) {
  const char* const remedy = "Check the cable and the switch's port and, for InfiniBand, the subnet manager.";
  const std::string down = describe_each(
      ports, [](const PortResult& each) { return each.is_selected && !each.port.active() ? show_state(each) : ""; });
  if (!down.empty()) return CheckResult::found(Code::kRdmaPortDown, down, remedy);
  const std::string idle =
      describe_each(ports, [](const PortResult& each) { return each.is_selected ? "" : show_state(each); });
  if (idle.empty() || was_chosen) return CheckResult::passed("every selected port is active");
  return {Outcome::kWarned, idle, Code::kRdmaPortDown, "If that is intended, name the others in --rdma-nic-allowlist."};
}

CheckResult check_gids(const std::vector<PortResult>& ports) {
  const std::string bare = describe_each(ports, [](const PortResult& each) {
    if (!each.is_selected || !each.port.active()) return "";
    if (each.port.link_layer == "Ethernet") return each.roce_v2_gids == 0 ? "shows no RoCE v2 GID" : "";
    return each.gids == 0 ? "shows no GID" : "";
  });
  if (bare.empty()) return CheckResult::passed("every active port that is selected has a GID");
  return CheckResult::found(Code::kNoGid, bare,
                            "Give the port's interface an address, in the job's network namespace.");
}

/// The counters run from boot, so a count alone does not show that the link is bad now.
CheckResult check_errors(const std::vector<PortResult>& ports) {
  const auto is_unread = [](const PortResult& each) { return each.is_selected && !each.link_errors; };
  const std::string counts = describe_each(ports, [](const PortResult& each) {
    return each.is_selected && each.link_errors > 0U ? "has counted " + count_of(*each.link_errors, "error") : "";
  });
  if (!counts.empty()) {
    return {Outcome::kPassed, counts, Code::kRdmaLinkErrors, "rankwire preflight shows whether they grow under load."};
  }
  return std::ranges::any_of(ports, is_unread) ? CheckResult::skipped("a port keeps no count of link errors")
                                               : CheckResult::passed("no selected port has counted an error");
}

}  // namespace

CheckResults check_trials(const NodeResult& node, const SmokeConfig& config) {
  return {{"gpu-activity", check_activity(node, config)},
          {"gpu-tests", check_tests(node)},
          {"gpu-links-under-load", check_links(node)},
          {"all-reduce", check_all_reduce(node)},
          {"gpu-rates", check_rates(node, config)}};
}

std::vector<PortResult> select_ports(const topology::HostFacts& host, const std::string& list) {
  const plan::NameFilter filter(list);
  const std::vector<topology::net::NetworkInterface>& interfaces = host.machine.network.interfaces;
  std::vector<PortResult> ports;
  for (const topology::net::RdmaPort& port : host.machine.network.rdma_ports) {
    if (port.manages_nvswitch == true) continue;
    const topology::net::RdmaDetails details = host.details_of(port);
    PortResult& result = ports.emplace_back(PortResult{port, details.physical_state});
    result.is_selected =
        list.empty() ? port.active() || details.physical_state == "LinkUp" : filter.allows(port.device, port.port);
    const auto interface = std::ranges::find(interfaces, port.interface, &topology::net::NetworkInterface::name);
    if (interface != interfaces.end()) result.mtu = interface->mtu;
    result.gids = static_cast<int>(details.gids.size());
    result.roce_v2_gids =
        static_cast<int>(std::ranges::count(details.gids, std::optional(true), &topology::net::GidSlot::is_roce_v2));
    result.link_errors = details.link_errors;
  }
  return ports;
}

CheckResults check_ports(const std::vector<PortResult>& ports, const std::string& list, std::optional<int> expected) {
  const NamedCheckResult count = {"rdma-count", check_count(ports, list, expected)};
  if (std::ranges::none_of(ports, &PortResult::is_selected)) return {count};
  return {count,
          {"rdma-states", check_states(ports, !list.empty() || expected)},
          {"rdma-gids", check_gids(ports)},
          {"rdma-errors", check_errors(ports)}};
}

}  // namespace rw::tool::smoke
