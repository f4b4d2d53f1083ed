cmake_minimum_required(VERSION 3.22)
project(rankwire VERSION 0.1.0 DESCRIPTION "Exact collectives on proven links" LANGUAGES C CXX)

option(RANKWIRE_TESTS "Build the tests" OFF)
option(RANKWIRE_WERROR "Treat warnings as errors" OFF)
set(RANKWIRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/Targets.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# Lowest layer first. docs/architecture.md says what each is for.
add_subdirectory(src/base)
add_subdirectory(src/vendor)
add_subdirectory(src/vendor/nvidia)
add_subdirectory(src/reduce)
add_subdirectory(src/topology)
add_subdirectory(src/topology/gpu)
add_subdirectory(src/plan)
add_subdirectory(src/schedule)
add_subdirectory(src/control)
add_subdirectory(src/transport)
add_subdirectory(src/transport/gpu)
add_subdirectory(src/execute)
add_subdirectory(src/execute/gpu)
add_subdirectory(src/comm)
add_subdirectory(src/diagnose)
add_subdirectory(src/diagnose/smoke)
add_subdirectory(src/report)
add_subdirectory(src/cli)

include(cmake/Install.cmake)

add_subdirectory(bench/cables EXCLUDE_FROM_ALL)
add_subdirectory(bench/gpu_check EXCLUDE_FROM_ALL)

if(RANKWIRE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
