"""The number of cores and the amount of memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# By the controller field of /proc/self/cgroup, which is empty in cgroups version 2.
_LIMIT_FILE_NAMES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def get_available_cores() -> int:
    """Return the number of cores, within the CPU affinity and the container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def get_available_memory() -> int:
    """Return the physical memory in bytes, or the limit of the enclosing container or batch job if that is lower."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *_read_cgroup_memory_limits()])


def _read_cgroup_memory_limits() -> Iterator[int]:
    """Yield the limit of this process's cgroup and of each ancestor. psutil does not report these."""
    if not _MEMBERSHIP.exists():
        return
    for line in _MEMBERSHIP.read_text().splitlines():
        _, controller, group_name = line.split(":", 2)
        if controller not in _LIMIT_FILE_NAMES:
            continue
        group = Path(group_name.lstrip("/"))
        for directory in (group, *group.parents):
            limit_path = _CGROUPS / controller / directory / _LIMIT_FILE_NAMES[controller]
            with suppress(OSError, ValueError):  # The group is not mounted here, or its limit is "max".
                yield int(limit_path.read_text())
