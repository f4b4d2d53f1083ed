#!/usr/bin/env bash
# Leaves in BUILD/wheel a wheel that holds every library that it links to, bar those of the C and C++ runtimes.
#   build-wheel.sh BUILD
set -euo pipefail
build=$(realpath "$1")
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

scripts/python-tool.sh "$build" scripts/pip-like-build.sh "$build" pip wheel --no-deps --wheel-dir "$scratch" .
rm -rf "$build/wheel"
scripts/python-tool.sh "$build" auditwheel repair --wheel-dir "$build/wheel" "$scratch"/*.whl 2>"$scratch/log" ||
  { cat "$scratch/log" >&2 && exit 1; }
ls "$build"/wheel/*.whl
