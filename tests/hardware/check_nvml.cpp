// What the project reads from NVML against what nvidia-smi prints, and what each query answers on this GPU.
#include <algorithm>
#include <cstdio>
#include <sstream>

#include "hardware/checks.hpp"
#include "topology/gpus/gpu_facts.hpp"
#include "topology/host_machine.hpp"
#include "vendor/nvml.hpp"

namespace rw::gpu {
namespace {

Result<std::string> ask_nvidia_smi(const std::string& arguments) {
  FILE* pipe = ::popen(fmt::format("timeout 30 nvidia-smi {} 2>&1", arguments).c_str(), "r");
  if (pipe == nullptr) return system_error("run nvidia-smi");
  std::string text;
  for (char buffer[256]; std::fgets(buffer, sizeof buffer, pipe) != nullptr;) text += buffer;
  if (::pclose(pipe) != 0) return skip("nvidia-smi {}: {}", arguments, text.substr(0, text.find('\n')));
  return text;
}

std::string lower_case(std::string text) {
  std::transform(text.begin(), text.end(), text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

Outcome identities(const topology::gpus::GpuFacts& facts) {
  if (!facts.unreadable.empty()) return require(false, facts.unreadable.front());
  RW_ASSIGN(
      const std::string theirs,
      ask_nvidia_smi("--query-gpu=uuid,name,pci.bus_id,memory.total,driver_version --format=csv,noheader,nounits"));
  std::string ours;
  for (const topology::gpus::NvmlGpu& gpu : facts.gpus) {
    ours += fmt::format("{}, {}, {:0>16}, {}, {}\n", gpu.uuid, gpu.name, gpu.bus_id,
                        gpu.memory_bytes ? std::to_string(*gpu.memory_bytes >> 20) : "[N/A]", facts.driver_version);
  }
  if (lower_case(ours) != lower_case(theirs)) return require(false, fmt::format("read\n{}against\n{}", ours, theirs));
  return fmt::format("UUID, name, bus id and memory of {} GPU(s); driver {}", facts.gpus.size(), facts.driver_version);
}

/// nvidia-smi's matrix has a row "GPUi" for each GPU, with "NV" and a count of links for each one that NVLink reaches.
Outcome nvlink_pairs(const topology::gpus::GpuFacts& facts) {
  if (facts.gpus.size() < 2) return skip("needs 2 GPUs, and this machine has {}", facts.gpus.size());
  RW_ASSIGN(const std::string matrix, ask_nvidia_smi("topo -m"));
  std::vector<std::pair<int, int>> theirs;
  std::istringstream lines(matrix);
  int row = 0;
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("GPU")) continue;
    std::istringstream cells(line);
    std::string cell;
    for (int column = -1; column < std::ssize(facts.gpus) && cells >> cell; ++column) {
      if (column > row && cell.starts_with("NV")) theirs.emplace_back(row, column);
    }
    ++row;
  }
  std::vector<std::string> uuids;
  for (const topology::gpus::NvmlGpu& gpu : facts.gpus) uuids.push_back(gpu.uuid);
  const std::optional<bool> full = topology::full_nvlink(topology::machine_of(facts), uuids);
  return require(
      topology::machine_of(facts).nvlink_pairs() == theirs,
      fmt::format("{} pairs, and {} in nvidia-smi; fully linked: {}", topology::machine_of(facts).nvlink_pairs().size(),
                  theirs.size(), full ? fmt::format("{}", *full) : "unknown"));
}

/// Each query's name, with its value or else its return code.
std::string survey(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  std::vector<std::string> answers;
  const auto note = [&](std::string_view name, vendor::nvmlReturn_t result, const auto& value) {
    answers.push_back(result == vendor::NVML_SUCCESS ? fmt::format("{} {}", name, static_cast<long long>(value))
                                                     : fmt::format("{} [{}]", name, nvml.nvmlErrorString(result)));
  };
  unsigned number = 0;
  unsigned ignored = 0;
  unsigned long long wide = 0;
  note("SM MHz", vendor::Nvml::query(nvml.nvmlDeviceGetClockInfo, device, vendor::NVML_CLOCK_SM, &number), number);
  note("clock events", vendor::Nvml::query(nvml.nvmlDeviceGetCurrentClocksEventReasons, device, &wide), wide);
  note("mW", vendor::Nvml::query(nvml.nvmlDeviceGetPowerUsage, device, &number), number);
  vendor::nvmlTemperature_t heat{vendor::nvmlTemperature_v1, vendor::NVML_TEMPERATURE_GPU, 0};
  note("Celsius", vendor::Nvml::query(nvml.nvmlDeviceGetTemperatureV, device, &heat), heat.temperature);
  note("PCIe generation", vendor::Nvml::query(nvml.nvmlDeviceGetCurrPcieLinkGeneration, device, &number), number);
  note("of", vendor::Nvml::query(nvml.nvmlDeviceGetMaxPcieLinkGeneration, device, &number), number);
  note("PCIe width", vendor::Nvml::query(nvml.nvmlDeviceGetCurrPcieLinkWidth, device, &number), number);
  note("of", vendor::Nvml::query(nvml.nvmlDeviceGetMaxPcieLinkWidth, device, &number), number);
  note("uncorrected ECC",
       vendor::Nvml::query(nvml.nvmlDeviceGetTotalEccErrors, device, vendor::NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
                           vendor::NVML_VOLATILE_ECC, &wide),
       wide);
  note("failed remap",
       vendor::Nvml::query(nvml.nvmlDeviceGetRemappedRows, device, &ignored, &ignored, &ignored, &number), number);
  vendor::nvmlGpuFabricInfoV_t fabric{};
  fabric.version = vendor::nvmlGpuFabricInfo_v2;
  note("fabric state", vendor::Nvml::query(nvml.nvmlDeviceGetGpuFabricInfoV, device, &fabric), fabric.state);

  for (const auto& [name, id] : {std::pair("recovery action", vendor::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION),
                                 std::pair("NVLinks", vendor::NVML_FI_DEV_NVLINK_LINK_COUNT)}) {
    vendor::nvmlFieldValue_t field{};
    field.fieldId = id;
    const vendor::nvmlReturn_t result = vendor::Nvml::query(nvml.nvmlDeviceGetFieldValues, device, 1, &field);
    note(name, result == vendor::NVML_SUCCESS ? field.nvmlReturn : result, field.value.uiVal);
  }
  vendor::nvmlEnableState_t up{};
  vendor::nvmlIntNvLinkDeviceType_t far_end{};
  vendor::nvmlPciInfo_t far_pci{};
  note("link 0 up", vendor::Nvml::query(nvml.nvmlDeviceGetNvLinkState, device, 0U, &up), up);
  note("its far end's type", vendor::Nvml::query(nvml.nvmlDeviceGetNvLinkRemoteDeviceType, device, 0U, &far_end),
       far_end);
  note("and bus", vendor::Nvml::query(nvml.nvmlDeviceGetNvLinkRemotePciInfo, device, 0U, &far_pci), far_pci.bus);
  return fmt::format("{}", fmt::join(answers, ", "));
}

Outcome survey_under_load(const Gpu& gpu, const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  constexpr std::size_t kBytes = std::size_t{512} << 20;
  RW_ASSIGN(const vendor::cuda::DeviceMemory memory, gpu.allocate_filled(2 * kBytes, ordinary_values(RW_U8, 1 << 20)));
  const Enqueue copy = [&] {
    return gpu.enqueue_copy(vendor::cuda::pointer_to(memory) + kBytes, vendor::cuda::pointer_to(memory), kBytes);
  };
  // Power is an average over a second, so the load starts well before the queries, and goes on during them.
  for (const Deadline warm = Deadline::after(std::chrono::milliseconds(1500)); !warm.passed();) {
    RW_TRY(gpu.seconds_of(copy).status());
  }
  for (int i = 0; i < 500; ++i) RW_TRY(copy());
  std::string answers = survey(nvml, device);
  RW_TRY(gpu.wait(gpu.stream()));
  return answers;
}

std::string peer_status_with_itself(const vendor::Nvml& nvml, vendor::nvmlDevice_t device) {
  vendor::nvmlGpuP2PStatus_t status = vendor::NVML_P2P_STATUS_UNKNOWN;
  const vendor::nvmlReturn_t result =
      vendor::Nvml::query(nvml.nvmlDeviceGetP2PStatus, device, device, vendor::NVML_P2P_CAPS_INDEX_NVLINK, &status);
  return fmt::format("{}, with status {} (0 is OK)", nvml.nvmlErrorString(result), static_cast<int>(status));
}

Status add_rows(const Gpu& gpu, Table& table) {
  RW_ASSIGN(const vendor::Nvml nvml, vendor::Nvml::load());
  RW_ASSIGN(const topology::gpus::GpuFacts facts, topology::gpus::read_gpu_facts(nvml));
  table.check("NVML against nvidia-smi: GPUs", identities(facts));
  table.check("NVML against nvidia-smi: NVLink", nvlink_pairs(facts));

  const std::string& uuid = gpu.device().uuid();
  if (std::any_of(facts.gpus.begin(), facts.gpus.end(), [](const topology::gpus::NvmlGpu& each) { return each.mig; })) {
    return skip("a MIG instance's UUID is not that of its GPU");
  }
  vendor::nvmlDevice_t device = nullptr;
  RW_TRY(RW_NVML(nvml, nvmlDeviceGetHandleByUUID, uuid.c_str(), &device));
  vendor::nvmlDevice_t by_prefix = nullptr;
  table.measure(
      "NVML: lookup by UUID prefix",
      std::string(nvml.nvmlErrorString(nvml.nvmlDeviceGetHandleByUUID(uuid.substr(0, 12).c_str(), &by_prefix))));
  table.measure("NVML: NVLink from a GPU to itself", peer_status_with_itself(nvml, device));
  table.measure("NVML: idle", survey(nvml, device));
  table.measure("NVML: under load", survey_under_load(gpu, nvml, device));
  return {};
}

}  // namespace

void check_nvml(const Gpu& gpu, Table& table) {
  if (const Status status = add_rows(gpu, table); !status.ok()) table.check("NVML", status);
}

}  // namespace rw::gpu
