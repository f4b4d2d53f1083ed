#include "comm/device/gpu_bootstrap.hpp"

#include <set>

namespace rw::comm::device {

Result<std::optional<Error>> GpuBootstrap::vote(const Status& own) const {
  RW_ASSIGN(std::optional<Communicator::Veto> veto, communicator_.vote(own, kCall));
  if (!veto) return std::optional<Error>();
  if (veto->error.cause == ErrorCause::kWrongBytes && !veto->error.ranks.empty())
    veto->error.message += " from " + communicator().numbers().name(veto->error.ranks);
  std::set<int> ranks(veto->error.ranks.begin(), veto->error.ranks.end());
  ranks.insert(veto->rank);
  veto->error.ranks.assign(ranks.begin(), ranks.end());
  return std::optional(
      in_context(fmt::format("on rank {}, ", communicator().numbers()(veto->rank)), std::move(veto->error)));
}

}  // namespace rw::comm::device
