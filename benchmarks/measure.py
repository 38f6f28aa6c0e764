"""Time and peak memory, each job in a process of its own. Linux only."""

import contextlib
import ctypes
import gc
import multiprocessing
import re
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import psutil
import scanpy as sc


@dataclass
class Job:
    """A call of ours, and a peer's. One that measures itself returns a :class:`Cost`."""

    ours: Callable
    peer: Callable | None = None
    peer_name: str = ""


@dataclass
class Cost:
    seconds: float
    megabytes: float = float("nan")


def _status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000


def cost(call):
    """The seconds, and the rise in resident memory at its peak."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = _status("VmRSS"), time.perf_counter()
    result = call()
    return result if isinstance(result, Cost) else Cost(time.perf_counter() - start, _status("VmHWM") - before)


def best(call, first):
    """The quickest of five more runs; or of one, if the first took over 3 s; or the first, if it took over 40 s."""
    if first.seconds > 40:
        return first
    return min((cost(call) for _ in range(5 if first.seconds < 3 else 1)), key=lambda run: run.seconds)


def command(*arguments, **options):
    """Run a program. Its memory is the peak of the proportional set sizes of all its processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    while True:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)]))
        with contextlib.suppress(psutil.TimeoutExpired):
            if status := process.wait(0.2):
                raise subprocess.CalledProcessError(status, arguments)
            return Cost(time.perf_counter() - start, peak / 1e6)


def _number(value):
    return "" if value != value else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _measure(prepare, pipe):
    warnings.simplefilter("ignore")
    sc.settings.verbosity = 0
    job = prepare()
    first = cost(job.ours)
    ours = best(job.ours, first)
    row = {
        "first, s": _number(first.seconds),
        "warm, s": _number(ours.seconds),
        "MB": _number(round(ours.megabytes, 0)),
    }
    if job.peer is not None:
        peer = best(job.peer, cost(job.peer))
        row |= {"peer": job.peer_name, "peer, s": _number(peer.seconds), "peer, MB": _number(round(peer.megabytes, 0))}
        row["speed-up"] = f"{_number(peer.seconds / ours.seconds)}×"
    pipe.send(row)


def measure(prepare):
    """Build a job in a new process, in which no kernel is loaded yet, and return its row of the table."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=_measure, args=(prepare, theirs))
    process.start()
    process.join()
    return ours.recv() if process.exitcode == 0 else {"first, s": "failed"}
