#!/usr/bin/env python3
"""Races Rankwire's collectives against MPI, and prints the tables of docs/performance.md."""

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
KIB = 1024
MIB = KIB * KIB

SIZES = (8, KIB, 8 * KIB, 64 * KIB, MIB, 16 * MIB)
OTHER_COLLECTIVES = ("all_gather", "reduce_scatter", "broadcast", "all_to_all")
# Up to here a figure's floor is the exchange of one cache line; above, the copy of its bytes between cores.
MOST_SMALL_BYTES = KIB
PACKAGES = {"mpich": ["mpich>=5,<6"], "openmpi": ["openmpi>=5,<6", "ucc"]}

# Nothing here may use a network other than loopback.
ENVIRONMENT = {
    "UCX_TLS": "sm,self",
    "OMPI_MCA_btl": "sm,self",
    "OMPI_MCA_osc": "sm",  # only the floor uses a window
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    options: str = ""


MPICH = Peer("MPICH", "mpich")
OPEN_MPI = Peer("Open MPI", "openmpi")
UCC = Peer("Open MPI + UCC", "openmpi", "--mca coll_ucc_enable 1 --mca coll_ucc_priority 100")
PEERS = (MPICH, OPEN_MPI, UCC)
OPEN_MPI_TCP = Peer(
    "Open MPI", "openmpi", "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo -x RANKWIRE_TRANSPORT=tcp"
)
OPEN_MPI_CROWDED = Peer("Open MPI", "openmpi", "--oversubscribe --mca mpi_yield_when_idle 1")

# Contender: microseconds per call in each batch, less the cost of rewriting the input.
Batches = dict[str, list[float]]


def ratio(batches: Batches, slower: str, faster: str) -> float:
    """Batch by batch, because a shared machine changes speed from one second to the next."""
    return median(a / b for a, b in zip(batches[slower], batches[faster], strict=True))


class Track:
    def __init__(self, build: Path, runs: int) -> None:
        self.build = build.resolve()
        self.runs = runs

    def prefix(self, package: str) -> Path:
        return self.build / "peers" / package

    def install(self, package: str) -> Path:
        prefix = self.prefix(package)
        if not (prefix / "bin/mpirun").exists():
            installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if installer is None:
                sys.exit("The MPI libraries come from conda-forge: install micromamba, mamba or conda first.")
            channel = ["--override-channels", "-c", "conda-forge"]
            subprocess.run([installer, "create", "-q", "-y", "-p", prefix, *channel, *PACKAGES[package]], check=True)
        return prefix

    def prepare(self, package: str) -> str:
        """Installs one MPI, builds the race against it, and returns its version."""
        prefix = self.install(package)
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O3", "-DOMPI_SKIP_MPICXX", str(HERE / "race.cpp")]
        command += [f"-I{folder}" for folder in (ROOT / "include", ROOT / "src", prefix / "include")]
        command += ["-o", str(prefix / "race")]
        for folder in (self.build / "lib", prefix / "lib"):
            command += [f"-L{folder}", f"-Wl,-rpath,{folder}"]
        subprocess.run([*command, "-lrankwire", "-lmpi"], check=True)
        return "-".join(next((prefix / "conda-meta").glob(f"{package}-*.json")).name.split("-")[:2])

    def race(self, peer: Peer, ranks: int, sizes: Iterable[int], call: str = "all_reduce") -> dict[int, Batches]:
        prefix = self.prefix(peer.package)
        command = [str(prefix / "bin/mpirun"), "-n", str(ranks), "--bind-to", "none", *peer.options.split()]
        command += [str(prefix / "race"), "pinned" if ranks == 2 else "floating", call, *map(str, sizes)]
        results: dict[int, Batches] = {}
        for _ in range(self.runs):
            output = subprocess.check_output(command, env=os.environ | ENVIRONMENT, text=True, timeout=900)
            rewrite: list[float] = []
            for _, size, name, *values in (line.split() for line in output.splitlines() if line.startswith("race ")):
                times = [float(value) for value in values]
                if name.startswith("rewrite"):
                    rewrite = times
                else:
                    net = [time - cost for time, cost in zip(times, rewrite, strict=True)]
                    results.setdefault(int(size), {}).setdefault(name, []).extend(net)
        return results


def size_name(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB" if size >= KIB else f"{size} B"


def factor(value: float) -> str:
    return f"{value:.2f}"


def microseconds(batches: Batches, name: str) -> str:
    time = median(batches[name])
    return f"{time:.3g}" if time < 1000 else f"{time:.0f}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def floor(batches: Batches, size: int) -> str:
    ways = ["line", "patient_line"] if size <= MOST_SMALL_BYTES else ["copy", "copy_and_own"]
    return microseconds(batches, min(ways, key=lambda way: median(batches[way])))


def fastest_of(runs: dict[Peer, Batches]) -> Peer:
    return min(runs, key=lambda peer: ratio(runs[peer], "mpi", "f32"))


def shared_memory(track: Track) -> None:
    results = {peer: track.race(peer, 2, SIZES) for peer in PEERS}
    rows, bf16_rows, kernel_rows = [], [], []
    for size in SIZES:
        runs = {peer: by_size[size] for peer, by_size in results.items()}
        fastest = fastest_of(runs)
        times = [microseconds(runs[fastest], name) for name in ("mpi", "f32", "f32_alloc")]
        gains = [min(ratio(run, "mpi", name) for run in runs.values()) for name in ("f32", "f32_alloc")]
        rows.append([size_name(size), fastest.name, *times, floor(runs[fastest], size), *map(factor, gains)])
        if "kernel" in runs[fastest] and size > MOST_SMALL_BYTES:
            kernel_rows.append([size_name(size), f"{median(ratio(run, 'kernel', 'f32') for run in runs.values()):.2f}"])
        costs = [median(ratio(run, f"bf16{kind}", f"f32{kind}") for run in runs.values()) for kind in ("", "_alloc")]
        bf16_rows.append([size_name(size), *map(factor, costs)])
    header = ["Size", "Fastest MPI", "MPI µs", "Ordinary µs", "`rw_alloc` µs", "Floor µs", "Ordinary", "`rw_alloc`"]
    print_table("Two ranks, shared memory: times as fast as the fastest MPI", header, rows)
    print_table("Time of bf16 over f32 for the same bytes", ["Size", "Ordinary", "`rw_alloc`"], bf16_rows)
    print_table("Time of process_vm_readv alone over that of the ordinary all-reduce", ["Size", "Ratio"], kernel_rows)


def other_collectives(track: Track) -> None:
    rows = []
    for call in OTHER_COLLECTIVES:
        results = {peer: track.race(peer, 2, (8 * KIB, MIB), call) for peer in PEERS}
        for size in (8 * KIB, MIB):
            runs = {peer: by_size[size] for peer, by_size in results.items()}
            fastest = fastest_of(runs)
            batches = runs[fastest]
            times = [microseconds(batches, "mpi"), microseconds(batches, "f32"), floor(batches, size)]
            rows.append([call, size_name(size), fastest.name, *times, factor(ratio(batches, "mpi", "f32"))])
    header = ["Collective", "Size", "Fastest MPI", "MPI µs", "Rankwire µs", "Floor µs", "Times as fast"]
    print_table("The other collectives, two ranks on shared memory", header, rows)


def against_open_mpi(track: Track, title: str, peer: Peer, rank_counts: Sequence[int], sizes: Sequence[int]) -> None:
    rows = [
        [
            str(ranks),
            size_name(size),
            microseconds(batches, "mpi"),
            microseconds(batches, "f32"),
            factor(ratio(batches, "mpi", "f32")),
        ]
        for ranks in rank_counts
        for size, batches in track.race(peer, ranks, sizes).items()
    ]
    print_table(title, ["Ranks", "Size", "Open MPI µs", "Rankwire µs", "Times as fast"], rows)


RACES: dict[str, Callable[[Track], None]] = {
    "shm": shared_memory,
    "others": other_collectives,
    "tcp": lambda track: against_open_mpi(track, "TCP on loopback", OPEN_MPI_TCP, [2], [8 * KIB, 16 * MIB]),
    "crowded": lambda track: against_open_mpi(track, "More ranks than cores", OPEN_MPI_CROWDED, [4, 8], SIZES),
}


def two_cores() -> set[int]:
    """Two of the allowed CPUs that are not threads of one core."""
    first, *others = sorted(os.sched_getaffinity(0))

    def core(cpu: int) -> str:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()

    second = next((cpu for cpu in others if core(cpu) != core(first)), None)
    if second is None:
        sys.exit("The race needs two cores.")
    return {first, second}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder that holds lib/librankwire.so")
    parser.add_argument("--runs", type=int, default=5, help="launches of each MPI, whose batches are pooled")
    parser.add_argument("--only", choices=RACES, help="run one race")
    arguments = parser.parse_args()

    os.sched_setaffinity(0, two_cores())
    track = Track(arguments.build, arguments.runs)
    print("MPI libraries:", ", ".join(track.prepare(package) for package in PACKAGES))
    for name, run in RACES.items():
        if arguments.only in (None, name):
            run(track)


if __name__ == "__main__":
    main()
