"""Run file readers and writers side by side. They hold the GIL, so threads would not help."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from ._log import progress
from ._settings import settings

R = TypeVar("R")
_work: list[Callable[[int], Any]] = []


def in_processes(work: Callable[[int], R], n_tasks: int, description: str, *, worthwhile: bool) -> list[R]:
    """``work(0)``, ``work(1)``, …, in order. The first failure cancels the tasks not yet started."""
    n_workers = min(settings.n_threads, n_tasks)
    if n_workers <= 1 or not worthwhile or multiprocessing.current_process().daemon:
        return [work(i) for i in progress(range(n_tasks), description)]
    pool: Any
    if sys.platform == "linux":
        # A fork starts at once and shares memory, where a new process would import scanpy again.
        pool = ProcessPoolExecutor(n_workers, multiprocessing.get_context("fork"), _keep, (work,))
    else:
        from joblib.externals import loky

        pool = loky.ProcessPoolExecutor(n_workers, initializer=_keep, initargs=(work,))
    with pool:
        # Python warns of forks beside threads. The only others are BLAS's and Arrow's, which handle it.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
            tasks = [pool.submit(_run, i) for i in range(n_tasks)]
        try:
            return [task.result() for task in progress(tasks, description)]
        finally:
            for task in tasks:
                task.cancel()


def _keep(work: Callable[[int], Any]) -> None:
    _work.append(work)


def _run(i: int) -> Any:
    return _work[-1](i)
