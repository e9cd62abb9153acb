"""The lock that keeps threads from compiling the same kernel."""

import concurrent.futures.thread  # noqa: F401, so that its fork hooks and logging's precede ours
import os
import sys
import threading

PROCESS_LOCK = threading.RLock()
"""Held to load or compile anything. numba and LLVM serve one thread at a time anyway."""

if sys.platform != "win32":
    # A fork waits for a compile, or its child would find numba's locks taken for good. Later hooks
    # run first, so this waits before logging takes its own lock, which the compile needs.
    os.register_at_fork(
        before=PROCESS_LOCK.acquire,
        after_in_parent=PROCESS_LOCK.release,
        after_in_child=PROCESS_LOCK.release,
    )
