"""Outside libraries are optional."""

import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from partialmin._base._extras import EXTRAS, needs_extra
from support import run_python


@pytest.mark.parametrize(
    "extra", ["cvxpy", "dask", "jax", "lightgbm", "numba", "sklearn", "torch", "xgboost"]
)
def test_a_missing_library_is_named_with_its_extra(extra):
    printed = run_python(f"""
        import sys
        sys.modules[{extra!r}] = None
        try:
            import partialmin.integrations.{extra}
        except ImportError as error:
            print(error)
    """).stdout

    assert f"pip install 'partialmin[{extra}]'" in printed


def test_the_bounds_in_messages_are_those_that_pip_is_given():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    declared = project["optional-dependencies"]
    del declared["threadpoolctl"]  # Nothing needs it.

    assert declared == {extra: [library.requirement] for extra, library in EXTRAS.items()}


USES = {
    "formula": "pm.regress('y ~ x', {'y': [1, 2, 4], 'x': [1, 2, 3]})",
    "progress": "pm.fit_ranker([[1.0], [0.0]], [1, 0], [0, 0], l2=1, progress=True)",
}


@pytest.mark.parametrize(
    ("source", "fault"),
    [
        ("raise ModuleNotFoundError(name='a_part')", "needs a_part"),
        ("raise OSError('no libgomp')", "failed with OSError('no libgomp')"),
        ("__version__ = '0.9.11rc1'", "or later, but found 0.9.11rc1"),
    ],
)
def test_an_old_or_broken_library_is_named_with_its_bound(tmp_path, source, fault):
    for library in EXTRAS.values():
        (tmp_path / f"{library.module}.py").write_text(source)
    uses = [USES.get(extra, f"import partialmin.integrations.{extra}") for extra in EXTRAS]

    printed = run_python(f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import partialmin as pm
        for use in {uses}:
            try:
                exec(use)
            except ImportError as error:
                print(error)
    """).stdout

    for line, library in zip(printed.splitlines(), EXTRAS.values(), strict=True):
        assert fault in line
        assert f"run pip install '{library.package}>={library.lowest}'" in line


@pytest.mark.parametrize("version", ["2.4.0", "2.4.0a0+git1", "2.10.1+cpu", "10.0", "0+unknown"])
def test_a_version_at_or_above_the_bound_passes(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(__version__=version))
    entered = False

    with needs_extra("torch"):
        entered = True

    assert entered


@pytest.mark.parametrize(
    "state",
    [
        "sys.path.insert(0, broken)",
        "sys.modules.update({name: types.ModuleType(name) for name in names})",
    ],
    ids=["raises on import", "halfway through its import"],
)
def test_no_optional_library_can_stop_a_core_call(tmp_path, state):
    names = ["pandas", "polars", "pyarrow", "threadpoolctl", "dask.array", "dask.dataframe"]
    names += [library.module for library in EXTRAS.values()]
    for name in names:
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('broken')")

    run_python(f"""
        import array, decimal, sys, types
        import scipy.linalg, scipy.optimize, scipy.sparse, scipy.stats
        names, broken = {names}, {str(tmp_path)!r}
        sys.path.append({str(Path(__file__).parents[1])!r})
        {state}
        import partialmin as pm
        from calls import every_entry
        for entry in every_entry().values():
            entry()
        z = [decimal.Decimal(1), 2, None]
        assert pm.demean(z, ["a", "a", "b"])[0] == -0.5
        assert pm.demean(array.array("d", [1, 3]), {{"firm": [1, 1], "year": [2, 2]}})[0] == -1
        assert pm.demean([1, 3], pm.Projector(scipy.sparse.csr_array([[1], [1]])))[0] < 0
    """)
