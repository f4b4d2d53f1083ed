#include "topology/host.hpp"

#include <algorithm>

#include "topology/host_machine.hpp"
#include "util/settings.hpp"
#include "util/thread.hpp"

namespace rw::topology {
namespace {

MemoryFacts read_memory(const system::SystemRoot& root) {
  const std::string table = root.text("/proc/meminfo");
  const auto bytes = [&](std::string_view key) {
    const auto kib = system::leading_number(system::value_after(table, key));
    return kib ? std::optional(*kib * 1024) : std::nullopt;
  };
  return {bytes("MemTotal:"), bytes("MemAvailable:"), bytes("SwapTotal:"), bytes("MemFree:"), bytes("Cached:")};
}

bool in_container(const system::SystemRoot& root) {
  const std::string cgroups = root.text("/proc/1/cgroup");
  const auto mentions = [&](const char* word) { return cgroups.find(word) != std::string::npos; };
  return root.exists("/.dockerenv") || root.exists("/run/.containerenv") || root.exists("/.singularity.d") ||
         mentions("docker") || mentions("kubepods") || mentions("containerd");
}

/// Arm has no CPU flag for it, so the firmware's name for the machine is the second sign.
bool in_virtual_machine(const system::SystemRoot& root) {
  const std::string product = root.text("/sys/class/dmi/id/product_name");
  return system::value_after(root.text("/proc/cpuinfo"), "flags").find(" hypervisor") != std::string::npos ||
         product.find("Virtual") != std::string::npos || product.find("KVM") != std::string::npos;
}

AmdSurvey survey_amd(const system::SystemRoot& root, Duration driver_timeout) {
  AmdSurvey survey = {gpus::read_kfd_gpus(root)};
  for (const gpus::KfdGpu& gpu : survey.gpus) {
    std::optional<gpus::GpuHealth> health = call_with_timeout("rw-ask", Deadline::after(driver_timeout),
                                                              [root, gpu] { return gpus::read_amd_health(root, gpu); });
    if (!health) {
      return {survey.gpus,
              {},
              fmt::format("amdgpu gave no answer about {} within {:g} s", gpu.bus_id, to_seconds(driver_timeout))};
    }
    survey.health.push_back(std::move(*health));
  }
  return survey;
}

/// The drivers give the ids of the first PID namespace. In any other, the same number is some innocent process.
void name_processes(const system::SystemRoot& root, std::vector<gpus::GpuHealth>& gpus) {
  constexpr std::string_view kFirstNamespace = "pid:[4026531836]";
  if (root.link_name("/proc/self/ns/pid") != kFirstNamespace) return;
  for (gpus::GpuHealth& gpu : gpus) {
    if (!gpu.processes) continue;
    for (gpus::GpuProcess& process : *gpu.processes)
      process.name = root.text(fmt::format("/proc/{}/comm", process.pid));
  }
}

void survey_gpus(const system::SystemRoot& root, Duration driver_timeout, HostFacts& host) {
  const Clock::time_point start = Clock::now();
  gpus::NvmlSurvey nvml = root.is_live() ? gpus::survey_nvml(driver_timeout) : gpus::NvmlSurvey();
  AmdSurvey amd = survey_amd(root, driver_timeout);
  host.driver_seconds = to_seconds(Clock::now() - start);
  name_processes(root, nvml.health);
  name_processes(root, amd.health);
  fill_machine(host, root, nvml, amd);
}

}  // namespace

/// A quarter of the job's timeout, so that a rank whose driver hangs still meets the others in time to say so. That is
/// 30 s by default: without persistence mode, NVML must first wake each GPU, which takes seconds.
Duration default_driver_timeout() {
  const Result<Settings> settings = read_settings(nullptr, process_environment);
  return std::max<Duration>((settings.ok() ? *settings : Settings()).timeout / 4, std::chrono::seconds(2));
}

net::RdmaDetails HostFacts::details_of(const net::RdmaPort& port) const {
  for (const net::RdmaDetails& details : rdma_details) {
    if (details.device == port.device && details.port == port.port) return details;
  }
  return {port.device, port.port};
}

std::uint64_t HostFacts::usable_bytes() const {
  return std::min(memory.available_bytes.value_or(system::kUnlimited), limits.memory_bytes);
}

HostFacts read_host(const system::SystemRoot& root, Duration driver_timeout) {
  const auto variable = [&](const char* name) { return root.is_live() ? process_environment(name).value_or("") : ""; };
  HostFacts host;
  host.name = root.text("/proc/sys/kernel/hostname");
  host.kernel = root.text("/proc/sys/kernel/osrelease");
  host.os = system::value_after(root.text("/etc/os-release"), "PRETTY_NAME=");
  std::erase(host.os, '"');
  host.in_container = in_container(root);
  host.in_virtual_machine = in_virtual_machine(root);
  host.software = system::read_software(root, variable("LD_LIBRARY_PATH"));
  host.cpu = system::read_cpu(root);
  host.cpu_governor = root.text("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor");
  host.memory = read_memory(root);
  host.limits = system::read_limits(root);
  host.machine.cards = system::read_pci_gpus(root);
  host.machine.network = net::read_network(root, root.is_live() ? net::live_addresses() : net::AddressTable());
  host.addressing = net::read_addressing(root, host.name, host.machine.network, variable("MASTER_ADDR"));
  for (const net::RdmaPort& port : host.machine.network.rdma_ports)
    host.rdma_details.push_back(net::read_rdma_details(root, port));
  survey_gpus(root, driver_timeout, host);
  if (root.is_live()) {
    host.verbs = net::try_verbs(host.machine.network.rdma_ports, driver_timeout);
    host.cuda_variables = live_cuda_variables();
  }
  return host;
}

gpus::GpuHealth read_health(const system::SystemRoot& root, const Machine& machine, int gpu) {
  const MachineGpu& known = machine.gpus[gpu];
  if (known.rocm_index) return gpus::read_amd_health(root, {.id = known.kfd_id, .bus_id = known.bus_id});
  const Result<vendor::Nvml> nvml = vendor::Nvml::load();
  if (!nvml.ok() || !known.health) return {};
  gpus::NvmlGpu record;
  record.index = gpu;
  record.bus_id = known.bus_id;
  record.shares_host_memory = known.shares_host_memory;
  record.pcie_generation = known.health->link.max_generation;
  record.pcie_width = known.health->link.max_width;
  return gpus::read_nvml_health(*nvml, record);
}

}  // namespace rw::topology
