"""The executor that --jobs or --dask asks for."""

import ctypes
import multiprocessing
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple

from segment.errors import OptionError, SegmentError
from segment.notices import Listener, listen
from segment.options import thread_count

_TASKS_PER_WORKER = 4
_CONNECT_SECONDS = 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 1 << 27


class Workers(NamedTuple):
    executor: Executor
    in_flight: int
    threads: int  # For each task


@contextmanager
def workers_for(
    n_tasks: int,
    jobs: int | None,
    address: str | None,
    threads: int | None,
    announce: Callable[[], None],
) -> Iterator[Workers]:
    """The first local worker that has to compile calls `announce`."""
    if address is not None:
        with _dask_workers(address, threads or 1) as workers:
            yield workers
        return
    cores = thread_count(threads)
    jobs = max(1, min(jobs or cores, n_tasks))
    shared = multiprocessing.Lock(), announce
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=shared)
    try:
        yield Workers(pool, jobs * _TASKS_PER_WORKER, max(1, cores // jobs))
    except BrokenExecutor:
        raise SegmentError("a worker died, perhaps out of memory; try --resume --jobs 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(announcement: Any, announce: Callable[[], None]) -> None:
    def announce_once() -> None:
        if announcement.acquire(block=False):  # It is never released, so one worker speaks for all.
            announce()

    # On Ctrl-C a worker finishes its image, so that its files are whole.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    listen(Listener(compiling=announce_once))
    # glibc then keeps freed tables for the next image, instead of faulting them in again.
    if platform.libc_ver()[0] == "glibc":
        for parameter in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(parameter, _KEPT_BYTES)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _dask_workers(address: str, threads: int) -> Iterator[Workers]:
    if not find_spec("distributed"):
        raise OptionError("dask", "needs the dask extra: pip install 'dask[array,distributed]'")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SegmentError(f"no Dask scheduler answers at {address}; start it first") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            in_flight = _TASKS_PER_WORKER * sum(client.nthreads().values())
            # Without pure=False, Dask would merge this run's tasks with an earlier run's.
            yield Workers(client.get_executor(pure=False), in_flight, threads)
        except (KilledWorker, TimeoutError, CancelledError) as error:
            problem = (
                f"the Dask cluster has no working workers ({error!r}); start some and --resume"
            )
            raise SegmentError(problem) from error
