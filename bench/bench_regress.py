"""From a frame to clustered errors, on the easy panel."""

import subprocess
import sys
import warnings

import numpy as np
import polars as pl
import pyfixest as pf
import pytest

import partialmin as pm
from glm_problems import worker_frame
from racing import format_time, time_in_turns

FORMULA = "y ~ x0 + x1 + x2 | worker + firm + year"


def fit(formula, frame, family, **options):
    found = pm.regress(formula, frame, family=family, cov="cluster", clusters="worker", **options)
    return np.r_[found.coef, found.stderr]


@pytest.mark.parametrize(
    ("family", "variant", "target"),
    [
        ("gaussian", "", 7),
        ("gaussian", "shuffled", None),
        ("gaussian", "weights", None),
        ("gaussian", "text ids", None),
        ("gaussian", "missing values", None),
        ("gaussian", "Polars", None),
        ("poisson", "", 10),
        ("poisson", "shuffled", None),
        ("logit", "", None),
    ],
)
def test_regress(race, family, variant, target):
    frame, options = worker_frame(family, 10**6, shuffled=variant == "shuffled"), {}
    rng = np.random.default_rng(0)
    if variant == "weights":
        frame["w"], options = rng.uniform(0.5, 2, len(frame)), {"weights": "w"}
    if variant == "text ids":
        frame[["worker", "firm"]] = "id_" + frame[["worker", "firm"]].astype(str)
    if variant == "missing values":
        frame["x0"] = frame["x0"].mask(rng.random(len(frame)) < 0.05)
    own = pl.from_pandas(frame) if variant == "Polars" else frame

    def by_pyfixest():
        lean = options | {"vcov": {"CRV1": "worker"}, "copy_data": False, "store_data": False}
        method = {"gaussian": pf.feols, "poisson": pf.fepois, "logit": pf.feglm}[family]
        with warnings.catch_warnings(action="ignore"):  # Of the rows that it drops.
            found = method(
                FORMULA,
                frame.copy(deep=False),
                **lean,
                **{"family": family} if family == "logit" else {},
            )
        return np.r_[found.coef(), found.se()]

    name = f"regress-{family.replace('gaussian', 'linear')} {variant}"
    peers = {"pyfixest": by_pyfixest}
    race(name, lambda: fit(FORMULA, own, family, **options), peers, target=target, tolerance=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "logit"])
def test_small_regress(note, family):
    frame = worker_frame(family, 1000)
    (seconds,) = time_in_turns({"ours": lambda: fit(FORMULA, frame, family)}).values()
    note(f"`regress` of 1,000 rows, {family}", format_time(seconds), target="10 ms")


AT_SCALE = """
import sys, time, partialmin as pm, glm_problems

def memory(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) * 1024

frame = glm_problems.worker_frame(sys.argv[1], 10**7, 10)
formula = f"y ~ {' + '.join(f'x{at}' for at in range(10))} | worker + firm + year"
open("/proc/self/clear_refs", "w").write("5")
before, start = memory("VmRSS"), time.perf_counter()
pm.regress(formula, frame, family=sys.argv[1], cov="cluster", clusters="worker")
print(time.perf_counter() - start, (memory("VmHWM") - before) / frame.memory_usage().sum())
"""


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_regress_at_scale(note, request, family):
    command = [sys.executable, "-c", AT_SCALE, family]
    printed = subprocess.check_output(command, cwd=request.config.rootpath.parent / "tests")
    seconds, multiple = map(float, printed.split())
    note(
        f"`regress` of 1e7 rows and 10 columns, {family}",
        f"{format_time(seconds)}, and {multiple:.1f} times the frame's size in further memory",
        target="3 times",
    )
