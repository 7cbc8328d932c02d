"""The three kernels on real data, timed beside NumPy, SciPy and pandas."""

import statistics
import timeit
from collections.abc import Callable

import numpy as np
import scipy.optimize

import partialmin as pm
from public_data import ames, flights, travel_mode


def print_times(title: str, contenders: dict[str, Callable[[], object]]) -> None:
    """Time the contenders in turns. The first is ours."""
    repeats = {
        name: max(1, int(0.01 / timeit.timeit(call, number=1))) for name, call in contenders.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(9):
        for name, call in contenders.items():
            samples[name].append(timeit.timeit(call, number=repeats[name]) / repeats[name])
    ours, *others = times = [statistics.median(sample) for sample in samples.values()]
    print(f"\n{title}")
    ratios = ["", *(f"{time / ours:7.1f} times as long" for time in others)]
    for name, time, ratio in zip(contenders, times, ratios, strict=True):
        print(f"  {name:<42}{time * 1e6:10.1f} µs {ratio}")


def house_prices() -> None:
    print("\n1. Ames house prices: no negative coefficient, and an intercept per neighbourhood\n")
    features, prices, neighbourhoods = ames()
    fit = pm.grouped_nnls(features, prices, neighbourhoods)
    print(fit.summary())

    Z, p = np.ascontiguousarray(features), prices.to_numpy(float)
    groups = pm.Groups(neighbourhoods)
    codes, width = groups.codes.astype(np.intp), Z.shape[1]
    design = np.hstack([Z, np.eye(groups.n_groups)[codes]])
    lower = np.where(np.arange(design.shape[1]) < width, 0, -np.inf)

    def by_demeaning() -> np.ndarray:
        columns = np.array([z - (np.bincount(codes, z) / groups.sizes)[codes] for z in (*Z.T, p)])
        return scipy.optimize.nnls(columns[:-1].T, columns[-1])[0]

    def by_indicators() -> np.ndarray:
        return scipy.optimize.lsq_linear(design, p, (lower, np.inf), method="bvls").x[:width]

    for peer in (by_demeaning, by_indicators):
        np.testing.assert_allclose(peer(), fit.coef, rtol=1e-8, atol=1e-8)
    print_times(
        "The same coefficients, three ways:",
        {
            "partialmin.grouped_nnls": lambda: pm.grouped_nnls(Z, p, groups),
            "NumPy demeaning, then SciPy's nnls": by_demeaning,
            "SciPy's lsq_linear on one-hot columns": by_indicators,
        },
    )


def travel_choices() -> None:
    print("\n2. TravelMode: each traveller picks one of four ways to go\n")
    features, chosen, travellers = travel_mode()
    X, y, lists = features.to_numpy(), chosen.to_numpy(float), pm.Groups(travellers)

    def loss_and_gradient(coef: np.ndarray) -> tuple[float, np.ndarray]:
        loss, grad = pm.listwise_loss(X @ coef, y, lists)
        return loss, grad @ X

    def hessian_product(coef: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return pm.listwise_hvp(X @ coef, y, lists, X @ vector) @ X

    fit = scipy.optimize.minimize(
        loss_and_gradient, np.zeros(X.shape[1]), jac=True, hessp=hessian_product, method="trust-ncg"
    )
    for name, coef in zip(features.columns, fit.x, strict=True):
        print(f"{name:<12}{coef:12.6f}")
    scores = X @ fit.x
    flattened, _, grad_u = pm.flattened_loss(scores, y, lists, pm.optimal_u(scores, lists))
    print(f"\nListwise loss after {fit.nit} steps of SciPy's trust-ncg: {fit.fun:.8f}")
    print(f"Flattened loss at optimal_u: {flattened:.8f} (slope in u {np.abs(grad_u).max():.0e})")

    starts = np.cumsum(lists.sizes) - lists.sizes

    def by_numpy() -> tuple[float, np.ndarray]:
        peaks = np.maximum.reduceat(scores, starts)
        terms = np.exp(scores - np.repeat(peaks, lists.sizes))
        masses, totals = np.add.reduceat(terms, starts), np.add.reduceat(y, starts)
        loss = totals @ (peaks + np.log(masses)) - y @ scores
        return loss, terms * np.repeat(totals / masses, lists.sizes) - y

    np.testing.assert_allclose(by_numpy()[0], fit.fun)
    print_times(
        "One loss and gradient:",
        {
            "partialmin.listwise_loss": lambda: pm.listwise_loss(scores, y, lists),
            "NumPy reduceat": by_numpy,
        },
    )


def flight_delays() -> None:
    print("\n3. New York's flights of 2013: each column less its mean for that aircraft\n")
    frame, _, tail_numbers = flights()

    def by_pandas() -> object:
        return frame - frame.groupby(tail_numbers, sort=False).transform("mean")

    centred = pm.demean(frame, tail_numbers)
    print(centred.head(3).round(1).assign(tailnum=tail_numbers))
    np.testing.assert_allclose(by_pandas(), centred, atol=1e-9)
    print_times(
        f"From a data frame of {len(frame):,} rows with text ids, to a data frame:",
        {
            "partialmin.demean": lambda: pm.demean(frame, tail_numbers),
            "pandas' groupby and transform": by_pandas,
        },
    )


if __name__ == "__main__":
    runtime = pm.info()
    print(f"partialmin {runtime.version}: {runtime.backend} backend, instruction set {runtime.isa}")
    house_prices()
    travel_choices()
    flight_delays()
