"""Quotas, read from copies of the files that Linux shows."""

import math
import os
import sys

import pytest

from partialmin._base import _threads
from partialmin._base._cpu_quota import cpu_quota

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="writes POSIX paths")

V2 = "cgroup2 cgroup2 rw,nsdelegate"
V1 = "cgroup cgroup rw,cpu,cpuacct"


def quota_of(root, groups, mounts, files):
    """`mounts` has each mount's top group, folder and description."""
    lines = [
        f"30 20 0:25 {top} {root}/{folder} rw shared:4 - {kind}" for top, folder, kind in mounts
    ]
    table = "\n".join(["20 1 8:1 / / rw - ext4 /dev/sda1 rw", *lines])
    for name, text in {"cgroup": groups, "mountinfo": table, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return cpu_quota(str(root))


@pytest.mark.parametrize(
    ("group", "limits", "expected"),
    [
        ("/", {"": "250000 100000"}, 2.5),
        ("/", {"": "max 100000"}, math.inf),
        ("/a/b", {"a": "100000 50000", "a/b": "max 100000", "c": "1000 100000"}, 2),
        ("/a/b", {"a": "400000 100000", "a/b": "50000 100000"}, 0.5),
        ("/a:b/gone", {"a:b": "300000 100000"}, 3),
        ("/a", {"": "300000 100000", "a": "nonsense"}, 3),
        ("/", {"": "100000 0"}, math.inf),
    ],
)
def test_the_least_quota_above_the_process_binds(tmp_path, group, limits, expected):
    files = {f"my groups/{folder}/cpu.max": text for folder, text in limits.items()}

    assert quota_of(tmp_path, f"0::{group}", [("/", r"my\040groups", V2)], files) == expected


@pytest.mark.parametrize(
    ("top", "limits", "expected"),
    [
        ("/", {"": -1, "docker/x": 200000, "docker/x/job": -1}, 2),
        ("/docker/x", {"": 400000, "job": 300000}, 3),
        ("/docker/x/job", {"": 150000}, 1.5),
        ("/", {"": -1}, math.inf),
    ],
)
def test_version_1_beside_other_controllers(tmp_path, top, limits, expected):
    files = {"set/cpu.cfs_quota_us": 1000, "set/cpu.cfs_period_us": 100000}
    for folder, quota in limits.items():
        files[f"cpu/{folder}/cpu.cfs_quota_us"] = quota
        files[f"cpu/{folder}/cpu.cfs_period_us"] = 100000
    mounts = [("/", "set", "cgroup cgroup rw,cpuset"), (top, "cpu", V1), ("/", "unified", V2)]
    groups = "4:cpu,cpuacct:/docker/x/job\n3:cpuset:/\n0::/"

    assert quota_of(tmp_path, groups, mounts, files) == expected


def test_files_that_are_missing_or_garbled_set_no_quota(tmp_path):
    assert cpu_quota(str(tmp_path)) == math.inf
    assert quota_of(tmp_path, "garbled", [], {}) == math.inf


@pytest.mark.parametrize(("quota", "expected"), [(0.1, 1), (2.5, 3), (64, 8), (math.inf, 8)])
def test_the_default_rounds_the_quota_up_and_the_environment_overrides_it(
    monkeypatch, quota, expected
):
    monkeypatch.delenv("PARTIALMIN_NUM_THREADS", raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(_threads, "cpu_quota", lambda: quota)

    assert _threads._default_threads() == expected
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert _threads._default_threads() == 5
