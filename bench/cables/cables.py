#!/usr/bin/env python3
"""Measures all-reduce on rings of network namespaces against one link's own rate, and start-up and planning at scale.

Every rail is shaped to one rate. In each ring, iperf3 first measures one link in one direction, and `rankwire bench`
then times a checked 16 MiB f32 all-reduce. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BED = Path(__file__).resolve().parents[2] / "tests/cluster/netns-cluster.sh"

# What each host runs. The first two along the cables share cable 0, whose far end is 10.1.0.2.
ON_EACH_HOST = """
set -e
read -r near far _ <<<"$CABLE_ORDER"
[[ $RANK != "$far" ]] || iperf3 --server --one-off >/dev/null
if [[ $RANK == "$near" ]]; then
  until iperf3 --client 10.1.0.2 --time 3 --omit 1 --json >"$SCRATCH/link" && ! grep -q '"error"' "$SCRATCH/link"; do
    sleep 0.1
  done
fi
"$0" bench -b 16M -e 16M -w 2 -n "$1"
cat "$SCRATCH/link"
"""


@dataclass
class Rates:
    """In 10^9 bytes a second."""

    link: float
    bus: float


def run_ring(program: Path, arguments: argparse.Namespace, hosts: int, rails: int, reduction: str) -> Rates:
    settings = {"NET_MBIT": arguments.mbit, "NET_RAILS": rails, "NET_SHUFFLE": hosts, "RANKWIRE_REDUCTION": reduction}
    command = [str(BED), "ring", str(hosts), "bash", "-c", ON_EACH_HOST, str(program), str(arguments.calls)]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    row = re.search(r"^ *16777216 .*", result.stdout, re.MULTILINE)
    if result.returncode != 0 or row is None:
        sys.exit(f"the ring of {hosts} failed:\n{result.stdout}{result.stderr}")
    columns = row[0].split()
    microseconds = (float(columns[5]) + float(columns[9])) / 2  # out of place and in place
    link = json.loads(result.stdout[result.stdout.index("{") :])["end"]["sum_received"]["bits_per_second"] / 8e9
    return Rates(link, 16777216 / microseconds / 1e3 * 2 * (hosts - 1) / hosts)


def seconds_to_start(program: Path, ranks: int) -> float:
    command = [str(program), "bench", "--ranks-per-node", str(ranks), "-b", "8", "-e", "8", "-w", "0", "-n", "1"]
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--mbit", type=int, default=500, help="each rail's rate; the CPUs must keep up with all rails")
    parser.add_argument("--calls", type=int, default=5)
    arguments = parser.parse_args()
    program = (arguments.build / "bin/rankwire").resolve()
    missed = 0

    def report(what: str, value: float, target: float, at_least: bool, detail: str = "") -> None:
        nonlocal missed
        met = value >= target if at_least else value <= target
        missed += not met
        goal = f"{'at least' if at_least else 'at most'} {target:g}"
        print(f"{what:<52} {value:6.2f}  {goal:<13} {'met' if met else 'MISSED':<6} {detail}".rstrip(), flush=True)

    one_rail = {}
    for hosts, reduction, target in ((3, "exact", 1.5), (4, "exact", 1.4), (8, "exact", 1.0), (8, "fastest", 1.6)):
        rates = one_rail[hosts] = run_ring(program, arguments, hosts, 1, reduction)
        detail = f"{rates.bus * 1e3:.1f} MB/s against {rates.link * 1e3:.1f}"
        report(f"Ring of {hosts}, {reduction}: bus bandwidth / one link", rates.bus / rates.link, target, True, detail)
    for hosts in (3, 4):
        both = run_ring(program, arguments, hosts, 2, "exact")
        report(f"Ring of {hosts}: two rails / one", both.bus / one_rail[hosts].bus, 1.8, True)

    scale = json.loads(subprocess.check_output([arguments.build / "bin/plan_at_scale"]))
    report("1,024 hosts of 8 ranks: seconds to plan", scale["seconds"], 2, False)
    report("1,024 hosts of 8 ranks: data connections a rank", scale["connections"], 64, False)
    report("1,024 hosts of 8 ranks: rounds for 8 bytes", scale["rounds"], 26, False, "twice log2 of the ranks")
    report("128 ranks on this host: seconds to start and end", seconds_to_start(program, 128), 10, False)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
