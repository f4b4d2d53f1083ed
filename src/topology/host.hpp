// One host's facts, as plain data. A fact that could not be read is empty, never zero.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "topology/net/addressing.hpp"
#include "topology/net/network.hpp"
#include "topology/net/rdma_details.hpp"
#include "topology/net/verbs_trial.hpp"
#include "topology/system/cpu.hpp"
#include "topology/system/limits.hpp"
#include "topology/system/software.hpp"
#include "topology/system/system_root.hpp"
#include "topology/visible_gpus.hpp"

namespace rw::topology {

struct MemoryFacts {
  std::optional<std::uint64_t> total_bytes;
  std::optional<std::uint64_t> available_bytes;
  std::optional<std::uint64_t> swap_bytes;
  std::optional<std::uint64_t> free_bytes = {};
  std::optional<std::uint64_t> cached_bytes = {};

  void fields(auto& field) {
    field("total_bytes", total_bytes)("available_bytes", available_bytes)("swap_bytes", swap_bytes);
    field.wire_only(free_bytes, cached_bytes);
  }
};

struct HostFacts {
  std::string name;
  std::string kernel;
  std::string os;
  bool in_container = false;
  bool in_virtual_machine = false;
  system::Software software;
  std::optional<system::CpuFacts> cpu;
  std::string cpu_governor;
  MemoryFacts memory;
  system::Limits limits;
  Machine machine;
  net::Addressing addressing;
  std::vector<net::RdmaDetails> rdma_details;
  net::VerbsTrial verbs;
  double driver_seconds = 0;  ///< How long the GPUs' drivers took to answer.
  CudaVariables cuda_variables;

  /// The memory that a job can take: what is available, within its cgroup's limit. kUnlimited if neither is known.
  std::uint64_t usable_bytes() const;

  /// Whether the process has registered more memory than its limit allows, as a privileged one may.
  bool locks_beyond_limit() const {
    return verbs.outcome == net::VerbsTrial::Outcome::kRegistered &&
           limits.locked_bytes.value_or(system::kUnlimited) < net::kTrialBytes;
  }

  /// Empty details if none were read.
  net::RdmaDetails details_of(const net::RdmaPort& port) const;

  void fields(auto& archive) {
    archive(name, kernel, os, in_container, in_virtual_machine, software, cpu, cpu_governor, memory, limits, addressing,
            rdma_details, verbs, machine, driver_seconds, cuda_variables);
  }
};

/// How long a driver gets to answer, unless the caller says otherwise.
Duration default_driver_timeout();

/// Only on the live host are NVML and libibverbs asked, and the environment read.
HostFacts read_host(const system::SystemRoot& root = system::SystemRoot(),
                    Duration driver_timeout = default_driver_timeout());

/// Asks the driver again about one of the live machine's GPUs. It blocks for as long as the driver does.
gpus::GpuHealth read_health(const system::SystemRoot& root, const Machine& machine, int gpu);

}  // namespace rw::topology
