#include "rankwire/measure/link_survey.hpp"

#include <tuple>

namespace rw::tool::measure {
namespace {

void add_use(std::vector<LinkUse>& uses, const LinkUse& use) {
  for (LinkUse& known : uses) {
    if (std::tie(known.transport, known.reason, known.host) == std::tie(use.transport, use.reason, use.host)) {
      known.pairs += use.pairs;
      return;
    }
  }
  uses.push_back(use);
}

}  // namespace

Result<std::vector<LinkUse>> survey_links(const devices::Team& job, const std::string& own_host, Memory memory) {
  RW_ASSIGN(const std::vector<std::string> hosts, job.gather(own_host));
  std::vector<LinkUse> own;
  for (int peer = job.rank() + 1; peer < job.size(); ++peer) {
    const bool on_host = memory == Memory::kHost;
    add_use(own, {on_host ? rw_comm_transport(job.handle(), peer) : rw_comm_device_transport(job.handle(), peer),
                  on_host ? rw_comm_transport_reason(job.handle(), peer) : rw_comm_device_reason(job.handle()),
                  hosts[peer] == own_host ? own_host : "", 1});
  }
  RW_ASSIGN(const auto everyones, job.gather(own));
  std::vector<LinkUse> all;
  for (const std::vector<LinkUse>& uses : everyones) {
    for (const LinkUse& use : uses) add_use(all, use);
  }
  return all;
}

}  // namespace rw::tool::measure
