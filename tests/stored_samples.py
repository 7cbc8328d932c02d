"""Objects whose pickles every later release must open, and what each must then answer.

Running this file adds the pickles that `stored/` lacks. Never replace one.
"""

import functools
import importlib
import io
import pickle
from pathlib import Path

import numpy as np

import partialmin as pm
from calls import numbers_of
from partialmin._results._storage import Stored
from public_api import MODULES, is_callable, public_names

FOLDER = Path(__file__).with_name("stored")

ROWS = np.arange(40.0)
Z = np.c_[np.sin(ROWS), np.cos(2 * ROWS), np.sin(3 * ROWS)]
P = Z @ [2, -1, 0.5] + np.cos(5 * ROWS)
CODES = np.arange(40) % 3
TOWNS = np.array(["Ayr", "Ely", "Rye"])[CODES]
DAYS = np.datetime64("2024-01-01") + np.arange(40)
FRAME = dict(
    zip("abc", Z.T, strict=True), p=P, town=TOWNS, code=CODES % 2, odd=ROWS % 2, week=ROWS // 15
)


def trends():
    return pm.FixedEffects({"town": TOWNS, "week": ROWS // 7}, slopes={"town": 2000 + ROWS})


def stream(labels, time=None, **options):
    stream = pm.StreamingGroupedNNLS(3, upper=[3, 3, 0.4], **options)
    stream.add(Z, P, labels, weights=1 + ROWS % 2, time=time)
    if not options:
        stream.remove(Z[0], P[0], labels[0])
    return stream


def carry_on(label, time=None):
    """Until every stored row has left a window, so that a stream's whole state shows."""

    def answers(stream):
        before = numbers_of(stream.solve())
        labels = np.resize([label, *stream.solve().labels.tolist()], 40)
        coefs = stream.replay(Z[::-1], P, labels, time=time)
        return np.r_[before, coefs.ravel(), numbers_of(stream.solve())]

    return answers


def solver():
    solver = pm.NNLS(Z, total=1, weights=1 + ROWS, l2=0.5)
    solver.solve(P)
    return solver


# Each name's maker, and a function from the object to numbers.
SAMPLES = {
    "groups": (lambda: pm.Groups(TOWNS), lambda groups: pm.group_means(P, groups)),
    "nnls_result": (lambda: pm.nnls(Z, P), numbers_of),
    "gram_result": (lambda: pm.nnls_gram(Z.T @ Z, P @ Z), numbers_of),
    "batch_result": (lambda: pm.nnls_batch(Z, [P, -P]), numbers_of),
    "grouped_fit": (lambda: pm.grouped_nnls(Z, P, TOWNS), lambda fit: fit.predict(Z, TOWNS)),
    "fixed_effects_with_slopes": (
        trends,
        lambda effects: pm.demean(P, effects),
    ),
    "fit_with_slopes": (
        lambda: pm.grouped_nnls(Z, P, trends()),
        lambda fit: np.r_[fit.slopes[0][:, 0], fit.predict(Z, trends())],
    ),
    "fixed_effects": (
        lambda: pm.FixedEffects({"town": TOWNS, "week": ROWS // 7}, weights=1 + ROWS),
        lambda effects: pm.demean(P, effects),
    ),
    "projector": (lambda: pm.Projector(Z, weights=1 + ROWS), lambda block: pm.demean(P, block)),
    "panel_fit": (
        lambda: pm.grouped_nnls(Z, P, np.c_[CODES, ROWS // 7], cov="robust"),
        lambda fit: np.r_[fit.predict(Z, np.c_[CODES, ROWS // 7]), fit.stderr[0]],
    ),
    "glm_fit": (  # Its last column separates some rows.
        lambda: pm.grouped_glm(
            np.c_[Z, P < -2], np.maximum(P + 1, 0), TOWNS, family="poisson", cov="robust"
        ),
        lambda fit: np.r_[
            fit.predict(np.c_[Z, 0 * P], TOWNS), fit.stderr[:3], fit.loglik, fit.dropped_rows
        ],
    ),
    "regression_fit": (
        lambda: pm.regress(
            "p ~ bs(a, df=4) + scale(b) + I(2 * b) + increasing(week) | town[c] + code^odd", FRAME
        ),
        lambda fit: np.r_[
            *fit.predict(FRAME, interval="prediction"), fit.effects["town[c]"], fit.r2
        ],
    ),
    "wald_test": (
        lambda: pm.grouped_nnls(Z, P, TOWNS, lower=None, cov="robust").wald("x0 = x1"),
        lambda test: np.r_[test.statistic, test.pvalue, test.df, test.df_resid],
    ),
    "ranker_fit": (
        lambda: pm.fit_ranker(Z, P > 0, CODES, l2=1),
        lambda fit: np.r_[fit.predict_proba(Z, CODES), fit.robust_stderr],
    ),
    "ranker_fit_with_positions": (
        lambda: pm.fit_ranker(Z, P > 0, CODES, l2=1, clusters=CODES, positions=ROWS % 2),
        lambda fit: np.r_[fit.position_effects, fit.covariance.ravel(), fit.pvalues],
    ),
    "listwise_loss": (
        lambda: pm.ListwiseLoss(P > 0, TOWNS, exposure=1 / (1 + ROWS), list_weights=[1, 2, 3]),
        lambda loss: np.r_[numbers_of(loss(P)), loss.hessian_diagonal(P)],
    ),
    "scoring_fit": (
        lambda: pm.optimal_scoring(Z, P.round(), ordered=True),
        lambda fit: np.r_[fit.predict_score(Z), fit.predict(Z)],
    ),
    "pca_fit": (lambda: pm.pca(Z, 2), lambda fit: fit.inverse_transform(fit.transform(Z))),
    "orthogonal_nmf_fit": (lambda: pm.orthogonal_nmf(Z, 2, rng=0), lambda fit: fit.transform(Z)),
    "descent_result": (lambda: pm.optimize.coordinate_descent(Z.T @ Z, P @ Z), lambda run: run.x),
    "optimality": (
        lambda: pm.optimize.check_optimality(lambda x: (x @ x, 2 * x), [0, 0]),
        lambda report: report.eigenvalues,
    ),
    "solver": (solver, lambda solver: numbers_of(solver.solve(P[::-1]))),
    "stream": (lambda: stream(TOWNS), carry_on("Ely")),
    "stream_with_window": (lambda: stream(CODES, window=25), carry_on(7)),
    "stream_with_decay": (lambda: stream(CODES, decay=0.9), carry_on(1)),
    "stream_with_span": (
        lambda: stream(TOWNS, DAYS, span="25D", total=1, constraints=([1, 0, 1], 0, 2), l1=0.1),
        carry_on("Ely", DAYS + 40),
    ),
    "stream_with_halflife": (
        lambda: stream(CODES, ROWS, halflife=7.5, l2=[1, 2, 3], penalty=[[1, -1, 0]]),
        carry_on(1, ROWS + 45),
    ),
}

# Of the samples that use something which the earlier formats of their type could not hold.
FIRST_FORMATS = {
    "stream_with_span": 3,
    "stream_with_halflife": 3,
    "fixed_effects_with_slopes": 2,
    "fit_with_slopes": 4,
}


def ridge(slope, intercept):
    residual = slope * Z[:, 0] + intercept - P
    return residual @ residual / 2, np.array([residual @ Z[:, 0]])


def best_intercept(slope):
    return np.mean(P - slope * Z[:, 0])


def characters(text):
    return np.array(list(text.encode()))


def schedule(name, *settings):
    return lambda: getattr(pm.optimize, name)(*settings), lambda steps: steps.rate(3, 0.5, True)


# What pickle stores by itself, with no format of ours.
PLAIN_SAMPLES = {
    "partial": (lambda: functools.partial(pm.demean, groups=pm.Groups(TOWNS)), lambda f: f(P)),
    "bound_method": (lambda: solver().solve, lambda solve: solve(P[::-1]).x),
    "eliminated": (lambda: pm.optimize.eliminate(ridge, best_intercept), lambda g: g(2.0)[1]),
    "summary": (
        lambda: pm.grouped_nnls([1, 2], [2, 4], [0, 0]).summary(),
        lambda text: characters(text._repr_html_()[:25]),
    ),
    "info": (lambda: pm.Info("native", "avx2", 2, "0.1.0"), lambda info: info.threads),
    "status": (lambda: pm.Status.DIVERGED, int),
    "warning": (lambda: pm.AccuracyWarning("lost"), lambda warning: characters(str(warning))),
    "constant": schedule("Constant", 0.1),
    "exponential_decay": schedule("ExponentialDecay", 0.1, 0.2),
    "inverse_decay": schedule("InverseDecay", 0.1, 0.2),
    "bold_driver": schedule("BoldDriver", 0.1, 1.2),
}


def integration(library):
    return importlib.import_module(f"partialmin.integrations.{library}")


def estimator(name, y, method, **parameters):
    X = np.c_[Z, CODES]
    return (
        lambda: getattr(integration("sklearn"), name)(**parameters).fit(X, y),
        lambda model: getattr(model, method)(X),
    )


def on_a_batch(loss):
    import torch

    return loss(torch.tensor(P), P > 0, torch.tensor(CODES)).item()


def on_a_matrix(loss):
    import xgboost

    return loss.metric(P, xgboost.DMatrix(Z, P > 0, group=[10] * 4))[1]


def from_numba(function, *arguments):
    import numba

    integration("numba")
    return numba.njit(lambda *arguments: function(*arguments))(*arguments)


def parts_of(result):
    return np.hstack([getattr(result, name) for name in result._fields])


INTEGRATION_SAMPLES = {
    "sklearn_grouped_nnls": estimator("GroupedNNLS", P, "predict", group_column=3),
    "sklearn_demeaner": estimator("GroupDemeaner", None, "transform", group_column=3),
    "sklearn_ranker": estimator("ListwiseRanker", P > 0, "predict", group_column=3, l2=1),
    "sklearn_scoring": estimator("OptimalScoring", P > 0, "predict_proba"),
    "sklearn_nmf": estimator("OrthogonalNMF", None, "transform", random_state=0),
    "torch_loss": (lambda: integration("torch").FlattenedRankingLoss(P > 0, CODES), on_a_batch),
    "lightgbm_loss": (
        lambda: integration("lightgbm").ListwiseLoss(),
        lambda loss: loss.metric(P > 0, P, None, [10] * 4)[1],
    ),
    "xgboost_ranking_loss": (
        lambda: integration("xgboost").ListwiseLoss(loss="plackett-luce", ties="efron"),
        on_a_matrix,
    ),
    "xgboost_loss": (lambda: integration("xgboost").ListwiseLoss(), on_a_matrix),
    "numba_nnls": (lambda: from_numba(pm.nnls, Z, P), parts_of),
    "numba_gram": (lambda: from_numba(pm.nnls_gram, Z.T @ Z, P @ Z), parts_of),
    "numba_grouped": (lambda: from_numba(pm.grouped_nnls, Z, P, pm.Groups(CODES)), parts_of),
}


def format_of(sample):
    return sample.__getstate__()["format"] if isinstance(sample, Stored) else 1


def private_paths_in(data):
    """Those of this package that a pickle names."""
    paths = []

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            paths.append(f"{module}.{name}")
            return super().find_class(module, name)

    Reader(io.BytesIO(data)).load()
    return [path for path in paths if path.startswith("partialmin") and "._" in path]


def pickled_callables():
    """Every public function, class and method, each pickled by itself under its path."""
    names = (pair for module in MODULES for pair in public_names(module).items())
    return {path: pickle.dumps(value, protocol=4) for path, value in names if is_callable(value)}


if __name__ == "__main__":
    import stored_samples  # Pickles must name this file's functions by a module that tests have.

    samples = stored_samples.SAMPLES | stored_samples.PLAIN_SAMPLES | INTEGRATION_SAMPLES
    for name, (make, _) in (samples | {"callables": (pickled_callables, None)}).items():
        sample = make()
        path = FOLDER / f"{name}.{format_of(sample)}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(sample, protocol=4))
