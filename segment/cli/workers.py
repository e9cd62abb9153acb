"""The executor of a run: local worker processes for --jobs, or a Dask cluster for --dask."""

import _thread
import ctypes
import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

from segment.errors import OptionError, SegmentError
from segment.notices import Listener, listen
from segment.options import thread_count

_TASKS_PER_WORKER = 4
_MAX_WINDOWS_WORKERS = 61  # The limit of ProcessPoolExecutor on Windows
_GRACE_SECONDS = 3  # For a stopped worker to remove its temporary files
_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 30  # For a Dask worker to come back
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 1 << 27

_is_stopped, _is_busy = threading.Event(), threading.Event()  # The state of a worker process


class Workers(NamedTuple):
    """An executor, and how much work to give it."""

    executor: Executor
    in_flight: int  # The most tasks to have submitted at once
    threads: int  # Threads for each task


@contextmanager
def workers_for(
    n_tasks: int,
    jobs: int | None,
    address: str | None,
    threads: int | None,
    announce: Callable[[], None],
) -> Iterator[Workers]:
    """Yield the workers of the Dask scheduler at `address`, or else a pool of local processes.

    The first local worker that has to compile a kernel calls `announce`.
    """
    if address is not None:
        with _dask_workers(address, threads or 1) as workers:
            yield workers
        return
    cores = thread_count(threads)
    jobs = max(1, min(jobs or cores, n_tasks))
    if sys.platform == "win32":
        jobs = min(jobs, _MAX_WINDOWS_WORKERS)
    stops = multiprocessing.Semaphore(0)
    shared = stops, multiprocessing.Lock(), announce
    pool = _StoppablePool(jobs, initializer=_start_worker, initargs=shared)
    try:
        yield Workers(pool, jobs * _TASKS_PER_WORKER, max(1, cores // jobs))
    except BrokenExecutor:
        raise SegmentError("a worker died, perhaps out of memory; try --resume --jobs 1") from None
    finally:
        for _ in range(jobs):  # No one waits for what is still running, as after Ctrl-C.
            stops.release()
        pool.shutdown(cancel_futures=True)


class _StoppablePool(ProcessPoolExecutor):
    """A process pool whose workers skip their queued tasks once they are told to stop."""

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        with _holding_back_ctrl_c():
            return super().submit(_unless_stopped, function, *args, **kwargs)


@contextmanager
def _holding_back_ctrl_c() -> Iterator[None]:
    """Keep Ctrl-C from the workers that start meanwhile, which would meet it in their imports."""
    if os.name == "posix":
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        restore = partial(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
    else:
        set_ignoring = partial(ctypes.CDLL("kernel32").SetConsoleCtrlHandler, None)
        set_ignoring(True)
        restore = partial(set_ignoring, False)
    try:
        yield
    finally:
        restore()


def _unless_stopped(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        _is_busy.set()
        return None if _is_stopped.is_set() else function(*args, **kwargs)
    finally:
        _is_busy.clear()


def _start_worker(stops: Any, announcement: Any, announce: Callable[[], None]) -> None:
    """Set up a worker process: its signals, its allocator, and the threads that end it."""

    def announce_once() -> None:
        if announcement.acquire(block=False):  # It is never released, so one worker speaks for all.
            announce()

    signal.signal(signal.SIGINT, _interrupt_task)
    listen(Listener(compiling=announce_once))
    # glibc then keeps freed memory for the next image, instead of faulting them in again.
    if platform.libc_ver()[0] == "glibc":
        for parameter in _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD:
            ctypes.CDLL(None).mallopt(parameter, _KEPT_BYTES)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    threading.Thread(target=_stop_when_told, args=[stops], daemon=True).start()


def _interrupt_task(*_: object) -> None:
    """Handle SIGINT in a worker: abandon the running task, but only if the parent said so."""
    if _is_stopped.is_set() and _is_busy.is_set():
        raise KeyboardInterrupt


def _stop_when_told(stops: Any) -> None:
    """Wait for the parent's signal, interrupt the task, and exit after a grace period."""
    stops.acquire()
    _is_stopped.set()
    _thread.interrupt_main()
    time.sleep(_GRACE_SECONDS)  # A kernel or a decoder cannot be interrupted.
    os._exit(1)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def _dask_workers(address: str, threads: int) -> Iterator[Workers]:
    if not find_spec("distributed"):
        raise OptionError("dask", "needs the dask extra: pip install 'dask[array,distributed]'")
    import dask
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SegmentError(f"no Dask scheduler answers at {address}; start it first") from error
    with client, _WatchedCluster(client) as executor:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
            n_threads = max(1, sum(client.nthreads().values()))
            threading.Thread(target=executor.watch, daemon=True).start()
            with dask.config.set(scheduler=executor.get, num_workers=n_threads):
                yield Workers(executor, _TASKS_PER_WORKER * n_threads, threads)
        except (KilledWorker, TimeoutError, CancelledError) as error:
            problem = f"the Dask cluster at {address} has no working workers"
            raise SegmentError(f"{problem}; start some, and run again") from error


class _WatchedCluster(Executor):
    """An executor that cancels its tasks once all workers are lost, where Dask would hang."""

    def __init__(self, client: Any) -> None:
        self._client = client
        # Without pure=False, Dask would merge this run's tasks with an earlier run's.
        self._executor: Executor = client.get_executor(pure=False)
        self._pending: set[Future[Any]] = set()
        self._is_over = threading.Event()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._pending.add(future := self._executor.submit(function, *args, **kwargs))
        future.add_done_callback(self._pending.discard)
        return future

    def get(self, graph: Any, keys: Any, **_: Any) -> Any:
        """Return the values of a Dask graph's keys, as Dask's schedulers do."""
        futures = self._client.get(graph, keys, sync=False)
        self._pending.update(each := self._client.futures_of(futures))
        try:
            return self._client.gather(futures)
        finally:
            self._pending.difference_update(each)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._is_over.set()

    def watch(self) -> None:
        last_seen = time.monotonic()
        while not self._is_over.wait(_WORKERLESS_SECONDS / 30):
            with suppress(Exception):  # The scheduler may be lost too.
                if self._client.nthreads():
                    last_seen = time.monotonic()
            if time.monotonic() - last_seen > _WORKERLESS_SECONDS:
                for future in self._pending.copy():
                    future.cancel()
