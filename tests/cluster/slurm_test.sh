#!/usr/bin/env bash
# Starts jobs under a real srun, with no setting, on four hosts made from namespaces. Needs root.
#   slurm_test.sh BUILD
set -euo pipefail
here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
cluster=$here/slurm-cluster.sh
scratch=$(mktemp -d)
export CLUSTER_DIR=$scratch/cluster CLUSTER_TTL=600
trap '"$cluster" down; rm -rf "$scratch"' EXIT

# Other users run it too, and may not be able to read the build.
chmod 755 "$scratch"
cp -P "$build"/lib/librankwire.so* "$scratch"
cc "$here/../../examples/all_reduce.c" -I"$here/../../include" -L"$scratch" -Wl,-rpath,"$scratch" -lrankwire \
  -o "$scratch/all_reduce"
"$cluster" up 4

# shellcheck source=tests/cluster/expect.sh
source "$here/expect.sh"
under=(timeout 100 "$cluster" run)

sum=$scratch/all_reduce
bench=("$build/bin/rankwire" bench -b 8 -e 2M -f 64 -n 2 -w 1)
expect "even tasks on each node" 8 'of 8: sum 36$' srun -N4 --ntasks-per-node=2 "$sum"
expect "uneven tasks" 4 'of 4: sum 10$' srun -N3 -n4 "$sum"
expect "ranks dealt round the nodes" 6 'of 6: sum 21$' srun -N3 -n6 --distribution=cyclic "$sum"
expect "one node" 3 'of 3: sum 6$' srun -N1 -n3 "$sum"
expect "a step that leaves out the first node" 2 'of 2: sum 3$' srun -N2 --nodelist=node3,node4 "$sum"
if [[ -x $build/tests/bin/dropin_rank ]]; then
  expect "a program for NCCL" 2 'the replays are right' \
    env RANKWIRE_NCCL_LIBRARY=none srun -N2 "$build/bin/rankwire" exec -- "$build/tests/bin/dropin_rank" replay
fi
expect "PMI-2" 4 'of 4: sum 10$' srun --mpi=pmi2 -N2 -n4 "$sum"
# shellcheck disable=SC2016 # the inner shells expand these
{
  expect "two jobs at once on the same nodes" 8 'of 4: sum 10$' \
    sh -c 'srun -N2 -n4 -w node1,node2 "$0" & srun -N2 -n4 -w node1,node2 "$0" && wait $!' "$sum"
  # Rank 0 waits, while rank 1's task first tries as a stranger.
  by_hand='export RANK=$SLURM_PROCID WORLD_SIZE=2 MASTER_ADDR=node1 MASTER_PORT=29500; [ $RANK = 0 ] || "$@" "$0"; exec "$0"'
  expect "MUNGE keeps out another user who knows the job's id" 3 "of 2: sum 3$|is another user's" \
    srun -N2 sh -c "$by_hand" "$sum" setpriv --reuid 54321
  expect "and a rank that cannot reach MUNGE" 3 'of 2: sum 3$|comes by MUNGE.*RANKWIRE_SECRET_FILE' \
    srun -N2 sh -c "$by_hand" "$sum" unshare --mount sh -c 'mount -t tmpfs none /run/munge && "$0"'
  expect "two users join with one job id" 2 'of 2: sum 3$' \
    srun -N2 sh -c 'RANKWIRE_JOB_ID=ours exec setpriv --reuid "$((54321 + SLURM_PROCID))" "$0"' "$sum"
  expect "NNODES and NODE_RANK" 4 '^#  Rank .* on +node[12] ' \
    srun -N2 sh -c 'node=$SLURM_NODEID; exec env -i NNODES=2 NODE_RANK=$node MASTER_ADDR=node1 MASTER_PORT=29400 "$@"' sh \
    "${bench[@]}" --ranks-per-node 2
}
expect "bench with one task a node is one rank a host" 4 '^#  Rank ' srun -N4 "${bench[@]}"
expect "bench starts each node's ranks" 6 '^#  Rank ' srun -N3 "${bench[@]}" --ranks-per-node 2
expect "bench under several tasks a node starts none" 4 '^#  Rank ' srun -N2 -n4 "${bench[@]}"
expect "plan starts each node's ranks, and mixes shared memory with TCP" 3 '"transport": "shm"' \
  srun -N3 "$build/bin/rankwire" plan --json --ranks-per-node 2
expect "preflight meets on all nodes" 1 '4 ranks on 4 hosts' \
  srun -N4 "$build/bin/rankwire" preflight --host --dump-path "$scratch/report"

summarise
