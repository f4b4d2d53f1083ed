#!/usr/bin/env bash
# Shapes and damages the network of a running slurm-cluster.sh. Nodes go by their numbers.
#
#   slurm-faults.sh reset NODES [MBIT]    repairs everything, and shapes each node's port to MBIT if that is given
#   slurm-faults.sh slow-link A B MBIT    limits what A sends to B; the ports must be shaped
#   slurm-faults.sh slow-node A MBIT      limits what A sends and receives
#   slurm-faults.sh dead-pair A B         makes them lose every packet to each other
#   slurm-faults.sh mtu A BYTES
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
cluster=$(dirname "$(realpath "$0")")/slurm-cluster.sh

# on NODE PROGRAM runs the commands on standard input with ip or tc.
on() { "$cluster" run "$2" -n "node$1" -batch -; }
rate() { echo "rate ${1}mbit burst $(($1 * 250 + 70000)) cburst $(($1 * 250 + 70000)) quantum 60000"; }

case ${1:-} in
reset)
  for node in $(seq "$2"); do
    printf '%s\n' "link set eth0 mtu 1500" "neighbour flush dev eth0 nud all" | on "$node" ip
    "$cluster" run sh -c "tc qdisc del dev v$node root; tc -n node$node qdisc del dev eth0 root" 2>/dev/null || true
    [[ -z ${3:-} ]] || printf '%s\n' "qdisc add dev eth0 root handle 1: htb default 10" \
      "class add dev eth0 parent 1: classid 1:10 htb $(rate "$3")" | on "$node" tc
  done
  ;;
slow-link)
  printf '%s\n' "class add dev eth0 parent 1: classid 1:20 htb $(rate "$4")" \
    "filter add dev eth0 parent 1: protocol ip u32 match ip dst 10.77.0.$3 flowid 1:20" | on "$2" tc
  ;;
slow-node)
  limit="root tbf rate ${3}mbit burst $(($3 * 250 + 70000)) latency 50ms"
  echo "qdisc replace dev eth0 $limit" | on "$2" tc
  echo "qdisc replace dev v$2 $limit" | "$cluster" run tc -batch -
  ;;
dead-pair)
  # Packets for a wrong hardware address are sent, and then vanish.
  echo "neighbour replace 10.77.0.$3 lladdr 02:00:00:00:00:01 dev eth0 nud permanent" | on "$2" ip
  echo "neighbour replace 10.77.0.$2 lladdr 02:00:00:00:00:01 dev eth0 nud permanent" | on "$3" ip
  ;;
mtu)
  echo "link set eth0 mtu $3" | on "$2" ip
  ;;
*)
  echo "usage: see the head of $0" >&2
  exit 2
  ;;
esac
