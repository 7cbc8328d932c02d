"""Tracking an index with 20 of its 200 shares under sector caps, refitted over the last 90 days.

The returns are simulated. Each share follows the market and its sector, and its exposures drift.
"""

import time

import cvxpy as cp
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import partialmin as pm
from figures import save

SECTORS = ["technology", "finance", "health", "energy", "retail"]
SPAN, SECTOR_CAP, POSITION_CAP = "90D", 0.3, 0.12

rng = np.random.default_rng(0)
days = pd.bdate_range("2015", "2025")
days = days[rng.random(len(days)) > 0.04]  # Holidays.
sector_of = np.arange(200) % len(SECTORS)
betas = 1 + np.cumsum(rng.normal(0, 0.008, (len(days), 200)), axis=0)
by_sector = rng.normal(0, 0.008, (len(days), len(SECTORS)))
returns = betas * rng.normal(0, 0.01, (len(days), 1)) + by_sector[:, sector_of]
returns += rng.normal(0, 0.004, returns.shape)
boom = np.linspace(0.6, 3.5, len(days))[:, None]  # Technology grows to half of the index.
sizes = np.where(sector_of == 0, boom, 1)
index = pd.Series((sizes * returns).sum(axis=1) / sizes.sum(axis=1), days)
shares = pd.DataFrame(returns[:, :20], days).add_prefix("share ")
members = pd.DataFrame(np.eye(len(SECTORS))[sector_of[:20]].T, SECTORS, shares.columns)

options = {"total": 1, "upper": POSITION_CAP, "constraints": (members, None, SECTOR_CAP)}
for _ in range(2):  # The first run also pays for imports.
    start = time.perf_counter()
    stream = pm.StreamingGroupedNNLS(20, span=SPAN, **options)
    weights = pd.DataFrame(stream.replay(shares, index, "all", time=days), days, shares.columns)
ours = (time.perf_counter() - start) / len(days)

# The usual way: select each window, and solve it with a problem that CVXPY compiles once.
w, root, target = cp.Variable(20), cp.Parameter((21, 20)), cp.Parameter(21)
limits = [w >= 0, w <= POSITION_CAP, cp.sum(w) == 1, members.to_numpy() @ w <= SECTOR_CAP]
problem = cp.Problem(cp.Minimize(cp.sum_squares(root @ w - target)), limits)
both, seconds, gap = 100 * np.c_[shares, index], [], 0.0
for day in days[100::50]:
    start = time.perf_counter()
    window = both[(days > day - pd.Timedelta(SPAN)) & (days <= day)]
    triangle = np.linalg.qr(window - window.mean(axis=0), mode="r")
    root.value, target.value = triangle[:, :-1], triangle[:, -1]
    problem.solve(cp.CLARABEL)
    seconds.append(time.perf_counter() - start)
    gap = max(gap, np.abs(w.value - weights.loc[day]).max())
theirs = np.median(seconds)
assert gap < 1e-3

# Each day is held with the weights of the day before.
misses = {
    "refitted daily": (weights.shift() * shares).sum(axis=1) - index,
    "fitted once": shares @ weights.iloc[99] - index,
}
errors = 100 * np.sqrt(252) * pd.DataFrame(misses)[100:]
print(
    f"{len(days)} refits took {ours * 1e6:.1f} µs each. CVXPY takes {theirs * 1e3:.1f} ms, ", end=""
)
print(f"{theirs / ours:.0f} times as long, and its weights differ by at most {gap:.0e}.")
for name, error in errors.std().items():
    print(f"Tracking error a year, {name}: {error:.2f}%")
held = members.index[stream.solve().multipliers != 0]
print(f"Caps that bind on the last day: {', '.join(held)}")

figure = Figure(figsize=(11, 4), layout="constrained")
left, right = figure.subplots(1, 2)
left.plot(weights[100:] @ members.T, label=SECTORS, linewidth=0.8)
left.axhline(SECTOR_CAP, color="black", linestyle=":", label="cap")
left.set(title=f"Sector weights, fitted on a span of {SPAN} (simulated)", ylim=(0, 0.4))
left.legend(ncols=3, loc="upper left")
right.plot(errors.rolling(120).std(), label=list(errors))
right.set(title="Tracking error over 120 trading days", ylabel="% a year", ylim=0)
right.legend()
save(figure, "index_tracking")
