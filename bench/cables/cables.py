#!/usr/bin/env python3
"""Measures all-reduce between hosts that are network namespaces, and start-up and planning at scale.

Every rail is shaped to one rate, and `rankwire bench` times a checked 16 MiB f32 all-reduce. In each ring, iperf3 first
measures one link in one direction. Hosts with several ranks are on a switch, where Open MPI and Gloo make the same
call. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(ROOT / "bench/race"))
from race import Peers  # noqa: E402

BED = ROOT / "tests/cluster/netns-cluster.sh"
BYTES = 16 << 20
TORCH = "2.10"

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


@dataclass
class Figure:
    what: str
    value: float
    target: float
    at_least: bool
    detail: str = ""


def run_bed(shape: str, hosts: int, settings: dict[str, object], *command: object) -> str:
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    words = [str(word) for word in (BED, shape, hosts, *command)]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"the {shape} of {hosts} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def row_of(output: str, first_column: object) -> list[str]:
    row = re.search(rf"^ *{first_column} .*", output, re.MULTILINE)
    if row is None:
        sys.exit(f"there is no row for {first_column} in:\n{output}")
    return row[0].split()


def rankwire_seconds(output: str) -> float:
    columns = row_of(output, BYTES)
    return (float(columns[5]) + float(columns[9])) / 2e6  # out of place and in place


def run_ring(arguments: argparse.Namespace, hosts: int, rails: int, reduction: str) -> Rates:
    settings = {"NET_MBIT": arguments.mbit, "NET_RAILS": rails, "NET_SHUFFLE": hosts, "RANKWIRE_REDUCTION": reduction}
    output = run_bed("ring", hosts, settings, "bash", "-c", ON_EACH_HOST, arguments.program, arguments.calls)
    link = json.loads(output[output.index("{") :])["end"]["sum_received"]["bits_per_second"] / 8e9
    return Rates(link, BYTES / rankwire_seconds(output) / 1e9 * 2 * (hosts - 1) / hosts)


def rings(arguments: argparse.Namespace) -> Iterator[Figure]:
    one_rail = {}
    for hosts, reduction, target in ((3, "exact", 1.5), (4, "exact", 1.4), (8, "exact", 1.0), (8, "fastest", 1.6)):
        rates = one_rail[hosts] = run_ring(arguments, hosts, 1, reduction)
        detail = f"{rates.bus * 1e3:.1f} MB/s against {rates.link * 1e3:.1f}"
        what = f"Ring of {hosts}, {reduction}: bus bandwidth / one link"
        yield Figure(what, rates.bus / rates.link, target, True, detail)
    for hosts in (3, 4):
        both = run_ring(arguments, hosts, 2, "exact")
        yield Figure(f"Ring of {hosts}: two rails / one", both.bus / one_rail[hosts].bus, 1.8, True)


def several_ranks_a_host(arguments: argparse.Namespace) -> Iterator[Figure]:
    peers = Peers(arguments.build)
    peers.install_mpi("openmpi")
    mpi = peers.prefix("openmpi")
    flags = ["-O2", f"-I{mpi}/include", f"-L{mpi}/lib", f"-Wl,-rpath,{mpi}/lib", "-lmpi"]
    subprocess.run([os.environ.get("CC", "cc"), HERE / "mpi_rank.c", "-o", mpi / "mpi_rank", *flags], check=True)
    python = arguments.build.resolve() / "torch" / TORCH / "bin/python"
    if not python.exists():
        subprocess.run([ROOT / "scripts/torch-environment.sh", arguments.build, TORCH], check=True)
    for hosts, ranks, target in ((2, 4, 1.0), (3, 3, 0.85)):
        settings = {"NET_MBIT": arguments.mbit, "NET_RAILS": 1, "NET_RANKS": ranks, "NET_ADJACENT": 1}
        race = (HERE / "race_rank.sh", arguments.program, mpi, python, BYTES, arguments.calls)
        output = run_bed("switch", hosts, settings | {"NET_TIMEOUT": 600}, *race)
        ours, open_mpi, gloo = rankwire_seconds(output), *(float(row_of(output, name)[1]) for name in ("mpi", "gloo"))
        detail = f"{ours * 1e3:.0f} ms against Open MPI's {open_mpi * 1e3:.0f} and Gloo's {gloo * 1e3:.0f}"
        what = f"{hosts} hosts of {ranks}: times as fast as the faster peer"
        yield Figure(what, min(open_mpi, gloo) / ours, target, True, detail)


def seconds_to_start(program: Path, ranks: int) -> float:
    command = [str(program), "bench", "--ranks-per-node", str(ranks), "-b", "8", "-e", "8", "-w", "0", "-n", "1"]
    start = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def at_scale(arguments: argparse.Namespace) -> Iterator[Figure]:
    scale = json.loads(subprocess.check_output([arguments.build / "bin/plan_at_scale"]))
    yield Figure("1,024 hosts of 8 ranks: seconds to plan", scale["seconds"], 2, False)
    yield Figure("1,024 hosts of 8 ranks: data connections a rank", scale["connections"], 64, False)
    yield Figure("1,024 hosts of 8 ranks: rounds for 8 bytes", scale["rounds"], 26, False, "twice log2 of the ranks")
    seconds = seconds_to_start(arguments.program, 128)
    yield Figure("128 ranks on this host: seconds to start and end", seconds, 10, False)


PARTS: dict[str, Callable[[argparse.Namespace], Iterator[Figure]]] = {
    "rings": rings,
    "hosts": several_ranks_a_host,
    "scale": at_scale,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--mbit", type=int, default=500, help="each rail's rate; the CPUs must keep up with all rails")
    parser.add_argument("--calls", type=int, default=5)
    parser.add_argument("--only", choices=PARTS, help="run one part")
    arguments = parser.parse_args()
    arguments.program = (arguments.build / "bin/rankwire").resolve()
    missed = 0
    for part in PARTS.values() if arguments.only is None else [PARTS[arguments.only]]:
        for figure in part(arguments):
            met = figure.value >= figure.target if figure.at_least else figure.value <= figure.target
            missed += not met
            goal = f"{'at least' if figure.at_least else 'at most'} {figure.target:g}"
            line = f"{figure.what:<52} {figure.value:6.2f}  {goal:<13} {'met' if met else 'MISSED':<6} {figure.detail}"
            print(line.rstrip(), flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
