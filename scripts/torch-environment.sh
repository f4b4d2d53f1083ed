#!/usr/bin/env bash
# Makes BUILD/torch/VERSION, a Python environment with that minor version of torch, unless it is there.
#   torch-environment.sh BUILD VERSION [PACKAGE...]
set -euo pipefail
build=$1
version=$2
shift 2
prefix=$(realpath -m "$build/torch/$version")
uv=("$(dirname "$0")/python-tool.sh" "$build" uv --quiet)
export UV_NATIVE_TLS=1 # trust the certificates that the system does

if [[ ! -x $prefix/bin/torchrun ]]; then
  rm -rf "$prefix"
  # PyPI's torch brings 5 GB of CUDA with it. conda-forge has builds for the CPU, though not of every version.
  python=$(python3 -c 'import sys; print(*sys.version_info[:2], sep=".")')
  if ! micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge --no-pyc \
    "python=$python" "pytorch=$version.*=cpu_generic*" &>/dev/null; then
    rm -rf "$prefix"
    "${uv[@]}" venv --python python3 "$prefix"
    "${uv[@]}" pip install --python "$prefix/bin/python" "torch==$version.*"
  fi
fi
"${uv[@]}" pip install --python "$prefix/bin/python" numpy pytest "$@"
