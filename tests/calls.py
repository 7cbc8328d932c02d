"""One well-formed call of each public function, for the tests that concern them all."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import partialmin as pm
from support import ragged_lists


def sample_calls(n_lists=12):
    """For each function that is one kernel, its array arguments by name."""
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
        **{f"segment_{name}": {"x": s, "groups": codes} for name in ("sum", "mean", "max")},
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


def pieces_of(result):
    if isinstance(result, pm.GroupedFit):
        return result.coef, result.intercepts, result.rss
    if hasattr(result, "status"):
        return result.x, result.dual
    return result if isinstance(result, tuple) else (result,)


def numbers_of(result):
    """All the numbers of a result of any kind, in one vector."""
    return np.concatenate([np.asarray(part, float).ravel() for part in pieces_of(result)])


def call(name, arguments, **changes):
    return numbers_of(getattr(pm, name)(**arguments | changes))


# What each argument's axes run over. Any other has one entry per row.
AXES = {
    **dict.fromkeys(["Z", "A", "X", "new"], ("row", "column")),
    **dict.fromkeys(["lower", "upper", "x0", "c", "point"], ("column",)),
    **dict.fromkeys(["list_weights", "u", "sizes", "totals"], ("group",)),
    "H": ("column", "column"),
    "B": ("problem", "row"),
    "G": ("row", "effect"),
    "table": ("row", "factor"),
}
LABELS = ("groups", "clusters", "table", "classes")


class Entry(NamedTuple):
    function: Callable
    arguments: dict
    answer: str  # The axes of each part of the answer, with commas between the parts.

    def __call__(self, **changes):
        parts = pieces_of(self.function(**self.arguments | changes))
        return [np.asarray(part, float) for part in parts]


def reused_groups(Z, groups, weights):
    return pm.demean(Z, pm.Groups(groups), weights=weights)


def two_way_demean(Z, table, weights):
    return pm.demean(Z, pm.FixedEffects(table, weights=weights, tol=1e-12))


def projected_out(Z, G, weights):
    return pm.project(Z, pm.Projector(G, weights=weights))


def prepared_nnls(A, b, **options):
    return pm.NNLS(A, **options).solve(b)


def prepared_loss(scores, **arguments):
    loss = pm.ListwiseLoss(**arguments)
    return *loss(scores), loss.hessian_diagonal(scores)


def clustered_fit(Z, p, groups, clusters, new, weights):
    fit = pm.grouped_nnls(
        Z, p, groups, weights=weights, lower=None, cov="cluster", clusters=clusters
    )
    return fit.coef, fit.stderr, fit.predict(new, groups)


def two_way_fit(Z, p, table, new, **options):
    fit = pm.grouped_nnls(Z, p, table, **options)
    return fit.coef, fit.predict(new, table)


def likelihood_fit(family, Z, y, groups, clusters, new, offset, **options):
    fit = pm.grouped_glm(
        Z, y, groups, family=family, offset=offset, cov="cluster", clusters=clusters, **options
    )
    return fit.coef, fit.stderr, fit.loglik, fit.predict(new, groups, offset=offset)


def streamed_fit(Z, p, groups, new, weights, lower, upper):
    stream, other = (pm.StreamingGroupedNNLS(5, lower=lower, upper=upper) for _ in range(2))
    stream.add(Z, p, groups, weights=weights)
    other.add(Z, p, groups, weights=weights)
    stream.merge(other)
    stream.remove(Z, p, groups, weights=weights)
    fit = stream.solve()
    return fit.coef, fit.intercepts, fit.predict(new, groups)


def ranker(X, y, groups, new, exposure, **options):
    fit = pm.fit_ranker(X, y, groups, exposure=exposure, tol=1e-13, **options)
    return fit.coef, fit.predict(new), fit.predict_proba(new, groups, exposure=exposure)


def scoring(X, classes, new, weights):
    fit = pm.optimal_scoring(X, classes, weights=weights, n_components=None)
    return fit.rss, np.sort(fit.predict_proba(new), axis=1)


def dictionary(learn, **options):
    def reconstruct(A, new):
        fit = learn(A, 2, **options)
        return fit.rss, fit.inverse_transform(fit.transform(new))

    return reconstruct


def descent(**arguments):
    return pm.optimize.coordinate_descent(**arguments, tol=1e-13).x


def gap(A, b, point, lower, upper):
    return pm.optimize.duality_gap(A, b, point, lower=lower, upper=upper)


def every_entry(n_lists=12):
    """A call of everything public that takes data, with what its answer runs over."""
    calls, rng = sample_calls(n_lists), np.random.default_rng(1)
    Z, groups, w = calls["demean"].values()
    solver, ranking = calls["nnls"], calls["listwise_loss"]
    p, y = solver["b"], ranking["labels"]
    bounds = {name: solver[name] for name in ("lower", "upper")}
    table = np.c_[groups, rng.integers(3, size=len(p))]
    rows = {"Z": Z, "weights": w}
    fit = rows | {"p": p, "new": rng.normal(size=Z.shape)}
    tied = {"scores": p.round(), "labels": y, "groups": groups}
    new = {"new": fit["new"]}

    kernels = {
        "group_means": "group column",
        "nnls": "column, column",
        "nnls_gram": "column, column",
        "grouped_nnls": "column, group, ",
        "listwise_loss": ", row",
        "flattened_loss": ", row, group",
        **dict.fromkeys(["project", "demean"], "row column"),
        **dict.fromkeys(["segment_logsumexp", "optimal_u"], "group"),
        **dict.fromkeys(["segment_sum", "segment_mean", "segment_max"], "group"),
    }
    entries = {
        name: Entry(getattr(pm, name), calls[name], kernels.get(name, "row")) for name in calls
    }
    batch = {name: solver[name] for name in ("A", "weights", "x0")} | bounds
    return entries | {
        "Groups": Entry(reused_groups, calls["demean"], "row column"),
        "FixedEffects": Entry(two_way_demean, rows | {"table": table}, "row column"),
        "Projector": Entry(projected_out, rows | {"G": rng.normal(size=(len(p), 3))}, "row column"),
        "NNLS": Entry(prepared_nnls, solver, "column, column"),
        "plackett_luce_loss": Entry(
            pm.plackett_luce_loss, {k: v for k, v in ranking.items() if k != "exposure"}, ", row"
        ),
        "ListwiseLoss": Entry(prepared_loss, ranking, ", row, row"),
        "nnls_batch": Entry(
            pm.nnls_batch, batch | {"B": np.array([p, y, w])}, "problem column, problem column"
        ),
        "clustered": Entry(
            clustered_fit, fit | {"groups": groups, "clusters": groups // 2}, "column, column, row"
        ),
        "two-way": Entry(two_way_fit, fit | bounds | {"table": table}, "column, row"),
        "grouped_glm": Entry(
            partial(likelihood_fit, "poisson"),
            rows
            | {"y": 1 + y, "groups": groups, "clusters": groups // 2, "offset": p / 4}
            | new
            | {"lower": -solver["upper"], "upper": solver["upper"]},
            "column, column, , row",
        ),
        "StreamingGroupedNNLS": Entry(
            streamed_fit, fit | bounds | {"groups": groups}, "column, group, row"
        ),
        "fit_ranker": Entry(
            ranker,
            {"X": Z, "y": y}
            | {name: ranking[name] for name in ("groups", "exposure", "list_weights")}
            | new
            | bounds,
            "column, row, row",
        ),
        "ndcg": Entry(partial(pm.ndcg, k=3, reduction="none"), tied, "group"),
        "mrr": Entry(partial(pm.mrr, reduction="none"), tied, "group"),
        "optimal_scoring": Entry(
            scoring, {"X": Z, "classes": table[:, 1], "weights": w} | new, ", row"
        ),
        "pca": Entry(dictionary(pm.pca), {"A": Z} | new, ", row column"),
        "orthogonal_nmf": Entry(
            dictionary(pm.orthogonal_nmf, rng=0, n_init=60), {"A": Z**2} | new, ", row column"
        ),
        "coordinate_descent": Entry(descent, calls["nnls_gram"], "column"),
        "duality_gap": Entry(gap, {"A": Z, "b": p, "point": solver["x0"]} | bounds, ""),
    }
