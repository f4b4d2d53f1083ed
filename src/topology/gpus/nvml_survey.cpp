#include "topology/gpus/nvml_survey.hpp"

#include <memory>
#include <mutex>

#include "topology/gpus/gpu_facts.hpp"
#include "util/call_with_timeout.hpp"
#include "vendor/nvml.hpp"

namespace rw::topology::gpus {
namespace {

/// Shared, because the reading thread may outlive the caller.
struct Progress {
  std::mutex mutex;
  std::string step = "starting";
};

NvmlSurvey read_everything(Progress& progress) {
  const auto on_step = [&](std::string step) {
    const std::lock_guard lock(progress.mutex);
    progress.step = std::move(step);
  };
  const Result<vendor::Nvml> nvml = vendor::Nvml::load();
  Result<GpuFacts> facts = nvml.ok() ? read_gpu_facts(*nvml, on_step) : nvml.status();
  if (!facts.ok()) return {DriverState::kUnavailable, facts.status().message()};
  NvmlSurvey survey = {DriverState::kAnswered, "", std::move(*facts)};
  for (const NvmlGpu& gpu : survey.facts.gpus) {
    on_step(fmt::format("reading the health of GPU {}", gpu.index));
    survey.health.push_back(read_nvml_health(*nvml, gpu));
  }
  return survey;
}

}  // namespace

NvmlSurvey survey_nvml(Duration driver_timeout) {
  const auto progress = std::make_shared<Progress>();
  std::optional<NvmlSurvey> survey =
      call_with_timeout("rw-nvml", Deadline::after(driver_timeout), [progress] { return read_everything(*progress); });
  if (survey) return std::move(*survey);
  const std::lock_guard lock(progress->mutex);
  return {DriverState::kHung,
          fmt::format("NVML gave no answer within {:g} s, while {}", to_seconds(driver_timeout), progress->step)};
}

}  // namespace rw::topology::gpus
