if(NOT RANKWIRE_NVML_INCLUDE_DIR)
  return()
endif()

# It has the real library's name, so that is what the project's dlopen finds in a test that links it.
add_library(fake_nvml SHARED fake_nvml.cpp fake_machines.cpp)
target_include_directories(fake_nvml SYSTEM PUBLIC ${RANKWIRE_NVML_INCLUDE_DIR})
target_include_directories(fake_nvml PUBLIC ${PROJECT_SOURCE_DIR}/tests)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 CXX_VISIBILITY_PRESET default
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
