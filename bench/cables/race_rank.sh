#!/usr/bin/env bash
# One rank of netns-cluster.sh's switch. It times an all-reduce by Rankwire, Gloo and Open MPI, each on the shaped rail.
#   race_rank.sh RANKWIRE OPEN_MPI_PREFIX PYTHON BYTES CALLS
set -euo pipefail
program=$1 mpi=$2 python=$3 bytes=$4 calls=$5

RANKWIRE_INTERFACES=data0 "$program" bench -b "$bytes" -e "$bytes" -w 2 -n "$calls"
GLOO_SOCKET_IFNAME=data0 OMP_NUM_THREADS=1 "$python" "$(dirname "$0")/gloo_rank.py" "$bytes" "$calls"
[[ $RANK == 0 ]] || exit 0

# mpirun starts its own ranks. This takes the place of ssh.
cat >"$SCRATCH/enter" <<'ENTER'
#!/bin/bash
host=host$((${1##*.} - 1))
exec ip netns exec "$host" unshare --uts sh -c "hostname $host; ${*:2}"
ENTER
chmod +x "$SCRATCH/enter"
hosts=$(seq -s , -f "10.0.0.%g:$LOCAL_WORLD_SIZE" $((WORLD_SIZE / LOCAL_WORLD_SIZE)))
export PRTE_MCA_plm_ssh_agent=$SCRATCH/enter PRTE_MCA_prte_if_include=mgmt0 TMPDIR=$SCRATCH
"$mpi/bin/mpirun" --allow-run-as-root --host "$hosts" -n "$WORLD_SIZE" --bind-to none --mca mpi_yield_when_idle 1 \
  --mca pml ob1 --mca btl sm,tcp,self --mca btl_tcp_if_include data0 "$mpi/mpi_rank" "$bytes" "$calls"
