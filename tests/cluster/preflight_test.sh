#!/usr/bin/env bash
# Runs preflight under a real srun on four hosts, healthy and with planted faults. Needs root.
#   preflight_test.sh BUILD
set -euo pipefail
here=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
cluster=$here/slurm-cluster.sh
damage=$here/slurm-faults.sh
scratch=$(mktemp -d)
export CLUSTER_DIR=$scratch/cluster CLUSTER_TTL=900
trap '"$cluster" down; rm -rf "$scratch"' EXIT
PATH=$build/bin:$PATH
"$cluster" up 4

# shellcheck source=tests/cluster/expect.sh
source "$here/expect.sh"

# verdict [WORD...] -- FLAG... runs preflight behind the words, and then prints its outcome in one line. That has the
# nodes' exit statuses, the findings that matter, the tests that ran, and the two lists of nodes.
verdict() {
  local before=()
  while [[ $1 != -- ]]; do before+=("$1") && shift; done
  rm -rf "$scratch/out"
  # shellcheck disable=SC2016 # the inner shell expands these
  timeout 100 "$cluster" run srun -N4 sh -c '"$@"; echo "exit $?"' sh "${before[@]}" rankwire preflight \
    --dump-path "$scratch/out" --report-file-name r --disable-pdf "${@:2}" 2>&1 | tee "$scratch/log"
  python3 - "$scratch" <<'SUMMARY'
import json, pathlib, re, sys
scratch = pathlib.Path(sys.argv[1])
report = json.loads((scratch / "out/r.json").read_text())
statuses = sorted(re.findall(r"^exit (\d+)", (scratch / "log").read_text(), re.M))
findings = [f"{f['code']}:{f.get('direction') or ','.join(f['hosts'])}" for f in report["findings"]
            if f["level"] == "fail" or f["code"].startswith(("slow-", "mtu-", "baseline-"))]
tests = [f"{t['test']}:{t['outcome']}" for t in report["tests"] if t["outcome"] != "skipped"]
lists = [",".join((scratch / f"out/{kind}_nodes.txt").read_text().split()) for kind in ("passing", "failing")]
print("=", ",".join(statuses), "|", *findings, "|", *tests, "| pass", lists[0], "fail", lists[1])
SUMMARY
}
fault=(env "PATH=$build/tests/faulty:$PATH")
small=(--comm-sizes-mb 1 --ring-p2p-sizes-mb 1)
all=node1,node2,node3,node4
without3='pass node1,node2,node4 fail node3$'

expect "every test between nodes, with two ranks on each" 1 "^= 0,0,0,0 \| \|( [a-z0-9-]+:passed){8} \| pass $all fail $" \
  verdict -- --tests inter-allreduce,inter-alltoall,inter-p2p,inter-ring-p2p,latency,allgather,reduce-scatter,link-scan \
  "${small[@]}" --ranks-per-node 2

"$damage" reset 4 800
expect "a healthy shaped cluster" 1 "^= 0,0,0,0 \| \| link-scan:passed " verdict -- --tests link-scan
cp "$scratch/out/r.json" "$scratch/baseline.json"
"$damage" slow-link 4 2 400
expect "a slow link warns" 1 "^= 0,0,0,0 \| slow-link:node4->node2 \|.* pass $all" verdict -- --tests link-scan
"$damage" reset 4 800
"$damage" slow-node 3 400
expect "a slow group brings on the scan, and --strict fails the node" 1 "^= 1,1,1,1 \| slow-node:node3 \|.*link-scan:failed \| $without3" \
  verdict -- --tests inter-allreduce --inter-group-sizes 2 "${small[@]}" --strict
against=(--tests link-scan --baseline "$scratch/baseline.json" --strict)
"$damage" reset 4 800
expect "an unchanged cluster passes against its baseline" 1 "^= 0,0,0,0 \| \|.* pass $all" verdict -- "${against[@]}"
"$damage" reset 4 640
expect "one that is 20% below it fails" 1 "^= 1,1,1,1 \| slow-cluster: \|.* pass  fail $all" verdict -- "${against[@]}"
expect "unless that is tolerated" 1 "^= 0,0,0,0 \| \|" verdict -- "${against[@]}" --tolerance 30

"$damage" reset 4
"$damage" mtu 2 9000
expect "an odd MTU" 1 "^= 0,0,0,0 \| mtu-mismatch:node2 \|" verdict -- --network
expect "each node wrote its own report" 4 '^r-node[1-4]\.md$' ls "$scratch/out/nodes"
"$damage" reset 4
"$damage" dead-pair 1 3
expect "a dead pair at the meeting point, with Primus's prefix and status" 2 \
  "^\[Primus:Preflight\] FAIL|^= 2,2,2,2 \| dead-link:node1,node3 \| link-scan:failed \| $without3" \
  verdict -- --tests link-scan --dist-timeout-sec 5 --primus-compatible
"$damage" reset 4 800
expect "a node that garbles what it sends fails alone" 1 "^= 1,1,1,1 \| wrong-data:node3 \| link-scan:failed \| $without3" \
  verdict "${fault[@]}" FAULT=garble FAULT_RANK=2 -- --tests link-scan
"$damage" reset 4

two=(--tests "inter-allreduce,inter-p2p" "${small[@]}")
went_on="inter-allreduce:failed inter-allreduce:passed inter-p2p:passed"
expect "the others go on without a dead first node" 1 "^= 1,1,1,1 \| dead-rank:node1 \| $went_on \| pass node2,node3,node4 " \
  verdict "${fault[@]}" FAULT=kill FAULT_RANK=1 -- "${two[@]}" --ranks-per-node 2
expect "and without one that hangs" 1 "^= 1,1,1,1 \| stalled-rank:node3 \| $went_on \| $without3" \
  verdict "${fault[@]}" FAULT=stop FAULT_RANK=2 -- "${two[@]}" --dist-timeout-sec 4
expect "and without one that is told to end" 1 "^= 1,1,1,1 \| job-failed:node3 \| ${went_on/failed/unknown} \| $without3" \
  verdict "${fault[@]}" FAULT=terminate FAULT_RANK=2 -- "${two[@]}"
expect "Ctrl-C keeps the results so far" 1 "^= 1,1,1,1 \| interrupted: \| inter-allreduce:unknown link-scan:passed \| pass  fail $" \
  verdict "${fault[@]}" FAULT=interrupt FAULT_RANK=2 -- --tests link-scan,inter-allreduce "${small[@]}"
# shellcheck disable=SC2016 # the inner shell expands these
expect "an absent host is named" 1 "^= 0,2,2,2 \| missing-rank:node3 \| \| pass  fail node3$" \
  verdict sh -c '[ "$(hostname)" = node3 ] || exec "$@"' sh -- --quick --dist-timeout-sec 2
expect "in a section of its own" 1 '^# Distributed Init' cat "$scratch/out/r.md"
summarise
