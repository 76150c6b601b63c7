"""What the benchmarks share: the data folder, timers, and the rows of the table."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

DATA = Path(os.environ.get("JAXGENE_DATA", Path(__file__).parents[2] / "shared" / "data"))
JAXGENE = str(Path(sys.executable).with_name("jaxgene"))


class Row(NamedTuple):
    """One line of the table, in seconds. `target` is the least wanted ratio of `peer` to `ours`."""

    work: str
    ours: float
    peer: float | None = None
    peer_name: str = ""
    target: float | None = None
    compile_time: float | None = None
    peak_mb: float | None = None

    @property
    def missed(self) -> bool:
        return self.peer is not None and self.target is not None and self.peer / self.ours < self.target


class Timing(NamedTuple):
    warm: float
    compile_time: float


class Usage(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float


def has_data() -> bool:
    if not DATA.is_dir():
        print("Skipped: reference data not found; set JAXGENE_DATA.", file=sys.stderr)
    return DATA.is_dir()


def use_one_core() -> None:
    """Pin this process and its children to one core. Call it before JAX starts."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def time_call(
    call: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.process_time
) -> Timing:
    """The best warm time of a call that waits for its result, and what the first call took beyond it."""
    times = []
    for _ in range(repeats + 1):
        start = clock()
        call()
        times.append(clock() - start)
    return Timing(min(times[1:]), max(times[0] - min(times[1:]), 0.0))


def time_command(command: Sequence[str | Path], env: dict[str, str] | None = None) -> Usage:
    """Run a command to its end, and measure it."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | (env or {}), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, _megabytes(usage.ru_maxrss))


def best(command: Sequence[str | Path], repeats: int = 3) -> Usage:
    """The quickest of several runs of a command."""
    return min(time_command(command) for _ in range(repeats))


def peak_mb() -> float:
    """The most memory that this process has held so far."""
    return _megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _megabytes(max_rss: int) -> float:
    return max_rss / (2**20 if sys.platform == "darwin" else 2**10)


def _seconds(value: float | None) -> str:
    if value is None:
        return ""
    scale, unit = (1e6, "µs") if value < 1e-3 else (1e3, "ms") if value < 1 else (1, "s")
    return f"{value * scale:.3g} {unit}" if value < 1000 else f"{value:,.0f} s"


def print_table(rows: Iterable[Row]) -> None:
    """Print rows as a Markdown table, each as soon as it is measured."""
    print("| Work | jaxgene | Compiling | Peak memory | Peer | Its time | Ratio | Target |")
    print("|---|---|---|---|---|---|---|---|")
    for row in rows:
        ratio = None if row.peer is None else row.peer / row.ours
        cells = [
            row.work,
            _seconds(row.ours),
            _seconds(row.compile_time),
            "" if row.peak_mb is None else f"{row.peak_mb:,.0f} MB",
            row.peer_name,
            _seconds(row.peer),
            "" if ratio is None else f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×",
            "" if row.target is None else f"{row.target:g}×" + " missed" * row.missed,
        ]
        print("| " + " | ".join(cells) + " |", flush=True)
