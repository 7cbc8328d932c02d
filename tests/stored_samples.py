"""Objects whose pickles every later release must open, and what each must then answer.

Running this file adds the pickles that `stored/` lacks. Never replace one.
"""

import pickle
from pathlib import Path

import numpy as np

import partialmin as pm
from calls import numbers_of
from partialmin import _storage

FOLDER = Path(__file__).with_name("stored")

ROWS = np.arange(40.0)
Z = np.c_[np.sin(ROWS), np.cos(2 * ROWS), np.sin(3 * ROWS)]
P = Z @ [2, -1, 0.5] + np.cos(5 * ROWS)
CODES = np.arange(40) % 3
TOWNS = np.array(["Ayr", "Ely", "Rye"])[CODES]


def stream(labels, **options):
    stream = pm.StreamingGroupedNNLS(3, upper=[3, 3, 0.4], **options)
    stream.add(Z, P, labels, weights=1 + ROWS % 2)
    if not options:
        stream.remove(Z[0], P[0], labels[0])
    return stream


def carry_on(label):
    return lambda stream: np.r_[stream.update([1, 2, 3], 4, label), numbers_of(stream.solve())]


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
    "fixed_effects": (
        lambda: pm.FixedEffects({"town": TOWNS, "week": ROWS // 7}, weights=1 + ROWS),
        lambda effects: pm.demean(P, effects),
    ),
    "projector": (lambda: pm.Projector(Z, weights=1 + ROWS), lambda block: pm.demean(P, block)),
    "panel_fit": (
        lambda: pm.grouped_nnls(Z, P, np.c_[CODES, ROWS // 7], cov="robust"),
        lambda fit: np.r_[fit.predict(Z, np.c_[CODES, ROWS // 7]), fit.stderr[0]],
    ),
    "ranker_fit": (
        lambda: pm.fit_ranker(Z, P > 0, CODES, l2=1),
        lambda fit: np.r_[fit.predict_proba(Z, CODES), fit.robust_stderr],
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
}

if __name__ == "__main__":
    for name, (make, _) in SAMPLES.items():
        path = FOLDER / f"{name}.{_storage.FORMAT}.pickle"
        if not path.exists():
            path.write_bytes(pickle.dumps(make(), protocol=4))
