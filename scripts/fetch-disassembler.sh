#!/bin/sh
# Puts NVIDIA's cuobjdump and nvdisasm into BUILD/disassembler, for CUDA installations that lack them.
# Usage: fetch-disassembler.sh BUILD
set -eu

target=${1:?usage: fetch-disassembler.sh BUILD}/disassembler
[ -x "$target/nvdisasm" ] && exit 0

download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT
python3 -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all: --retries 1 \
  --target "$download" "nvidia-cuda-cuobjdump>=13,<14" "nvidia-cuda-nvdisasm>=13,<14"
mkdir -p "$target"
install "$download"/nvidia/*/bin/cuobjdump "$download"/nvidia/*/bin/nvdisasm "$target"
