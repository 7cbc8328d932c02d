"""How many threads a call may use."""

import math
import os

from ._backend import extension
from ._cpu_quota import cpu_quota
from ._locks import fork_safe_lock
from ._public import public
from ._scalars import as_count

MOST_THREADS = 1024
_count = 1
_lock = fork_safe_lock()  # Keeps `_count` equal to the extension's.


def thread_count() -> int:
    return _count


@public
def set_num_threads(n: int) -> None:
    """Set how many threads a large call may use, for the whole process.

    The default is ``PARTIALMIN_NUM_THREADS``, then ``OMP_NUM_THREADS``, then the number of cores
    that the process may run on, or its container's CPU quota rounded up if that is less. Small
    calls always stay on the caller's thread.
    """
    global _count
    with _lock:
        _count = as_count(n, "the number of threads", least=1, most=MOST_THREADS)
        extension.set_num_threads(_count)


def _default_threads() -> int:
    if text := os.environ.get("PARTIALMIN_NUM_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"PARTIALMIN_NUM_THREADS must be a positive integer, got {text!r}")
        return int(text)
    # OpenMP allows a list, one count for each level. Other values are not ours to complain of.
    text = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return math.ceil(min(len(os.sched_getaffinity(0)), cpu_quota()))


set_num_threads(min(_default_threads(), MOST_THREADS))
