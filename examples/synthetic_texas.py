"""What Texas's prison building of 1993 did, against a blend of states that built no such prisons.

This is the synthetic control (Abadie, Diamond and Hainmueller, 2010) of chapter 10 of Cunningham's
"Causal Inference: The Mixtape" (2021), on the data of Cunningham and Kang (2019).
"""

import time

import numpy as np
import pandas as pd
import scipy.optimize
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from public_data import texas

# What the book's command gives in Stata's synth, which rounds to three places.
PUBLISHED = pd.Series({"California": 0.408, "Florida": 0.109, "Illinois": 0.36, "Louisiana": 0.122})
YEARS_MATCHED = {
    "bmprison": [1988, 1990, 1991, 1992],
    "alcohol": [1990],
    "aidscapita": [1990, 1991],
    "black": [1990, 1991, 1992],
    "perc1519": [1990],
}

panel = texas()
prisoners = panel["bmprison"]
means = [panel[name].loc[:1992].mean().to_frame().T for name in ("income", "ur", "poverty")]
traits = pd.concat([*(panel[name].loc[at] for name, at in YEARS_MATCHED.items()), *means])
traits = traits.reset_index(drop=True).div(traits.std(axis=1).to_numpy(), axis=0)

# As in synth by default, a trait counts by its squared slopes in regressions of the early outcomes.
centred = traits.sub(traits.mean(axis=1), axis=0)
slopes = np.linalg.lstsq(centred.T, prisoners.loc[:1993].T)[0]
importance = (slopes**2).sum(axis=1) / (slopes**2).sum()


def with_partialmin(donors, treated):
    return pm.nnls(donors, treated, weights=importance, total=1).x


def with_slsqp(donors, treated):
    def loss(x):
        miss = donors @ x - treated
        return importance @ miss**2 / 2, (importance * miss) @ donors

    ones = np.ones(donors.shape[1])
    return scipy.optimize.minimize(
        loss, ones / len(ones), jac=True, method="SLSQP",
        bounds=scipy.optimize.Bounds(0, 1), constraints=scipy.optimize.LinearConstraint(ones, 1, 1),
    ).x  # fmt: skip


def blend_every_state(solve):
    """A column of weights for each state, and the seconds taken. Texas is never a donor."""
    table, states = traits.to_numpy(), traits.columns
    weights, seconds = np.zeros((len(states), len(states))), 0.0
    for at, state in enumerate(states):
        is_donor = ~states.isin([state, "Texas"])
        donors, start = table[:, is_donor], time.perf_counter()
        weights[is_donor, at] = solve(donors, table[:, at])
        seconds += time.perf_counter() - start
    return pd.DataFrame(weights, states, states), seconds


with_partialmin(traits.to_numpy(), traits["Texas"].to_numpy())  # The first call loads the solver.
weights, seconds = blend_every_state(with_partialmin)
usual_weights, usual_seconds = blend_every_state(with_slsqp)
blend = weights["Texas"][weights["Texas"] > 0]
print(pd.DataFrame({"weight": blend.round(4), "published": PUBLISHED}).to_string())
assert blend.round(3).to_dict() == PUBLISHED.to_dict()

gaps = prisoners - prisoners @ weights
effect = gaps["Texas"].loc[1994:].mean()
print(f"\nFrom 1994 to 2000, Texas held {effect:,.0f} more Black men than its blend, on average.")
print(
    f"Texas and its {len(weights) - 1} placebos took {seconds * 1e3:.1f} ms, and "
    f"{usual_seconds * 1e3:.0f} ms with SciPy's SLSQP: {usual_seconds / seconds:.0f} times as long."
    f"\nIts weights for Texas are off by {(weights - usual_weights)['Texas'].abs().max():.0e}."
)

figure = Figure(figsize=(11, 4), layout="constrained")
levels, placebos = figure.subplots(1, 2, sharex=True)
levels.plot(prisoners["Texas"], color="C3", label="Texas")
levels.plot(prisoners["Texas"] - gaps["Texas"], "--", color="C0", label="Synthetic Texas")
levels.set(title="Black men in prison", ylim=0)
placebos.plot(gaps.drop(columns="Texas"), color="0.7", linewidth=0.7)[0].set_label("Other states")
placebos.plot(gaps["Texas"], color="C3", label="Texas")
placebos.set(title="Each state less its own synthetic control")
for axes in (levels, placebos):
    axes.axvline(1993, color="black", linestyle=":")
    axes.legend(loc="upper left")
save(figure, "synthetic_texas")
