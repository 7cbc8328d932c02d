"""Locks that a forked child never finds taken."""

import os
import threading
import weakref

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry = threading.RLock()
_taken: "list[threading.RLock]" = []


def fork_safe_lock() -> threading.RLock:
    """A fork waits for it, so the child gets what it guards whole, and not in mid-change."""
    lock = threading.RLock()
    with _registry:
        _locks.add(lock)
    return lock


def _take_all() -> None:
    _registry.acquire()
    _taken.append(_registry)
    for lock in list(_locks):
        lock.acquire()
        _taken.append(lock)


def _release_all() -> None:
    for _ in range(len(_taken)):
        _taken.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
