#include "comm/init/own_facts.hpp"

#include <sched.h>

#include "bootstrap/rendezvous.hpp"
#include "topology/net/live_network.hpp"

namespace rw::comm::init {

plan::HostInfo own_host_info(const std::string& bootstrap_ip, const Settings& settings) {
  const topology::system::SystemRoot root;
  plan::HostInfo host_info{bootstrap::host_name(), root.text("/proc/sys/kernel/random/boot_id"),
                           root.link_name("/proc/thread-self/ns/net"), bootstrap_ip};
  if (host_info.kernel.empty()) host_info.kernel = host_info.host;
  // A job on one machine starts without opening its RDMA devices, unless it asks for them.
  if (is_loopback(bootstrap_ip) && settings.transport != Transport::kVerbs) return host_info;
  host_info.network = topology::net::live_network();
  host_info.interfaces = settings.interfaces;
  host_info.adapters = settings.adapters;
  return host_info;
}

std::vector<int> allowed_cpus() {
  std::array<cpu_set_t, 8> allowed{};
  ::sched_getaffinity(0, sizeof allowed, allowed.data());
  std::vector<int> cpus;
  for (int cpu = 0; cpu < static_cast<int>(sizeof allowed) * CHAR_BIT; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace rw::comm::init
