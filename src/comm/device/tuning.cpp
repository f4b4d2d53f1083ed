#include "comm/device/tuning.hpp"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "util/digest.hpp"

namespace rw::comm::device {
namespace {

using Json = nlohmann::ordered_json;

/// A hundred times what is written.
constexpr std::uintmax_t kMaxFileBytes = 128 << 10;

/// What the files of one machine's names start with, whatever its software.
std::string stem_of(const TuningKey& key) {
  return fmt::format("gpu-limits-{:08x}-", mix(digest_of(key.wiring), digest_of(key.gpu)) >> 32);
}

Json key_json(const TuningKey& key) {
  return {{"wiring", key.wiring}, {"gpu", key.gpu}, {"driver", key.driver}, {"nccl", key.nccl}};
}

Result<std::uint64_t> limit_in(const nlohmann::json& stored, const char* name) {
  const nlohmann::json& limit = stored.at("own_up_to_bytes").at(name);
  if (limit.is_null()) return plan::GpuLimits::kEverySize;
  if (limit.is_number_unsigned()) return limit.get<std::uint64_t>();
  return make_error(RW_ERROR_MISMATCH, "its limit for {} is neither a number of bytes nor null", name);
}

Status parse(std::istream& file, const TuningKey& key, plan::GpuLimits& limits) try {
  const nlohmann::json stored = nlohmann::json::parse(file);
  if (stored.at("schema") != 1) return make_error(RW_ERROR_MISMATCH, "its schema is not 1");
  const Json wanted = key_json(key);
  for (const auto& [name, value] : wanted.items()) {
    if (stored.at("key").at(name) != value.get<std::string>())
      return make_error(RW_ERROR_MISMATCH, "it was made for another {}", name);
  }
  plan::GpuLimits read = limits;
  for (std::size_t i = 0; i < plan::GpuLimits::kKinds.size(); ++i) {
    RW_ASSIGN(read.own_up_to_bytes[i], limit_in(stored, algorithms::traits_of(plan::GpuLimits::kKinds[i]).name));
  }
  RW_ASSIGN(read.own_exact_up_to_bytes, limit_in(stored, plan::GpuLimits::kExactName));
  read.is_tuned = true;
  limits = std::move(read);
  return {};
} catch (const nlohmann::json::parse_error& error) {
  return make_error(RW_ERROR_MISMATCH, "it is damaged at byte {}", error.byte);
} catch (const nlohmann::json::exception&) {
  return make_error(RW_ERROR_MISMATCH, "it lacks a field that a tuning has");
}

Status load(const std::filesystem::path& path, const TuningKey& key, plan::GpuLimits& limits) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(path, error);  // It refuses a pipe, which could block.
  if (error) return make_error(RW_ERROR_SYSTEM, "it cannot be read: {}", error.message());
  if (bytes > kMaxFileBytes) return make_error(RW_ERROR_MISMATCH, "it is over {} KiB long", kMaxFileBytes >> 10);
  std::ifstream file(path);
  return file ? parse(file, key, limits) : system_error("open it");
}

}  // namespace

Result<std::string> tuning_path(const TuningKey& key, const Environment& environment) {
  // XDG's rule: a relative path counts as unset.
  std::filesystem::path folder = environment("XDG_CONFIG_HOME").value_or("");
  if (!folder.is_absolute()) folder = std::filesystem::path(environment("HOME").value_or("")) / ".config";
  if (!folder.is_absolute()) return make_error(RW_ERROR_UNAVAILABLE, "neither XDG_CONFIG_HOME nor HOME is set");
  const std::uint64_t software = mix(digest_of(key.driver), digest_of(key.nccl));
  return (folder / "rankwire" / fmt::format("{}{:08x}.json", stem_of(key), software >> 32)).string();
}

std::string tuning_text(const TuningKey& key, const plan::GpuLimits& limits) {
  Json sizes;
  for (const auto& [name, limit] : limits.by_name())
    sizes[name] = limit == plan::GpuLimits::kEverySize ? Json() : Json(limit);
  const Json stored = {{"schema", 1}, {"key", key_json(key)}, {"own_up_to_bytes", sizes}};
  return stored.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Status read_tuning(const TuningKey& key, const Environment& environment, plan::GpuLimits& limits) {
  const Result<std::string> path = tuning_path(key, environment);
  if (!path.ok()) return {};
  const auto ignored = [](const std::string& file, const std::string& why) {
    return make_error(RW_ERROR_MISMATCH, "the tuning in {} is ignored, because {}", file, why);
  };
  std::error_code error;
  if (std::filesystem::exists(*path, error)) {
    const Status loaded = load(*path, key, limits);
    return loaded.ok() ? Status() : ignored(*path, loaded.message());
  }
  std::filesystem::directory_iterator entry(std::filesystem::path(*path).parent_path(), error);
  for (; !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (entry->path().filename().string().starts_with(stem_of(key)) && entry->path().extension() == ".json")
      return ignored(entry->path(), "it was made for another driver or version of NCCL");
  }
  return {};
}

}  // namespace rw::comm::device
