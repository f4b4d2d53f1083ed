#!/usr/bin/env bash
# Starts two jobs at once under a real launcher, and checks that each finds its own ranks.
#   under_launcher.sh open-mpi|mpich|torchrun PROGRAM
# Exits 77, a skip, if the launcher is not installed.
set -euo pipefail
program=$2
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 RANKWIRE_TIMEOUT=60

case $1 in
  open-mpi) launcher=(mpirun.openmpi --oversubscribe --mca oob_tcp_if_include lo -n) ;;
  mpich) launcher=(mpirun.mpich -localhost 127.0.0.1 -n) ;;
  # Standard error is teed only because Debian 12's torchrun crashes on its own defaults for them.
  torchrun) launcher=(torchrun --redirects 2 --tee 2 --no_python --master_addr 127.0.0.1 --nproc_per_node) ;;
esac
if ! command -v "${launcher[0]}" >/dev/null; then
  echo "skipped: ${launcher[0]} is not installed"
  exit 77
fi

job() {
  local ranks=$1 output scratch port=() status=0
  if [[ ${launcher[0]} == torchrun ]]; then
    port=(--master_port "$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')")
  fi
  scratch=$(mktemp -d) # two launchers that start together race to make their session folder
  output=$(TMPDIR=$scratch timeout 120 "${launcher[@]}" "$ranks" "${port[@]}" "$program") || status=$?
  rm -rf "$scratch"
  ((status == 0)) || { echo "${launcher[0]} exited with $status" && return 1; }
  diff <(sort <<<"$output") <(seq -f "rank %g of $ranks: sum $((ranks * (ranks + 1) / 2))" 0 $((ranks - 1)))
}

job 2 &
other=$!
job 3
wait "$other"
