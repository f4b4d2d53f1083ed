#!/usr/bin/env bash
# Runs a pip command that compiles Rankwire with BUILD's generator and settings, so that a compiler cache has the objects.
#   pip-like-build.sh BUILD PIP SUBCOMMAND ARGUMENT...
set -euo pipefail
cache=$1/CMakeCache.txt
pip=("$2" "$3")
shift 3

# As deep in the source tree as BUILD usually is, since the cache knows files by their relative paths.
settings=(--config-settings=build-dir=build-wheel)
for name in CMAKE_CXX_COMPILER CMAKE_CXX_COMPILER_LAUNCHER RANKWIRE_WERROR RANKWIRE_CUDA_ARCHITECTURES; do
  value=$(sed -n "s/^$name:[A-Z]*=//p" "$cache")
  [[ -z $value ]] || settings+=("--config-settings=cmake.define.$name=$value")
done
CMAKE_GENERATOR=$(sed -n 's/^CMAKE_GENERATOR:INTERNAL=//p' "$cache") \
  CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} exec "${pip[@]}" "${settings[@]}" "$@"
