"""The share of the CPUs that Linux's control groups allow the process, as in a container.

This runs while the package loads, so it imports nothing new and reads only a few small files.
"""

import math
from collections.abc import Iterator

# By the type of the file system: the files that hold a quota and then its period.
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def cpu_quota(process: str = "/proc/self") -> float:
    """In CPUs, and infinite if there is none. The quota of every enclosing group binds too."""
    try:
        return min((_quota_in(*found) for found in _folders(process)), default=math.inf)
    except (OSError, ValueError):
        return math.inf


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read().decode(errors="surrogateescape")


def _memberships(process: str) -> dict[str, str]:
    """The process's group, by the type of the file system that shows it."""
    groups = {}
    for line in _read(f"{process}/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = group
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = group
    return groups


def _folders(process: str) -> Iterator[tuple[str, str]]:
    """The folders of the process's groups and of those above them, each with its type."""
    groups = _memberships(process)
    for line in _read(f"{process}/mountinfo").splitlines():
        if " - cgroup" not in line:
            continue
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split()
        if kind not in groups or (kind == "cgroup" and "cpu" not in options.split(",")):
            continue
        top, folder = (
            path.replace(r"\040", " ").replace(r"\134", "\\").rstrip("/")
            for path in mount.split()[3:5]
        )
        yield folder, kind
        # A container's mount often starts part of the way down the path of its group.
        if groups[kind].startswith(f"{top}/"):
            for name in filter(None, groups[kind].removeprefix(top).split("/")):
                folder = f"{folder}/{name}"
                yield folder, kind


def _quota_in(folder: str, kind: str) -> float:
    try:
        text = " ".join(_read(f"{folder}/{name}") for name in _QUOTA_FILES[kind])
        quota, period = map(int, text.split())
    except (OSError, ValueError):  # No such files, or the word "max".
        return math.inf
    return quota / period if quota > 0 and period > 0 else math.inf
