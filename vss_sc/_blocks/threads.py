"""Run serial kernels side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from operator import length_hint
from typing import Any

from threadpoolctl import ThreadpoolController

from .._utils.settings import settings

_blas = cache(ThreadpoolController)


def single_threaded_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to the calling thread. Its idle workers spin, and would take the cores from ours."""
    limit: AbstractContextManager[Any] = _blas().limit(limits=1, user_api="blas")
    return limit


@cache
def _helpers(n_helpers: int, process: int) -> ThreadPoolExecutor:
    """Threads are kept, since starting one takes as long as a small task. A forked ``process`` needs its own."""
    return ThreadPoolExecutor(n_helpers, "vss_sc")


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield results in order. Threads run only a little ahead, so that few items and results are held at once."""
    n_threads = settings.n_threads
    if min(n_threads, length_hint(items, n_threads)) <= 1:
        yield from map(work, items)
        return
    helpers = _helpers(n_threads - 1, os.getpid())
    tasks: deque[tuple[Future[R], T]] = deque()
    try:
        for item in items:
            tasks.append((helpers.submit(work, item), item))
            if len(tasks) >= n_threads + 2:
                yield _oldest(work, tasks)
        while tasks:
            yield _oldest(work, tasks)
    finally:
        wait([future for future, _ in tasks if not future.cancel()])


def _oldest[T, R](work: Callable[[T], R], tasks: deque[tuple[Future[R], T]]) -> R:
    """Take the first task's result. Until it is ready, do tasks that no helper has begun, so calls can be nested."""
    for i in range(len(tasks)):
        future, item = tasks[i]
        if tasks[0][0].done():
            break
        if future.cancel():
            own: Future[R] = Future()
            try:
                own.set_result(work(item))
            except Exception as error:  # it is raised in its turn, as a helper's is
                own.set_exception(error)
            tasks[i] = own, item
    result = tasks[0][0].result()
    tasks.popleft()
    return result
