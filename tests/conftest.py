import importlib
import pkgutil

import pytest
from hypothesis import HealthCheck, settings

import partialmin as pm
from partialmin import _partialmin, reference

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

ISAS = _partialmin.available_isas()
REFERENCE_MODULES = [
    importlib.import_module(f"{reference.__name__}.{module.name}")
    for module in pkgutil.iter_modules(reference.__path__)
]


def forbid_silent_fallback(monkeypatch):
    """Without this, a kernel that declined everything would pass on the reference's answers."""

    def guarded(function):
        def call(*arguments, **options):
            assert pm.info().backend == "numpy", f"fell back to {function.__name__}"
            return function(*arguments, **options)

        return call

    for module in REFERENCE_MODULES:
        for name, value in vars(module).items():
            if hasattr(_partialmin, name) and not name.startswith("_") and callable(value):
                monkeypatch.setattr(module, name, guarded(value))


def run_on(name, request, monkeypatch):
    if name == "numpy":
        with pm.use_backend("numpy"):
            yield name
        return
    if request.node.get_closest_marker("may_fall_back") is None:
        forbid_silent_fallback(monkeypatch)
    before = _partialmin.isa()
    assert _partialmin.select_isa(name)
    with pm.use_backend("native"):
        yield name
    _partialmin.select_isa(before)


@pytest.fixture(params=["numpy", *ISAS])
def backend(request, monkeypatch):
    """Runs the test on the reference and on each instruction set of this machine."""
    yield from run_on(request.param, request, monkeypatch)


@pytest.fixture(params=ISAS)
def isa(request, monkeypatch):
    """Runs the test on each instruction set of this machine."""
    yield from run_on(request.param, request, monkeypatch)


@pytest.fixture
def threads():
    """Gives the test `set_num_threads`, and undoes its calls."""
    before = pm.info().threads
    yield pm.set_num_threads
    pm.set_num_threads(before)
