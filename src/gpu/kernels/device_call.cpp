#include "gpu/kernels/device_call.hpp"

#include "reduce/types.hpp"

namespace rw::gpu::kernels {

DeviceCall::DeviceCall(const calls::Description& description, int ranks) : calls::Description(description) {
  if (factor == nullptr && out_blocks.table == nullptr) return;
  kept_ = std::make_shared<Kept>();
  const auto keep = [&](calls::Blocks& blocks, std::vector<calls::Extent>& table) {
    if (blocks.table == nullptr) return;
    table.assign(blocks.table, blocks.table + ranks);
    blocks.table = table.data();
  };
  keep(in_blocks, kept_->in_table);
  keep(out_blocks, kept_->out_table);
  if (factor != nullptr) factor = &(kept_->factor = *factor);
}

DeviceCall DeviceCall::of(monitor::Signature signature, const void* in, void* out, int rank, int ranks,
                          DeviceAlgorithm algorithm) {
  calls::Description description;
  description.set(signature, in, out, rank, ranks);
  DeviceCall call(description, ranks);
  call.algorithm = algorithm;
  return call;
}

std::size_t DeviceCall::message_bytes(int ranks) const {
  if (kind() == algorithms::Collective::kAllGatherV) return signature.count * reduce::kTypeBytes[signature.type()];
  return longest_block * (traits().in_per_rank || traits().out_per_rank ? ranks : 1);
}

bool DeviceCall::reads_factor_from(const std::byte* buffer, std::size_t bytes) const {
  if (factor == nullptr || factor->address == nullptr) return false;
  const auto own = reinterpret_cast<std::uintptr_t>(factor->address);
  const auto other = reinterpret_cast<std::uintptr_t>(buffer);
  return std::max(own, other) < std::min(own + reduce::kTypeBytes[factor->type], other + bytes);
}

}  // namespace rw::gpu::kernels
