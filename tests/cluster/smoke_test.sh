#!/usr/bin/env bash
# Runs the workflow of docs/smoke.md, as it is written there, under a real SLURM on four hosts. Needs root.
#   smoke_test.sh BUILD
set -euo pipefail
here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
cluster=$here/slurm-cluster.sh
scratch=$(mktemp -d)
export CLUSTER_DIR=$scratch/cluster CLUSTER_TTL=600
trap '"$cluster" down; rm -rf "$scratch"' EXIT
cd "$scratch"

# The same program, but node3 has the fault that FAULT names.
mkdir bin
cat >bin/rankwire <<SCRIPT
#!/bin/sh
[ "\$1" = smoke ] || exec "$build/bin/rankwire" "\$@" --tests inter-allreduce --comm-sizes-mb 1 --disable-pdf
case \$SLURMD_NODENAME:\$FAULT in
  node3:unfit) set -- "\$@" --expected-gpus 1 ;;
  node3:silent | node1:no-first) exit 0 ;;
  node3:drift) export LD_LIBRARY_PATH="$scratch/old" ;;
esac
exec "$build/bin/rankwire" "\$@" --wait-timeout-sec 6
SCRIPT
chmod +x bin/rankwire
mkdir old
touch old/librccl.so.1.0.50000
ln -s librccl.so.1.0.50000 old/librccl.so.1
# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^#!\/bin\/bash/,/^```/{/^```/!p}' "$here/../../docs/smoke.md" >workflow.sh

# The example as it is, but for where the program is. A file makes node2 unfit.
cat >bin/check <<SCRIPT
#!/bin/sh
[ -e "$scratch/unfit" ] || exit 0
[ "\$SLURMD_NODENAME" != node2 ] || set -- "\$@" --expected-gpus 1
exec "$build/bin/rankwire" "\$@"
SCRIPT
sed "s|rankwire smoke check --in-use|$scratch/bin/check smoke check --in-use|; s|^PATH=|export SLURM_CONF=$CLUSTER_DIR/slurm.conf PATH=|" \
  "$here/../../examples/cluster/slurm-health-check.sh" >bin/health
chmod +x bin/check bin/health

CLUSTER_CONF=$'HealthCheckInterval=2\nHealthCheckProgram='$scratch/bin/health "$cluster" up 4
# shellcheck source=tests/cluster/expect.sh
source "$here/expect.sh"
under=(env PATH="$scratch/bin:$PATH" timeout 150 "$cluster" run env)
workflow=(salloc -N4 bash workflow.sh)

expect "healthy nodes all pass, and preflight gets all of them" 2 '4 of 4 nodes passed$|4 ranks on 4 hosts' "${workflow[@]}"
without_node3='3 of 4 nodes passed; failing: node3$|3 ranks on 3 hosts'
# srun may drop the last lines of a step that it kills.
expect "an unfit node is left out, even where a failure kills the step" 2 '^some nodes are unfit|3 ranks on 3 hosts' \
  FAULT=unfit SLURM_KILL_BAD_EXIT=1 "${workflow[@]}"
expect "a node that drifts is left out" 3 "$without_node3|rccl is 1.0.50000 on node3" FAULT=drift "${workflow[@]}"
expect "several tasks on a node screen it once" 3 'status=PASS|2 of 2 nodes passed$' srun -N2 -n6 rankwire smoke
expect "run and aggregate as two steps" 1 '4 of 4 nodes passed$' \
  salloc -N4 sh -c 'srun rankwire smoke run && rankwire smoke aggregate'
expect "a silent node is left out, though it passed last time" 3 "$without_node3|node3: it left no result" \
  FAULT=silent "${workflow[@]}"
expect "another node judges when the first is silent" 2 '3 of 4 nodes passed; failing: node1$|3 ranks on 3 hosts' \
  FAULT=no-first "${workflow[@]}"
touch unfit
expect "the health check drains the unfit node alone, with the reason" 1 '^node2 rankwire: missing-gpu' \
  sh -c 'until sinfo -hR | grep -q .; do sleep 1; done; sleep 3; sinfo -hR -o "%N %E"'
summarise
