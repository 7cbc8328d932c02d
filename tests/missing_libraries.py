"""`pytest --skip-missing` skips the tests that need an optional library which is not installed.

Without that option they fail, so that the full suite cannot lose tests in silence. A file
that needs such a library for few of its tests imports it in those, so that the others still run.
"""

import importlib.util
import re

import pytest

OPTIONAL = [
    *["cmake", "cvxpy", "dask", "distributed", "jax", "lightgbm", "matplotlib", "numba"],
    *["polars", "pyfixest", "sklearn", "statsmodels", "torch", "xgboost"],
]
# The text is all that is left of a failure in a doctest or in another interpreter.
FAULT = re.compile(r"ModuleNotFoundError: (?:No module named '|this needs )(\w+)")


def pytest_addoption(parser):
    parser.addoption("--skip-missing", action="store_true", help=__doc__.splitlines()[0])


def skip_if_missing(report, config):
    if report.failed and config.getoption("skip_missing"):
        found = FAULT.search(report.longreprtext + report.capstdout)
        if found and found[1] in OPTIONAL and importlib.util.find_spec(found[1]) is None:
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {found[1]}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skip_if_missing((yield), collector.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skip_if_missing((yield), item.config)
