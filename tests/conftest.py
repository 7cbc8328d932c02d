import pytest
from hypothesis import HealthCheck, settings

import partialmin as pm
from partialmin import _partialmin
from partialmin._base._backend import Declined
from partialmin.reference import _door

pytest_plugins = ["missing_libraries"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# `make test` leaves the instruction sets that this machine would not choose to `make test-all`.
ISAS = [
    pytest.param(name, marks=[] if name == _partialmin.isa() else pytest.mark.slow)
    for name in _partialmin.available_isas()
]


def guard_the_door(monkeypatch, may_fall_back):
    """Without this, a kernel that declined everything would pass on the reference's answers."""
    fall_back = _door._fall_back

    def guarded(call, reason, entries):
        if pm.info().backend == "native":
            assert reason is not Declined.WRONG_FORM, "a reader left an argument in the wrong form"
            assert may_fall_back, f"fell back, since {reason.value}"
        return fall_back(call, reason, entries)

    monkeypatch.setattr(_door, "_fall_back", guarded)


def run_on(name, request, monkeypatch):
    if name == "numpy":
        with pm.use_backend("numpy"):
            yield name
        return
    guard_the_door(monkeypatch, request.node.get_closest_marker("may_fall_back") is not None)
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
