#include "dropin/real.hpp"

#include <mutex>
#include <set>

namespace rw::dropin {
namespace {

struct Said {
  std::mutex mutex;
  std::set<std::string> subjects;
  std::string refusal;
};

Said& said() {
  static auto* const all = new Said;  // never destroyed: exit handlers call NCCL too
  return *all;
}

}  // namespace

rw_dropin_binding binding;

const char* name_of(rw_nccl_name name) {
  static constexpr std::array kNames = {
#define RW_NCCL_NAME(name) #name,
#include "dropin/names.def"
#undef RW_NCCL_NAME
  };
  return kNames[name];
}

std::optional<std::string> dropin_environment(const char* name) {
  static constexpr std::array<std::pair<std::string_view, const char*>, 3> kDefaults = {
      {{"RANKWIRE_LATE", "warn"}, {"RANKWIRE_LOG", "warn"}, {"RANKWIRE_REDUCTION", "fastest"}}};
  std::optional<std::string> value = process_environment(name);
  for (const auto& [variable, fallback] : kDefaults) {
    if (!value && variable == name) value = fallback;
  }
  return value;
}

void warn(std::string_view text) {
  if (dropin_environment("RANKWIRE_LOG") != "off") Log{LogLevel::kWarn}.write(LogLevel::kWarn, text);
}

void warn_once(const std::string& subject, std::string_view text) {
  std::unique_lock lock(said().mutex);
  if (!said().subjects.insert(subject).second) return;
  lock.unlock();
  warn(text);
}

ncclResult_t result_of(const Error& error) {
  switch (error.code) {
    case RW_ERROR_INVALID_ARGUMENT: return vendor::ncclInvalidArgument;
    case RW_ERROR_SYSTEM:
    case RW_ERROR_UNAVAILABLE: return vendor::ncclSystemError;
    case RW_ERROR_MISMATCH: return vendor::ncclInvalidUsage;
    default: return vendor::ncclRemoteError;
  }
}

ncclResult_t refuse(const Error& error) {
  std::unique_lock lock(said().mutex);
  if (std::exchange(said().refusal, error.message) != error.message) {
    lock.unlock();
    warn(error.message);
  }
  return result_of(error);
}

std::string last_refusal() {
  const std::lock_guard lock(said().mutex);
  return said().refusal;
}

ncclResult_t refuse_lacking(rw_nccl_name name) {
  return refuse(has_nccl() ? make_error(RW_ERROR_MISMATCH, "{} has no function {}; the program needs a newer NCCL",
                                        binding.nccl_path, name_of(name))
                           : make_error(RW_ERROR_MISMATCH, "{} needs NVIDIA's NCCL, and Rankwire runs without it",
                                        name_of(name)));
}

ncclResult_t refuse_handle(rw_nccl_name name) {
  return refuse(
      invalid_argument("{}: a pointer is NULL, or the communicator has not started, or has ended", name_of(name)));
}

int nccl_version() {
  int version = 0;
  if (has_nccl()) call_nccl(RW_ncclGetVersion, &version);
  return version;
}

}  // namespace rw::dropin
