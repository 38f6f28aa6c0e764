"""Run file readers and writers side by side. They hold the GIL, so threads would not help.

joblib's workers each import scanpy again, where a fork starts at once. With ``joblib.Parallel``, ``vss-sc tracks`` on
two bigWigs of 250 Mb took 1.6 times as long (medians of four alternating runs on two busy cores).
"""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection, wait
from typing import Any

from .log import progress
from .settings import settings

_work: list[Callable[[int], Any]] = []


def in_processes[R](work: Callable[[int], R], n_tasks: int, description: str, *, worthwhile: bool) -> list[R]:
    """``work(0)``, ``work(1)``, …, in order. The workers end at the first failure, or when this process does."""
    n_workers = min(settings.n_threads, n_tasks)
    if n_workers <= 1 or not worthwhile or multiprocessing.current_process().daemon:
        return [work(i) for i in progress(range(n_tasks), description)]
    pool: Any
    watched, lifeline = multiprocessing.Pipe(duplex=False)
    arguments = work, watched, lifeline
    if sys.platform == "linux":
        # A fork starts at once and shares memory, where a new process would import scanpy again.
        pool = ProcessPoolExecutor(n_workers, multiprocessing.get_context("fork"), _start, arguments)
    else:
        from joblib.externals import loky

        pool = loky.ProcessPoolExecutor(n_workers, initializer=_start, initargs=arguments)
    with watched, lifeline, pool:
        try:
            # Python warns of forks beside threads. Ours are idle, and those of BLAS and Arrow handle it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
                tasks = [pool.submit(_run, i) for i in range(n_tasks)]
            outcomes = [task.result() for task in progress(tasks, description)]
        except BaseException:
            lifeline.close()
            raise
    for _, raised in outcomes:
        for warning in raised:
            warnings.warn(warning, stacklevel=2)
    return [result for result, _ in outcomes]


def _start(work: Callable[[int], Any], watched: Connection, lifeline: Connection) -> None:
    """Set a worker up to end when the parent's end of the pipe closes, as it does even when the parent is killed."""

    def watch() -> None:
        wait([watched])
        os._exit(1)

    _work.append(work)
    lifeline.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def _run(i: int) -> tuple[Any, list[Any]]:
    """A task's result, and its warnings, which the parent raises again."""
    with warnings.catch_warnings(record=True) as raised:
        return _work[-1](i), [warning.message for warning in raised]
