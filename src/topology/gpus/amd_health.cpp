#include "topology/gpus/kfd.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "topology/system/pci_gpus.hpp"
#include "topology/system/pci_tree.hpp"
#include "topology/system/system_root.hpp"
#include "util/text.hpp"

namespace rw::topology::gpus {
namespace {

std::string device_path(const std::string& bus_id) { return "/sys/bus/pci/devices/" + bus_id; }

std::optional<unsigned> scaled(std::optional<std::uint64_t> value, std::uint64_t unit) {
  return value ? std::optional(static_cast<unsigned>(*value / unit)) : std::nullopt;
}

/// Each block of the chip has a file, such as umc_err_count, with the lines "ue: N" and "ce: N".
void read_errors(const system::SystemRoot& root, const std::string& ras, GpuHealth& health) {
  for (const std::string& name : root.list(ras)) {
    if (!name.ends_with("_err_count") && !name.starts_with("aca_")) continue;
    const std::string counts = root.text(ras + name);
    const auto add = [&](std::optional<std::uint64_t>& total, const char* key) {
      if (const auto count = system::leading_number(system::value_after(counts, key)))
        total = total.value_or(0) + *count;
    };
    add(health.uncorrected_errors, "ue:");
    add(health.corrected_errors, "ce:");
  }
}

/// A line for each bad page, which ends in R once it is retired, P while that is pending, and F if it failed.
void read_bad_pages(const system::SystemRoot& root, const std::string& path, GpuHealth& health) {
  if (!root.exists(path)) return;
  const std::string text = root.text(path);
  const std::vector<std::string_view> pages = split(text, '\n');
  const auto any = [&](char flag) {
    return std::ranges::any_of(pages, [&](std::string_view page) { return page.ends_with(flag); });
  };
  health.repairs = pages.size();
  health.repair_pending = any('P');
  health.repair_failed = any('F');
}

/// KFD lists every process under every GPU, so only one that holds memory counts.
std::optional<std::vector<GpuProcess>> read_processes(const system::SystemRoot& root, std::uint64_t gpu_id) {
  constexpr const char* kProcesses = "/sys/class/kfd/kfd/proc";
  if (!root.exists(kProcesses)) return std::nullopt;
  std::vector<GpuProcess> processes;
  for (const std::string& name : root.list(kProcesses)) {
    const auto pid = system::leading_number(name);
    const auto bytes = root.number(fmt::format("{}/{}/vram_{}", kProcesses, name, gpu_id));
    if (pid && bytes > 0U) processes.push_back({static_cast<int>(*pid), bytes});
  }
  return processes;
}

/// Only version 1.3 of the gpu_metrics table (MI200, and Radeons since RDNA 2) gives causes that mean the same on every
/// chip. Some firmware always sets the hot spot's bit, so that is left to the sensors.
std::optional<bool> firmware_throttles_for_heat(const system::SystemRoot& root, const std::string& metrics) {
  constexpr std::uint16_t kVersion = 0x0301;
  constexpr off_t kVersionOffset = 2;
  constexpr off_t kCausesOffset = 112;
  constexpr std::uint64_t kHeat = 0xFFFFULL << 32 & ~(1ULL << 36);
  if (system::number_at<std::uint16_t>(root, metrics, kVersionOffset) != kVersion) return std::nullopt;
  const auto causes = system::number_at<std::uint64_t>(root, metrics, kCausesOffset);
  return causes && *causes != UINT64_MAX ? std::optional((*causes & kHeat) != 0) : std::nullopt;
}

/// The firmware slows a GPU whose edge, hot spot or memory reaches its critical temperature.
void read_sensors(const system::SystemRoot& root, const std::string& device, GpuHealth& health) {
  std::optional<bool> too_hot = firmware_throttles_for_heat(root, device + "/gpu_metrics");
  for (const std::string& monitor : root.list(device + "/hwmon")) {
    const auto sensor = [&](const std::string& file) {
      return root.number(fmt::format("{}/hwmon/{}/{}", device, monitor, file));
    };
    for (const std::string place : {"temp1", "temp2", "temp3"}) {
      const auto now = sensor(place + "_input");
      const auto critical = sensor(place + "_crit");
      health.temperature_c = std::max(health.temperature_c, scaled(now, 1000));
      if (now && critical > 0U) too_hot = too_hot == true || now >= critical;
    }
    health.power_w = scaled(sensor("power1_average"), 1'000'000);
    if (!health.power_w) health.power_w = scaled(sensor("power1_input"), 1'000'000);
    health.clock_mhz = scaled(sensor("freq1_input"), 1'000'000);
  }
  if (too_hot) health.slowdowns = std::vector<std::string>(*too_hot ? 1 : 0, "heat");
  health.busy_percent = scaled(root.number(device + "/gpu_busy_percent"), 1);
}

/// From text such as "16.0 GT/s PCIe".
std::optional<unsigned> generation_in(const system::SystemRoot& root, const std::string& path) {
  constexpr std::array<std::uint64_t, 6> kTransfers = {2, 5, 8, 16, 32, 64};
  const auto* const found = std::ranges::find(kTransfers, root.number(path).value_or(0));
  return found != kTransfers.end() ? std::optional<unsigned>(found - kTransfers.begin() + 1) : std::nullopt;
}

/// The chip has a PCIe switch inside, and the GPU's link to that is always at its best. The one to the slot is above.
PcieLink read_link(const system::SystemRoot& root, const std::string& bus_id) {
  const std::optional<system::PciPlace> place = system::read_pci_place(root, "/sys/bus/pci/devices", bus_id);
  if (!place) return {};
  const std::vector<std::string>& chain = place->chain;
  std::size_t top = chain.size() - 1;
  while (top > 1 && root.text(device_path(chain[top - 1]) + "/vendor") == "0x1002") --top;
  const std::string card = device_path(chain[top]);
  PcieLink link = {system::read_link_width(root, card + "/current_link_width"),
                   system::read_link_width(root, card + "/max_link_width"),
                   generation_in(root, card + "/current_link_speed"), generation_in(root, card + "/max_link_speed")};
  link.max_width = system::fit_to_slot(root, chain[top], link.width, link.max_width);
  if (const auto slot = generation_in(root, device_path(chain[top - 1]) + "/max_link_speed")) {
    link.max_generation = std::min(link.max_generation, slot);
  }
  return link;
}

}  // namespace

GpuHealth read_amd_health(const system::SystemRoot& root, const KfdGpu& gpu) {
  const std::string device = device_path(gpu.bus_id);
  GpuHealth health = {gpu.bus_id, root.text(device + "/vbios_version")};
  health.used_bytes = root.number(device + "/mem_info_vram_used");
  if (const auto total = root.number(device + "/mem_info_vram_total"); total && health.used_bytes) {
    health.free_bytes = *total - std::min(*total, *health.used_bytes);
  }
  health.processes = read_processes(root, gpu.id);
  read_errors(root, device + "/ras/", health);
  read_bad_pages(root, device + "/ras/gpu_vram_bad_pages", health);
  read_sensors(root, device, health);
  health.link = read_link(root, gpu.bus_id);
  return health;
}

}  // namespace rw::topology::gpus
