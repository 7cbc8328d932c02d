"""Each recipe is read from docs/migrating.md and run, so the page cannot drift from its tests."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import optimize, special

import partialmin as pm
import partialmin.integrations.torch as pmt
from formula_data import panel

PAGE = (Path(__file__).parents[2] / "docs/migrating.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## From (\S+)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))


def recipes(library):
    """The code in the first two columns of each row of the section's first table."""
    table = re.search(r"(^\|.*\n)+", SECTIONS[library], re.MULTILINE)[0]
    rows = [line.split("|")[1:3] for line in table.splitlines()]
    return dict([cell.split("`")[1] for cell in row] for row in rows[2:])


# Large equal scores, a clear winner, a masked item, a masked list and a lone item. Id 4 is unused.
IDS = np.array([5, 0, 1, 0, 2, 3, 1, 2, 3, 2])
SCORES = np.array([-1e30, 1e8, 0, 1e8, 1, -np.inf, -45, -np.inf, -np.inf, 2])
LABELS = np.array([1.0, 1, 1, 0, 2, 0, 0, 0, 0, 1])
LOGSUMEXP = np.array(
    [1e8 + np.log(2), np.exp(-45), np.log(np.e + np.e**2), -np.inf, -np.inf, -1e30]
)
LOG_SOFTMAX = np.full(10, -np.inf)
LOG_SOFTMAX[[0, 1, 3, 2, 6]] = 0, -np.log(2), -np.log(2), -np.exp(-45), -45
LOG_SOFTMAX[[4, 9]] = -np.log1p([np.e, 1 / np.e])

ON_LISTS = {
    "logsumexp(x)": np.delete(LOGSUMEXP, 4),
    "softmax(x)": np.exp(LOG_SOFTMAX),
    "scatter_sum(x, index, dim=0, dim_size=n)": [2e8, -45, -np.inf, -np.inf, 0, -1e30],
    "scatter_mean(x, index, dim=0, dim_size=n)": [1e8, -22.5, -np.inf, -np.inf, 0, -1e30],
    "scatter_max(x, index, dim=0, dim_size=n)[0]": [1e8, 0, 2, -np.inf, -np.inf, -1e30],
    "scatter_min(x, index, dim=0, dim_size=n)[0]": [1e8, -45, -np.inf, -np.inf, np.inf, -1e30],
    "segment_csr(x, ptr)": [-1e30, 0, 2e8, -np.inf],
    "scatter_logsumexp(x, index)": np.delete(LOGSUMEXP, 4),
    "scatter_logsumexp(x, index, dim_size=n)": LOGSUMEXP,
    "scatter_softmax(x, index)": np.exp(LOG_SOFTMAX),
    "softmax(x, index, num_nodes=n)": np.exp(LOG_SOFTMAX),
    "softmax(x, ptr=ptr)": np.r_[1, 0.5, 0, 0.5, special.softmax(SCORES[4:])],
    "scatter_log_softmax(x, index)": LOG_SOFTMAX,
    "-(y * scatter_log_softmax(s, index)).sum()": -LABELS[LABELS > 0] @ LOG_SOFTMAX[LABELS > 0],
}
SOLVERS = ["nnls(A, b)", "lsq_linear(A, b, (low, high)).x"]
precisions = pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1e-6), ("float64", 1e-14)])


def test_every_recipe_has_a_test():
    assert list(SECTIONS) == ["SciPy", "pandas", "pyfixest", "torch_scatter"]
    assert [*recipes("SciPy"), *recipes("torch_scatter")] == [*SOLVERS, *ON_LISTS]


@pytest.mark.parametrize("theirs", SOLVERS)
@pytest.mark.parametrize("units", [np.ones(4), np.array([1e-3, 1, 30, 1e3])])
def test_the_solvers_of_scipy(backend, theirs, units):
    rng = np.random.default_rng(0)
    A = (3 + rng.normal(size=(20, 4))) * units
    b = A @ ([2, -3, 0.5, 1] / units) + 0.1 * rng.normal(size=20)
    names = {"A": A, "b": b, "low": -1 / units, "high": [1, np.inf, 2, np.inf] / units, "pm": pm}
    # The default method stops short of the bounds.
    names["lsq_linear"] = lambda *given: optimize.lsq_linear(*given, method="bvls")
    names["nnls"] = optimize.nnls

    got, expected = eval(recipes("SciPy")[theirs], names), eval(theirs, names)

    assert_allclose(np.hstack([*got]), np.hstack([*expected]), rtol=1e-9)


@precisions
@pytest.mark.parametrize("theirs", ["logsumexp(x)", "softmax(x)"])
def test_the_special_functions_of_scipy(backend, theirs, dtype, rtol):
    got = eval(recipes("SciPy")[theirs], {"pm": pm, "x": SCORES.astype(dtype), "groups": IDS})

    assert_allclose(got, ON_LISTS[theirs], rtol=rtol)
    of_one_list = eval(theirs, vars(special) | {"x": SCORES[IDS == 2]})
    assert_allclose(got[IDS == 2] if theirs == "softmax(x)" else got[2], of_one_list, rtol=rtol)


@precisions
@pytest.mark.parametrize(("theirs", "ours"), recipes("torch_scatter").items())
def test_torch_scatter(theirs, ours, dtype, rtol):
    x = torch.tensor(SCORES.astype(dtype), requires_grad=True)
    names = {"x": x, "s": x, "y": torch.tensor(LABELS), "index": torch.tensor(IDS), "n": 6}
    names["ptr"] = torch.tensor([0, 1, 1, 4, 10])

    got = eval(ours, names | {"pm": pm, "pmt": pmt})

    assert_allclose(got.detach(), ON_LISTS[theirs], rtol=rtol)
    assert torch.autograd.grad(got[got.isfinite()].sum(), x)[0].isfinite().all()


@pytest.mark.parametrize(("theirs", "ours"), recipes("pandas").items())
@pytest.mark.parametrize("kind", ["text", "categorical", "composite"])
@pytest.mark.filterwarnings("ignore:The default of observed")  # From pandas 2.
def test_pandas(backend, theirs, ours, kind):
    rng = np.random.default_rng(1)
    df = pd.DataFrame({"time": 1.7e9 + rng.normal(size=40), "count": rng.integers(9, size=40)})
    df.index = rng.permutation(40)
    a, b = (pd.Series(rng.choice(["b", "c", "a"], 40), df.index) for _ in range(2))
    composite = re.search(r"for the former, pass `(.*?)`", SECTIONS["pandas"])[1]
    g = {
        "text": a,
        "categorical": a.astype(pd.CategoricalDtype(["c", "a", "b"])),
        "composite": eval(composite, {"df": df, "a": a, "b": b}),
    }[kind]

    got = eval(ours, {"pm": pm, "df": df, "g": g})

    expected = eval(theirs, {"df": df, "g": [a, b] if kind == "composite" else g})
    # Both round a mean of timestamps.
    assert_allclose(
        got["time"] if hasattr(got, "index") else got[:, 0], expected["time"], rtol=0, atol=1e-6
    )
    assert_allclose(np.asarray(got)[:, 1], expected["count"], atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize(("theirs", "ours"), recipes("pyfixest").items())
@pytest.mark.filterwarnings("ignore::Warning:pyfixest")
def test_pyfixest(theirs, ours):
    import pyfixest as pf

    outcome = "count" if "fepois" in theirs else "won" if "feglm" in theirs else "y"
    names = {"pm": pm, "pf": pf, "df": panel(), "f": f"{outcome} ~ x + log(area) | firm + year"}
    fit, expected = eval(ours, names), eval(theirs, names)
    assert_allclose([fit.coef, fit.stderr], [expected.coef(), expected.se()], rtol=1e-4)
