#!/bin/sh
# Drains a node that fails `rankwire smoke check`. In slurm.conf:
#   HealthCheckProgram=/etc/slurm/slurm-health-check.sh
#   HealthCheckInterval=300
PATH=/usr/local/bin:/usr/bin:/bin

# Put your nodes' own numbers here, such as --expected-gpus 8 --expected-rdma-nics 8.
flags=

# slurmd kills this script after 60 s, so the check must end first.
# shellcheck disable=SC2086 # flags holds several words
reason=$(timeout -k 5 45 rankwire smoke check --in-use --rocm-smi-timeout-sec 10 $flags)
status=$?
case $status in
  0) exit 0 ;;
  1) ;;
  124 | 137) reason="the check hung" ;;
  *) exit "$status" ;; # A mistake in the flags must not drain the cluster.
esac

# A node that is out of service already keeps its reason.
sinfo --noheader --nodes="$SLURMD_NODENAME" --format=%T | grep -Eq 'drain|down|fail' && exit 0
scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="rankwire: $reason"
