#!/usr/bin/env bash
# The GPU bundle's one command. docs/hardware.md describes its parts.
#   check-all [PART...]
set -uo pipefail
bin=$(dirname "$(readlink -f "$0")")
export PATH=$bin:$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
readonly most_seconds=470
failed=()

# NCCL and cuBLAS often come only with PyTorch.
if packages=$("${PYTHON:-python3}" -c 'import nvidia; print(list(nvidia.__path__)[0])' 2>/dev/null); then
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$packages/nccl/lib:$packages/cu13/lib:$packages/cublas/lib
fi

# The jobs stay on this host, and neither read nor replace its tuning.
XDG_CONFIG_HOME=$(mktemp -d)
trap 'rm -rf "$XDG_CONFIG_HOME"' EXIT
export XDG_CONFIG_HOME NCCL_SOCKET_IFNAME='=lo' NCCL_IB_DISABLE=1 NCCL_NET_PLUGIN=none NCCL_RAS_ENABLE=0

# run SECONDS COMMAND...
run() {
  local left=$((most_seconds - SECONDS))
  local why="there was no time left for it; run this part alone"
  if ((left > 0)); then
    timeout --kill-after 2 $((left < $1 ? left : $1)) "${@:2}" && return
    why="exit status $?"
    [[ $why != *124 ]] || why="it was cut off at its time limit"
  fi
  echo "FAILED    ${*:2}: $why"
  failed+=("$part")
}

# on_gpus SECONDS COMMAND...: a rank on each GPU, or else two on one, which NCCL must take for different hosts.
on_gpus() {
  # shellcheck disable=SC2016  # each rank has its own RANK
  if ((gpus > 1)); then
    run "$1" rankwire run -n "$gpus" -- "${@:2}"
  else
    run "$1" rankwire run -n 2 -- sh -c 'NCCL_HOSTID=rank-$RANK exec "$@"' sh "${@:2}"
  fi
}

check_part() {
  case $1 in
    kernels) run 120 gpu-check nvml exactness replay failure driver speed cublas ;;
    api) run 120 gpu-check api apart ;;
    nccl | gpus) run 180 gpu-check "$1" ;;
    torch | dropin)
      if ! "${PYTHON:-python3}" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("torch"))'; then
        echo "skipped   PyTorch is not installed"
      elif [[ $1 == torch ]]; then
        run 70 torch-check
      else
        for setting in RANKWIRE_REDUCTION=fastest RANKWIRE_REDUCTION=exact RANKWIRE_NCCL_LIBRARY=none; do
          run 40 env "$setting" "$bin/../python/rankwire/bin/rankwire" exec -- torch-check nccl
        done
      fi
      ;;
    sanitizer)
      command -v compute-sanitizer >/dev/null || { echo "skipped   Compute Sanitizer is not installed" && return; }
      run 40 compute-sanitizer --error-exitcode 1 --report-api-errors no --target-processes all gpu-check brief apart
      for tool in racecheck synccheck; do run 20 compute-sanitizer --error-exitcode 1 --tool "$tool" gpu-check brief; done
      ;;
    tune) on_gpus 60 rankwire tune --max-kib $((gpus > 1 ? 16384 : 2)) ;;
    host)
      for ranks in 4 8 16; do
        if ((ranks > $(nproc))); then
          echo "skipped   $ranks ranks need as many cores"
        else
          run 20 rankwire run -n "$ranks" -- rankwire bench all-reduce --device cpu -b 8 -e 16M -f 8
        fi
      done
      ;;
    *) echo "check-all: there is no part $1" >&2 && exit 2 ;;
  esac
}

gpus=$(timeout 60 gpu-check --count)
parts=("$@")
((${#parts[@]})) || parts=(kernels api nccl gpus torch dropin sanitizer tune host)
for part in "${parts[@]}"; do
  echo "== $part, at $SECONDS s"
  if ((gpus == 0)) && [[ $part =~ ^(torch|dropin|sanitizer|tune)$ ]]; then
    echo "skipped   CUDA shows no GPU"
  else
    check_part "$part"
  fi
done
echo "== ended after $SECONDS s; parts that failed: ${failed[*]:-none}"
((${#failed[@]} == 0))
