#!/usr/bin/env python3
"""Plants faults at random in a SLURM cluster on this machine, and counts how often preflight names just the culprit.

Each run has 4 to 8 nodes, whose links are shaped to a common rate. Healthy runs, every other one unshaped, must raise
no slow or dead finding. It needs root. The exit status is 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import queue
import random
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BEDS = Path(__file__).resolve().parents[2] / "tests/cluster"
MOST_NODES = 8
FAULTS = ("slow-link", "slow-node", "dead-pair", "killed-node", "mtu-mismatch")

# What each node runs. The victim kills its own preflight once the file appears.
ON_EACH_NODE = """
victim=$1 signal=$2
shift 2
"$@" & own=$!
if [ "$(hostname)" = "$victim" ]; then
  while [ ! -e "$signal" ] && kill -0 $own; do sleep 0.05; done
  kill -KILL $own
fi
wait $own
"""


@dataclass(frozen=True)
class Culprit:
    code: str
    hosts: tuple[str, ...]
    direction: str = ""

    def __str__(self) -> str:
        return f"{self.code} {self.direction or ','.join(self.hosts)}"


def host(number: int) -> str:
    return f"node{number}"


class Bed:
    """A cluster of its own, which stops by itself if this program is killed."""

    def __init__(self, state: str, seconds: int) -> None:
        self.environment = os.environ | {"CLUSTER_DIR": state, "CLUSTER_TTL": str(seconds)}

    def call(self, script: str, *words: object) -> None:
        subprocess.run([BEDS / script, *map(str, words)], env=self.environment, check=True, stdout=subprocess.DEVNULL)

    def damage(self, *words: object) -> None:
        self.call("slurm-faults.sh", *words)

    def plant(self, fault: str, nodes: int, mbit: int, lots: random.Random) -> Culprit:
        a, b = lots.sample(range(1, nodes + 1), 2)
        pair = tuple(sorted((host(a), host(b))))
        if fault == "slow-link":
            self.damage(fault, a, b, mbit // 2)
            return Culprit(fault, pair, f"{host(a)}->{host(b)}")
        if fault == "slow-node":
            self.damage(fault, a, mbit // 2)
            return Culprit(fault, (host(a),))
        if fault == "dead-pair":
            self.damage(fault, a, b)
            return Culprit("dead-link", pair)
        if fault == "mtu-mismatch":
            self.damage("mtu", a, lots.choice((1400, 9000)))
            return Culprit(fault, (host(a),))
        return Culprit("dead-rank", (host(a),))


@dataclass
class Run:
    culprits: list[Culprit]
    exit_status: int
    seconds: float
    output: str


def run_preflight(bed: Bed, program: Path, nodes: int, flags: list[str], victim: str = "", delay: float = 0) -> Run:
    """`victim` is killed `delay` seconds after the ranks have met."""
    with tempfile.TemporaryDirectory() as scratch:
        signal = Path(scratch, "kill")
        preflight = [str(program), "preflight", "--dump-path", scratch, "--report-file-name", "r", *flags]
        srun = ["timeout", "600", "srun", f"--nodelist=node[1-{nodes}]", "sh", "-c", ON_EACH_NODE, "sh"]
        command = [str(BEDS / "slurm-cluster.sh"), "run", *srun, victim, str(signal), *preflight]
        start = time.monotonic()
        output = ""
        with subprocess.Popen(
            command, env=bed.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as job:
            for line in job.stdout or ():
                output += line
                if victim and f"on {nodes} hosts" in line:
                    time.sleep(delay)
                    signal.touch()
        seconds = time.monotonic() - start
        report = Path(scratch, "r.json")
        if not report.exists():
            return Run([Culprit("no-report", ())], job.returncode, seconds, output)
        culprits = [
            Culprit(finding["code"], tuple(sorted(finding["hosts"])), finding.get("direction", ""))
            for finding in json.loads(report.read_text())["findings"]
            if finding["level"] == "fail" or finding["code"].startswith(("slow-", "mtu-", "below-", "port-"))
        ]
        return Run(culprits, job.returncode, seconds, output)


def is_right(bed: Bed, program: Path, flags: list[str], fault: str, lots: random.Random) -> bool:
    """`fault` may also be "shaped" or "unshaped", for a healthy run."""
    nodes = lots.randint(4, MOST_NODES)
    mbit = lots.choice((200, 400, 800))
    bed.damage("reset", MOST_NODES, "" if fault == "unshaped" else mbit)
    planted = [bed.plant(fault, nodes, mbit, lots)] if fault in FAULTS else []
    victim = planted[0].hosts[0] if fault == "killed-node" else ""
    run = run_preflight(bed, program, nodes, flags, victim, lots.uniform(0, 8))
    right = run.culprits == planted and (run.exit_status != 0) == (fault in ("dead-pair", "killed-node"))
    shape = fault if fault == "unshaped" else f"{mbit} Mbit/s"
    found = f"WRONG  found: {', '.join(map(str, run.culprits)) or 'nothing'}; exit {run.exit_status}"
    what = str(planted[0]) if planted else "healthy"
    print(f"{nodes} nodes  {shape:<11} {what:<26} {run.seconds:5.1f} s  {'right' if right else found}", flush=True)
    if not right:
        print(run.output, file=sys.stderr)
    return right


def measure(arguments: argparse.Namespace, beds: list[Bed]) -> int:
    program = (arguments.build / "bin/rankwire").resolve()
    faults = [FAULTS[i % len(FAULTS)] for i in range(arguments.faulty)]
    cases = faults + [("shaped", "unshaped")[i % 2] for i in range(arguments.healthy)]
    free: queue.Queue[Bed] = queue.Queue()
    for bed in beds:
        free.put(bed)

    def try_case(index: int) -> bool:
        bed = free.get()
        try:
            lots = random.Random(f"{arguments.seed} {index}")
            return is_right(bed, program, shlex.split(arguments.flags), cases[index], lots)
        finally:
            free.put(bed)

    with ThreadPoolExecutor(len(beds)) as pool:
        outcomes = list(pool.map(try_case, range(len(cases))))
    named, quiet = sum(outcomes[: len(faults)]), sum(outcomes[len(faults) :])

    beds[0].damage("reset", MOST_NODES, 200)
    shaped = run_preflight(beds[0], program, 4, ["--quick"])
    beds[0].damage("reset", MOST_NODES)
    unshaped = run_preflight(beds[0], program, 4, ["--quick"])

    targets = (
        (f"Named exactly: {named} of {len(faults)} (at least 19 in 20)", 20 * named >= 19 * len(faults)),
        (f"Healthy with no finding: {quiet} of {arguments.healthy} (all)", quiet == arguments.healthy),
        (
            f"--quick on 4 nodes: {unshaped.seconds:.1f} s, and {shaped.seconds:.1f} s at 200 Mbit/s (under 30 s)",
            all(run.seconds < 30 and run.exit_status == 0 for run in (shaped, unshaped)),
        ),
    )
    for text, is_met in targets:
        print(f"{text}: {'met' if is_met else 'MISSED'}")
    return 0 if all(is_met for _, is_met in targets) else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--seed", type=int, default=random.randrange(10000))
    parser.add_argument("--faulty", type=int, default=20, help="runs with a fault")
    parser.add_argument("--healthy", type=int, default=20, help="runs without")
    parser.add_argument("--beds", type=int, default=2, help="clusters that run at once, and are each other's noise")
    parser.add_argument(
        "--flags",
        default="--comm-sizes-mb 1 --ring-p2p-sizes-mb 1 --dist-timeout-sec 20 --disable-pdf",
        help="for preflight (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        print("skipped: the SLURM bed needs root")
        return 77
    print(f"seed {arguments.seed}; rankwire preflight {arguments.flags}", flush=True)
    with contextlib.ExitStack() as stack:
        seconds = 200 * (arguments.faulty + arguments.healthy + 2)
        beds = [Bed(stack.enter_context(tempfile.TemporaryDirectory()), seconds) for _ in range(arguments.beds)]
        for bed in beds:
            bed.call("slurm-cluster.sh", "up", MOST_NODES)
            stack.callback(bed.call, "slurm-cluster.sh", "down")
        return measure(arguments, beds)


if __name__ == "__main__":
    sys.exit(main())
