"""The four schedules and both coordinate rules, on one non-negative least-squares problem."""

import warnings

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from partialmin import optimize

rng = np.random.default_rng(0)
A = rng.normal(size=(100, 30)) + 0.5 * rng.normal(size=(100, 1))
b = A @ rng.normal(0.5, size=30) + rng.normal(size=100)
H, c = A.T @ A, b @ A
least, safe_step = pm.nnls_gram(H, c).objective, 1 / np.linalg.norm(H, 2)


def fun(x):
    return x @ H @ x / 2 - c @ x, H @ x - c


warnings.simplefilter("ignore", pm.ConvergenceWarning)  # The decays slow down too soon.
runs = {
    type(schedule).__name__: optimize.gradient_descent(
        fun, np.zeros(30), schedule=schedule, lower=0, maxiter=300
    )
    for schedule in (
        optimize.Constant(safe_step),
        optimize.ExponentialDecay(2 * safe_step, 0.01),
        optimize.InverseDecay(2 * safe_step, 0.01),
        optimize.BoldDriver(safe_step),
    )
}
for rule in ("cyclic", "greedy"):
    runs[f"{rule} coordinates"] = optimize.coordinate_descent(H, c, rule=rule)

figure = Figure(figsize=(8, 4.5), layout="constrained")
axes = figure.subplots()
for name, run in runs.items():
    gap = optimize.duality_gap(A, b, run.x)
    assert run.fun - least <= gap + 1e-10
    print(
        f"{name:<20} {run.status:<16} {run.iterations:>4} passes, within {gap:.0e} of the optimum"
    )
    axes.semilogy(np.maximum(run.history - least, 1e-11), label=name)
axes.set(xlabel="passes over H", ylabel="objective above its minimum", ylim=(1e-10, None))
axes.legend()
save(figure, "descents")
