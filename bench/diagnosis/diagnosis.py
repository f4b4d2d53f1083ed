#!/usr/bin/env python3
"""Plants faults at random in a SLURM cluster on this machine, and counts how often preflight names just the culprit.

Each run has 4 to 8 nodes, whose links are shaped to a common rate. Healthy runs, every other one unshaped, must raise
no slow or dead finding. It needs root. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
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


def damage(*words: object) -> None:
    subprocess.run([BEDS / "slurm-faults.sh", *map(str, words)], check=True)


def plant(fault: str, nodes: int, mbit: int, lots: random.Random) -> Culprit:
    a, b = lots.sample(range(1, nodes + 1), 2)
    pair = tuple(sorted((host(a), host(b))))
    if fault == "slow-link":
        damage(fault, a, b, mbit // 2)
        return Culprit(fault, pair, f"{host(a)}->{host(b)}")
    if fault == "slow-node":
        damage(fault, a, mbit // 2)
        return Culprit(fault, (host(a),))
    if fault == "dead-pair":
        damage(fault, a, b)
        return Culprit("dead-link", pair)
    if fault == "mtu-mismatch":
        damage("mtu", a, lots.choice((1400, 9000)))
        return Culprit(fault, (host(a),))
    return Culprit("dead-rank", (host(a),))


@dataclass
class Run:
    culprits: list[Culprit]
    exit_status: int
    seconds: float
    output: str


def run_preflight(program: Path, nodes: int, flags: list[str], victim: str = "", delay: float = 0) -> Run:
    """`victim` is killed `delay` seconds after the ranks have met."""
    with tempfile.TemporaryDirectory() as scratch:
        signal = Path(scratch, "kill")
        preflight = [str(program), "preflight", "--dump-path", scratch, "--report-file-name", "r", *flags]
        srun = ["timeout", "600", "srun", f"--nodelist=node[1-{nodes}]", "sh", "-c", ON_EACH_NODE, "sh"]
        command = [str(BEDS / "slurm-cluster.sh"), "run", *srun, victim, str(signal), *preflight]
        start = time.monotonic()
        output = ""
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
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


def measure(arguments: argparse.Namespace) -> int:
    program = (arguments.build / "bin/rankwire").resolve()
    flags = shlex.split(arguments.flags)
    lots = random.Random(arguments.seed)

    def trial(fault: str, mbit: int | None) -> bool:
        nodes = lots.randint(4, MOST_NODES)
        damage("reset", MOST_NODES, mbit or "")
        planted = [plant(fault, nodes, mbit, lots)] if fault and mbit else []
        victim = planted[0].hosts[0] if fault == "killed-node" else ""
        run = run_preflight(program, nodes, flags, victim, lots.uniform(0, 8))
        should_fail = fault in ("dead-pair", "killed-node")
        is_right = run.culprits == planted and (run.exit_status != 0) == should_fail
        shape = f"{mbit} Mbit/s" if mbit else "unshaped"
        found = "" if is_right else f"found: {', '.join(map(str, run.culprits)) or 'nothing'}; exit {run.exit_status}"
        print(
            f"{nodes} nodes  {shape:<11} {planted[0] if planted else 'healthy'!s:<26} {run.seconds:5.1f} s  "
            f"{'right' if is_right else 'WRONG'}  {found}".rstrip(),
            flush=True,
        )
        if not is_right:
            print(run.output, file=sys.stderr)
        return is_right

    faults = [FAULTS[i % len(FAULTS)] for i in range(arguments.faulty)]
    lots.shuffle(faults)
    named = sum(trial(fault, lots.choice((200, 400, 800))) for fault in faults)
    quiet = sum(trial("", lots.choice((200, 400, 800)) if i % 2 else None) for i in range(arguments.healthy))
    damage("reset", MOST_NODES, 200)
    shaped = run_preflight(program, 4, ["--quick"])
    damage("reset", MOST_NODES)
    unshaped = run_preflight(program, 4, ["--quick"])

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
    with tempfile.TemporaryDirectory() as state:
        os.environ.update(CLUSTER_DIR=state, CLUSTER_TTL=str(200 * (arguments.faulty + arguments.healthy + 2)))
        subprocess.run([BEDS / "slurm-cluster.sh", "up", str(MOST_NODES)], check=True, stdout=subprocess.DEVNULL)
        try:
            return measure(arguments)
        finally:
            subprocess.run([BEDS / "slurm-cluster.sh", "down"], check=True)


if __name__ == "__main__":
    sys.exit(main())
