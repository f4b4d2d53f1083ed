// A failed call to NVML writes nothing, so each answer is read only on success.
#pragma once

#include <optional>

#include "vendor/nvml.hpp"

namespace rw::topology::gpus {

/// The answer of a function whose last parameter receives a T. A structure with a version starts as `answer`.
template <class T>
std::optional<T> ask_with(T answer, auto function, auto... arguments) {
  return vendor::Nvml::query(function, arguments..., &answer) == vendor::NVML_SUCCESS ? std::optional(answer)
                                                                                      : std::nullopt;
}

template <class T>
std::optional<T> ask(auto function, auto... arguments) {
  return ask_with(T{}, function, arguments...);
}

/// The call succeeds even where the field does not.
inline std::optional<unsigned> ask_field(const vendor::Nvml& nvml, vendor::nvmlDevice_t device, unsigned id,
                                         unsigned lane = 0) {
  vendor::nvmlFieldValue_t field{};
  field.fieldId = id;
  field.scopeId = lane;
  if (vendor::Nvml::query(nvml.nvmlDeviceGetFieldValues, device, 1, &field) != vendor::NVML_SUCCESS)
    return std::nullopt;
  return field.nvmlReturn == vendor::NVML_SUCCESS ? std::optional(field.value.uiVal) : std::nullopt;
}

}  // namespace rw::topology::gpus
