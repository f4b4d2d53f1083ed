#!/usr/bin/env bash
# The drop-in under its real clients, from PyPI: CUDA builds of torch, and the NCCL wrappers of vLLM and SGLang.
# They take about 12 GB under BUILD/clients.
#   run.sh BUILD
set -euo pipefail
build=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/cluster/expect.sh
source "$here/../../cluster/expect.sh"
rankwire=$build/bin/rankwire
clients=$build/clients
uv=("$here/../../../scripts/python-tool.sh" "$build" uv --quiet)
export UV_NATIVE_TLS=1
unset LD_LIBRARY_PATH

"${uv[@]}" pip install --upgrade --no-deps --target "$clients/newest" nvidia-nccl-cu13 vllm sglang
exports() { nm -D --defined-only --format=just-symbols "$1" | sort; }
expect "it exports what the newest NCCL does" 0 . \
  diff <(exports "$build/lib/rankwire/libnccl.so.2") <(exports "$clients/newest/nvidia/nccl/lib/libnccl.so.2")

for torch in 'torch==2.10.*' torch; do
  folder=$clients/${torch//[=*]/}
  python=$folder/bin/python
  [[ -x $python ]] || "${uv[@]}" venv --python python3 "$folder"
  "${uv[@]}" pip install --upgrade --python "$python" "$torch" numpy
  own=$("$python" "$here/import_torch.py" | tail -1)
  expect "$torch gets its own NCCL behind the drop-in" 2 "^(drop-in|$own)\$" "$rankwire" exec -- "$python" "$here/import_torch.py"
  expect "$torch loads with no NCCL" 2 '^(drop-in|23007)$' env RANKWIRE_NCCL_LIBRARY=none "$rankwire" exec -- "$python" "$here/import_torch.py"
done

replay=("$rankwire" exec -- "$build/tests/bin/dropin_rank" replay)
expect "under mpirun" 2 'the replays are right' mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 "${replay[@]}"
expect "under torchrun" 2 'the replays are right' "$rankwire" exec -- \
  "$folder/bin/torchrun" --standalone --local-addr 127.0.0.1 --nproc-per-node 2 --no-python "${replay[@]:3}"

fakes=$build/tests/fakes/nvidia
for server in vllm sglang; do
  for nccl in "$fakes/libnccl.so.2" none; do
    scratch=$(mktemp -d)
    expect "$server's wrapper, with the NCCL ${nccl##*/}" 2 'Rankwire made the calls' \
      env RANKWIRE_NCCL_LIBRARY="$nccl" LD_PRELOAD="$fakes/libcuda.so.1 $build/tests/fakes/nvml/libnvidia-ml.so.1" FAKE_CUDA_GPUS=2 FAKE_NVML=pcie \
      "$rankwire" run -n 2 -- "$rankwire" exec -- "$python" "$here/wrapper_rank.py" "$clients/newest" "$server" "$scratch"
    rm -r "$scratch"
  done
done
summarise
