#!/usr/bin/env python3
"""Runs seeded random programs, strikes each with a fault or two at random, and judges what every rank was told.

A trial fails on a hang, a crash, a wrong result, a buffer that changes after its call, a leak, an error that names
anyone but the culprit, survivors who cannot go on, or two sides that both do. soak_rank.cpp lists the faults.
`--first SEED --faults 1` repeats a trial, as far as timing allows.
"""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

BED = Path(__file__).resolve().parents[1] / "cluster/netns-cluster.sh"
# How long each phase lasts, roughly, in microseconds: on one host, and on a ring.
PHASE_US = {"start": (15_000, 60_000), "end": (1_500, 3_000)}
# A round's steps, as soak_rank.cpp counts them. A call lasts from one microsecond to thousands.
STEPS = 29
SPLIT_STEP = 14
CALLS = ("alloc", "split", "recv", "all_reduce", "reduce", "reduce_scatter", "broadcast", "gather", "scatter")
CALLS += ("all_gather", "all_gather_v", "all_to_all", "all_to_all_v")
STATUS_OF = {
    "kill": "RW_ERROR_PEER_FAILED",
    "stop": "RW_ERROR_TIMEOUT",
    "resume": "RW_ERROR_TIMEOUT",
    "abort": "RW_ERROR_ABORTED",
}
# What each fault is tried on. The last two kinds of link are beds of hosts.
BEDS = ("ring", "switch")
ONE_HOST = ("shm", "shm", "shm", "tcp", "tcp")
ANY_LINK = (*ONE_HOST, "ring")
LINKS_OF = {
    "kill": ANY_LINK,
    "stop": ANY_LINK,
    "differ": ANY_LINK,
    "cut": ("ring",),
    "abort": ("shm", "shm", "shm", "tcp"),
    "resume": (*ONE_HOST, "switch"),
    "part": ("switch",),
    "reset": ("switch",),
    "second": ("shm", "shm", "shm", "switch"),
    "pause": (*ANY_LINK, "switch"),
    "with": (*ONE_HOST, "switch"),
    "shrink": (*ONE_HOST, "switch"),
    "blind": ("ring", "ring", "switch"),
}
# These are a kill or a stop, and a second fault.
TWISTS = {"with": ("kill", "stop"), "shrink": ("kill", "stop"), "blind": ("drop", "off")}
STRANDING = ("resume", "part", "reset")


@dataclass
class Trial:
    seed: int
    link: str
    fault: str
    phase: str
    size: int
    victim: int
    twist: str = "none"
    other: int = -1

    @classmethod
    def draw(cls, seed, has_rings):
        lots = random.Random(seed)
        links_of = {fault: [x for x in links if has_rings or x not in BEDS] for fault, links in LINKS_OF.items()}
        # A bed takes long to make, so the faults that need none come twice as often.
        faults = [fault for fault, links in links_of.items() if links]
        faults += [fault for fault in faults if "shm" in links_of[fault]]
        fault = faults[seed % len(faults)]  # so that a short campaign has them all
        link = lots.choice(links_of[fault])
        if fault in TWISTS:
            size = lots.randint(3, 6) if fault == "blind" else lots.randint(5, 6)  # so that most ranks are left
            victim, other = lots.sample(range(size), 2)
            other = lots.choice((-1, other, victim)) if fault == "blind" else other
            twist = f"{fault}-{lots.choice(TWISTS[fault])}"
            return cls(seed, link, lots.choice(("kill", "kill", "stop")), "run", size, victim, twist, other)
        phase = lots.choice(("start", "run", "run", "end")) if fault in ("kill", "stop", "cut", "pause") else "run"
        phase = "start" if fault == "second" else phase
        size = lots.randint(3, 5) if link in BEDS or fault in STRANDING else lots.randint(2, 6)
        return cls(seed, link, fault, phase, size, lots.randrange(size))

    @property
    def kind(self):
        return self.fault if self.twist == "none" else self.twist.split("-")[0]

    def culprits(self):
        if self.kind in ("with", "shrink"):
            return {self.victim, self.other}
        return {self.victim, (self.victim + 1) % self.size} if self.fault == "cut" else {self.victim}

    def run(self, program, timeout):
        """Each rank's facts, and what the ranks printed."""
        lots = random.Random(-self.seed)
        steps = SPLIT_STEP if self.fault in ("abort", "resume") else STEPS  # the job's buffers outlast a shrink
        step = lots.choice([step for step in range(steps) if step != SPLIT_STEP or self.fault != "differ"])
        longest = 2 ** lots.randint(1, 11) if self.phase == "run" else PHASE_US[self.phase][self.link == "ring"]
        moment = (self.phase, lots.randrange(2), step, lots.randrange(longest))
        longest = PHASE_US["start"][self.link in BEDS] if self.kind == "shrink" else longest
        twist = (self.twist, self.other, lots.randrange(longest))
        environment = os.environ | {"RANKWIRE_TIMEOUT": str(timeout), "NET_RAILS": str(lots.randint(1, 2))}
        if self.kind == "blind" and self.link == "switch":  # or the management switch would carry data like the others
            environment["RANKWIRE_INTERFACES"] = "data"
        with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile("w+") as output:
            words = (directory, self.seed, self.fault, self.victim, *moment, *twist)
            command = [str(word) for word in (program, *words)]
            Path(directory, "second").mkdir()
            if self.link in BEDS:
                launches = [([BED, self.link, str(self.size), *command], {})]
            else:
                job = {"WORLD_SIZE": str(self.size), "RANKWIRE_JOB_ID": directory, "RANKWIRE_TRANSPORT": self.link}
                schedule = lots.choice(("auto", "auto", "one-shot", "two-shot", "tree", "chain"))
                schedule = "auto" if self.fault in ("abort", "resume") else schedule
                job |= {"LOCAL_WORLD_SIZE": str(self.size), "RANKWIRE_SCHEDULE": schedule}
                launches = [(command, job | {"RANK": str(rank)}) for rank in range(self.size)]
            for process in [
                subprocess.Popen(words, env=environment | own, stdout=output, stderr=output) for words, own in launches
            ]:
                process.wait()
            files = [Path(directory, str(rank)) for rank in range(self.size)]
            if self.fault == "second":
                files += [Path(directory, "second", str(rank)) for rank in range(self.link in BEDS, self.size)]
            output.seek(0)
            return [file.read_text().splitlines() if file.exists() else ["crash"] for file in files], output.read()

    def names_culprit(self, fact, rank):
        status, ranks, message = re.match(r"\w+ (\S+) \[(.*?)\] (.*)", fact).groups()
        named = {int(rank) for rank in ranks.split(",") if rank}
        faults = {self.other: self.twist.split("-")[-1], self.victim: self.fault}
        struck_by = {kind: {rank for rank, fault in faults.items() if fault == kind} for kind in ("kill", "stop")}
        if fact.startswith("again"):  # The second victim has failed the shrink, or the survivors' communicator.
            at_fault = {"RW_ERROR_PEER_FAILED": struck_by["kill"], "RW_ERROR_TIMEOUT": self.culprits()}
            return bool(named) and named <= at_fault.get(status, set())
        # The text gives the job's numbers and the hosts, in any group.
        if self.phase == "run" and set(map(int, re.findall(r"rank (\d+) is process \d+ on ", message))) != named:
            return False
        if self.fault == "pause":
            return False
        if self.kind == "with":  # Whichever is noticed first.
            return bool(named) and any(status == STATUS_OF[kind] and named <= struck_by[kind] for kind in struck_by)
        if self.fault == "differ":  # One cannot tell who is wrong, so both sides are named.
            # The job's timeout may come before that of a sub-communicator in which one side only polls.
            is_outwaited = status == "RW_ERROR_TIMEOUT" and len(named) == 2 == message.count("in another communicator")
            return (status == "RW_ERROR_MISMATCH" or is_outwaited) and self.victim in named and len(named) <= 2
        if self.fault == "cut":  # The cable's ends may be outside the communicator that failed.
            return named <= self.culprits() and set(map(int, re.findall(r"\(host(\d+) ", message))) == self.culprits()
        if self.fault in ("part", "reset"):  # Each side sees the other fall silent.
            return status in ("RW_ERROR_LINK", "RW_ERROR_TIMEOUT") and (self.victim in named or rank == self.victim)
        if self.fault == "second":  # Its ranks are turned away, or come when the first job's meeting is over.
            return self.link in BEDS and rank >= self.size and re.search("turned rank . away|missing: rank 0", message)
        return named == {self.victim} and (self.phase != "run" or status == STATUS_OF[self.fault])

    def judge(self, facts_of_rank):
        """The ways in which it went wrong; or else whether any rank noticed the fault."""
        facts = [fact for own in facts_of_rank for fact in own]
        kinds = Counter(fact.split()[0] for fact in facts)
        is_fatal = self.fault in ("kill", "stop")
        lost = self.culprits() if is_fatal or self.fault in STRANDING else set()
        left = [rank for rank in range(self.size) if rank not in lost]
        problems = {kind for kind in ("hang", "crash", "wrong", "leak", "stranded") if kinds[kind]}
        errors = [
            (fact, rank)
            for rank, own in enumerate(facts_of_rank)
            for fact in own
            if fact.startswith(("error", "again"))
        ]
        if not all(self.names_culprit(*error) for error in errors):
            problems.add("misnamed")
        if self.fault == "pause":
            return problems | ({"stranded"} if kinds["finished"] != self.size else set()), "harmless"
        if (kinds["told"] and not kinds["error"]) or (self.phase == "run" and kinds["finished"]):
            problems.add("unnoticed")
        if kinds["struck"] != (len(lost) if is_fatal else 0) or not all(facts_of_rank):
            problems.add("crash")
        survivors = f"survivors {left}".replace(", ", ",")
        if self.phase == "run" and self.size > 2 and any(survivors not in facts_of_rank[rank] for rank in left):
            problems.add("stranded")
        if len({fact for fact in facts if fact.startswith("survivors")}) > 1:
            problems.add("two sides")
        if self.fault == "second" and kinds["finished"] != self.size * (1 if self.link in BEDS else 2):
            problems.add("mixed")
        return problems, "shrunk" if kinds["survivors"] else "named" if kinds["error"] else "harmless"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("--faults", type=int, default=1200)
    parser.add_argument("--first", type=int, default=1, help="the first trial's seed")
    parser.add_argument("--jobs", type=int, default=4, help="trials at once; most of them only wait")
    parser.add_argument("--timeout", type=float, default=3, help="RANKWIRE_TIMEOUT")
    arguments = parser.parse_args()
    program = (arguments.build / "tests/bin/soak_rank").resolve()
    has_rings = subprocess.run([BED, "ring", "3", "true"], check=False).returncode == 0
    if not has_rings:
        print("SKIPPED: rings and cut cables, since network namespaces cannot be made here")
    failed_calls = Counter()
    files_before = set(Path("/dev/shm").iterdir())

    def try_one(seed):
        trial = Trial.draw(seed, has_rings)
        facts, output = trial.run(program, arguments.timeout)
        problems, outcome = trial.judge(facts)
        errors = "\n".join(fact for own in facts for fact in own if fact.startswith("error"))
        failed_calls.update(call for call in CALLS if re.search(rf"\b(rw_i?|rw_comm_)?{call}\b", errors))
        if problems:
            lines = [f"  rank {rank}: {' / '.join(own)}" for rank, own in enumerate(facts)]
            print("\n".join([f"{', '.join(sorted(problems))}: {trial}", *lines, output]).rstrip(), flush=True)
        return trial, problems, "FAILED" if problems else outcome

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(try_one, range(arguments.first, arguments.first + arguments.faults)))

    outcomes = ("named", "shrunk", "harmless", "FAILED")
    counts = Counter((trial.kind, trial.phase, outcome) for trial, _, outcome in results)
    print(f"{'fault':<8}{'phase':<7}", *(f"{outcome:>8}" for outcome in outcomes))
    for fault, phase in sorted({key[:2] for key in counts}):
        print(f"{fault:<8}{phase:<7}", *(f"{counts[fault, phase, outcome]:>8}" for outcome in outcomes))
    problems = Counter(problem for _, own, _ in results for problem in own)
    left_behind = [file for file in set(Path("/dev/shm").iterdir()) - files_before if "rankwire" in file.name]
    links = dict(Counter(trial.link for trial, _, _ in results))
    print(f"{len(results)} faults over {links}; problems: {dict(problems) or 'none'}; files left: {len(left_behind)}")
    print("trials in which each call failed:", ", ".join(f"{call} {failed_calls[call]}" for call in CALLS))
    misses_a_call = arguments.faults >= 1000 and len(failed_calls) < len(CALLS)
    return 1 if problems or left_behind or misses_a_call else 0


if __name__ == "__main__":
    sys.exit(main())
