"""Poisson and logit fits, from raw arrays to clustered errors."""

import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pyfixest as pf
import pytest

import partialmin as pm
from glm_problems import worker_panel
from racing import format_time, time_in_turns


def fit(family, Z, y, labels):
    found = pm.grouped_glm(Z, y, labels, family=family, cov="cluster", clusters=labels[:, 0])
    return np.r_[found.coef, found.stderr]


@pytest.mark.parametrize(
    ("name", "family", "shuffled", "target"),
    [
        ("glm-poisson", "poisson", False, 10),
        ("glm-poisson shuffled", "poisson", True, 6.7),
        ("glm-logit", "logit", False, None),
    ],
)
def test_glm(race, name, family, shuffled, target):
    Z, y, labels = worker_panel(family, 10**6, shuffled=shuffled)
    frame = pd.DataFrame(Z, columns=list("abc")).assign(y=y)
    frame[["worker", "firm", "year"]] = labels

    def by_pyfixest():
        model = "y ~ a + b + c | worker + firm + year", frame
        options = {"vcov": {"CRV1": "worker"}, "copy_data": False, "store_data": False}
        with warnings.catch_warnings(action="ignore"):  # Of the rows that it drops.
            if family == "poisson":
                found = pf.fepois(*model, **options)
            else:
                found = pf.feglm(*model, family=family, **options)
        return np.r_[found.coef(), found.se()]

    peers = {"pyfixest": by_pyfixest}
    race(name, lambda: fit(family, Z, y, labels), peers, target=target, tolerance=1e-4)


@pytest.mark.parametrize("family", ["poisson", "logit"])
def test_small_glm(note, family):
    Z, y, labels = worker_panel(family, 1000)
    (seconds,) = time_in_turns({"ours": lambda: fit(family, Z, y, labels[:, ::2])}).values()
    note(f"glm-{family}, 1,000 rows and two factors (target: 8 ms)", format_time(seconds))


AT_SCALE = """
import time, partialmin as pm, glm_problems

def memory(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) * 1024

Z, y, labels = glm_problems.worker_panel("poisson", 10**7, 10)
open("/proc/self/clear_refs", "w").write("5")
before, start = memory("VmRSS"), time.perf_counter()
pm.grouped_glm(Z, y, labels, family="poisson", cov="cluster", clusters=labels[:, 0])
used = Z.nbytes + y.nbytes + labels.nbytes
print(time.perf_counter() - start, (memory("VmHWM") - before) / used)
"""


def test_glm_at_scale(note, request):
    command = [sys.executable, "-c", AT_SCALE]
    printed = subprocess.check_output(command, cwd=request.config.rootpath.parent / "tests")
    seconds, multiple = map(float, printed.split())
    note(
        "glm-poisson, 1e7 rows x 10: time, and further memory over that of the data (target: 3x)",
        f"{format_time(seconds)}, {multiple:.1f}x",
    )
