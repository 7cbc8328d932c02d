"""Outside libraries are optional."""

import pytest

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
