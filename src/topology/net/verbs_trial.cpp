#include "topology/net/verbs_trial.hpp"

#include <set>

#include "util/memory.hpp"
#include "util/thread.hpp"
#include "vendor/verbs.hpp"

namespace rw::topology::net {
namespace {

using Outcome = VerbsTrial::Outcome;

Status register_with(const vendor::VerbsDevice& device, const std::string& name, const Mapping& memory) {
  const vendor::Verbs& verbs = device.verbs();
  const std::string action = fmt::format("register {} MiB with {}", memory.size() >> 20, name);
  const vendor::VerbsOwner<ibv_pd> domain(verbs.alloc_pd(device.context()), verbs.dealloc_pd);
  if (!domain) return system_error(action);
  const vendor::VerbsOwner<ibv_mr> region(
      verbs.reg_mr(domain.get(), memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE), verbs.dereg_mr);
  return region ? Status() : system_error(action);
}

VerbsTrial try_devices(const std::set<std::string>& names) {
  if (const auto verbs = vendor::Verbs::load(); !verbs.ok()) return {Outcome::kNoLibrary, verbs.status().message()};
  const Result<Mapping> memory = Mapping::zeros(kTrialBytes);
  if (!memory.ok()) return {Outcome::kCannotRegister, memory.status().message()};
  VerbsTrial trial;
  for (const std::string& name : names) {
    const Result<vendor::VerbsDevice> device = vendor::VerbsDevice::open(name);
    if (device.ok()) {
      const Status registered = register_with(*device, name, *memory);
      if (!registered.ok()) return {Outcome::kCannotRegister, registered.message()};
      trial = {Outcome::kRegistered};
    } else if (trial.outcome == Outcome::kNotTried) {
      trial = {Outcome::kCannotOpen, device.status().message()};
    }
  }
  return trial;
}

}  // namespace

VerbsTrial try_verbs(const std::vector<RdmaPort>& ports, Duration driver_timeout) {
  std::set<std::string> names;
  for (const RdmaPort& port : ports) {
    if (port.active() && port.manages_nvswitch != true) names.insert(port.device);
  }
  if (names.empty()) return {};
  return call_with_timeout("rw-ask", Deadline::after(driver_timeout), [names] { return try_devices(names); })
      .value_or(VerbsTrial{Outcome::kHung,
                           fmt::format("libibverbs gave no answer within {:g} s", to_seconds(driver_timeout))});
}

}  // namespace rw::topology::net
