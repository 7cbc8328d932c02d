"""The figure of docs/partial-minimisation.md: removing a variable, and adding one."""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save

area, price = np.array([1.0, 2.0, 3.0, 4.0]), np.array([4.5, 6.0, 9.5, 11.0])
slopes = np.linspace(0, 4.6, 200)


def squares(slope, intercept):
    fitted = np.multiply.outer(slope, area) + np.asarray(intercept)[..., None]
    return ((fitted - price) ** 2).sum(axis=-1)


best_intercepts = price.mean() - slopes * area.mean()
x, y = pm.demean(np.c_[area, price], np.zeros(len(area))).T
remaining = ((np.outer(slopes, x) - y) ** 2).sum(axis=1)
assert np.allclose(remaining, squares(slopes, best_intercepts))

figure = Figure(figsize=(9, 3.6), layout="constrained")
removing, adding = figure.subplots(1, 2)
thin, bold = {"color": "0.7", "linewidth": 0.9}, {"color": "C0", "linewidth": 2.5}

curves = removing.plot(slopes, squares(slopes[:, None], np.arange(-4, 9)), **thin)
curves[0].set_label("for each fixed intercept")
removing.plot(slopes, remaining, label="for the best intercept", **bold)
removing.set(title="Removing a variable", xlabel="Slope", ylabel="Sum of squared residuals")
removing.set(xlim=(0, 4.6), ylim=(0, 42))

totals, u = np.linspace(0.1, 6, 200), np.linspace(-2, 1.5, 11)
lines = adding.plot(totals, np.outer(totals, np.exp(u)) - u - 1, **thin)
lines[0].set_label("S exp(u) - u - 1, for each fixed u")
adding.plot(totals, np.log(totals), label="log(S), for the best u", **bold)
adding.set(title="Adding a variable", xlabel="S, the sum of exp(score) over a list")
adding.set(xlim=(0, 6), ylim=(-2, 3))

removing.legend(loc="upper center", framealpha=1)
adding.legend(loc="lower right", framealpha=1)
save(figure, "partial_minimisation")
