"""How many cores this process may keep busy.

`loky.cpu_count` knows the same, but importing it would slow every run by about 5%.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


def core_count() -> int:
    """Return the number of usable cores, within the affinity mask and any cgroup CPU quota."""
    if hasattr(os, "sched_getaffinity"):
        return min([len(os.sched_getaffinity(0)), *_quotas()])
    return os.cpu_count() or 1


@cache
def _quotas() -> list[int]:
    """Return the CPU quotas of our cgroup and of those above it, rounded up to whole cores."""
    try:
        lines = os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines()
    except OSError:
        return []
    quotas = []
    for line in lines:
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers:  # cgroup v2
            root, files = _CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may see its own group as the root, whatever name the host gives it.
        own = PurePosixPath(name.lstrip("/"))
        for group in own, *own.parents:
            with suppress(OSError, ValueError):  # No quota is "max", or -1.
                text = " ".join((root / group / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(-(-quota // period))
    return quotas
