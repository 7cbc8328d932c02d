"""One well-formed call of each public function, for the tests that concern them all."""

import numpy as np

import partialmin as pm
from support import ragged_lists


def sample_calls(n_lists=12):
    """For each function's name, its array arguments by name."""
    rng = np.random.default_rng(0)
    s, y, codes, exposure, v = ragged_lists(rng, rng.integers(1, 12, size=n_lists))
    Z, w, bounds = (
        rng.normal(size=(len(s), 5)),
        rng.uniform(1, 2, size=len(s)),
        np.linspace(1, 2, 5),
    )
    projection = {"Z": Z, "groups": codes, "weights": w}
    solver = {"lower": -bounds / 100, "upper": bounds, "x0": bounds / 2}
    ranking = {"scores": s, "labels": y, "exposure": exposure, "list_weights": v}
    totals = {"sizes": np.bincount(codes), "totals": np.bincount(codes, y)}
    return {
        "group_means": projection,
        "project": projection,
        "demean": projection,
        "nnls": {"A": Z, "b": s, "weights": w} | solver,
        "nnls_gram": {"H": Z.T @ Z, "c": s @ Z} | solver,
        "grouped_nnls": projection | {"p": s} | solver,
        "segment_logsumexp": {"x": s, "groups": codes},
        "segment_softmax": {"x": s, "groups": codes},
        "segment_log_softmax": {"x": s, "groups": codes},
        "optimal_u": {"scores": s, "groups": codes, "exposure": exposure},
        "listwise_loss": ranking | {"groups": codes},
        "listwise_hessian_diagonal": ranking | {"groups": codes},
        "listwise_hvp": ranking | {"groups": codes, "vector": w},
        "flattened_loss": ranking | {"list_id": codes, "u": -v} | totals,
    }


NAMES = list(sample_calls())


def numbers_of(result):
    """All the numbers of a result of any kind, in one vector."""
    if isinstance(result, pm.GroupedFit):
        result = (result.coef, result.intercepts, result.rss)
    elif hasattr(result, "status"):
        result = (result.x, result.dual)
    parts = result if isinstance(result, tuple) else (result,)
    return np.concatenate([np.asarray(part, float).ravel() for part in parts])


def call(name, arguments, **changes):
    return numbers_of(getattr(pm, name)(**arguments | changes))
