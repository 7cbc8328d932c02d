"""A ranker likes whatever the old ranker put on top, unless it learns the positions too."""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from simulated_clicks import click_log

TRUTH = np.array([0.8, -0.4, 0.0])
log = click_log(lambda features: features @ TRUTH, 20_000, seed=0)
positions = np.rint(1 / log.exposure).astype(int)  # An item is seen with chance 1 / position.
rows = log.features, log.clicks, log.queries
learned = pm.fit_ranker(*rows, positions=positions)
fits = {
    "positions ignored": pm.fit_ranker(*rows),
    "exposures known": pm.fit_ranker(*rows, exposure=log.exposure),
    "positions learned": learned,
}
print(learned)
places, effects, errors = learned.position_labels, learned.position_effects, learned.position_stderr
assert np.all(np.abs(learned.coef - TRUTH) < 3 * learned.stderr)
assert np.all(np.abs(effects + np.log(places))[1:] < 3 * errors[1:])

figure = Figure(figsize=(10, 4), layout="constrained")
bias, coefs = figure.subplots(1, 2)
bias.plot(places, 1 / places, color="black", label="truth")
reach = np.abs(np.exp(effects + np.outer([-2, 2], errors)) - np.exp(effects))
bias.errorbar(
    places, np.exp(effects), reach, fmt="o", ms=4, color="C2", label="learned from clicks"
)
bias.set(title="Exposure, with two standard errors", xlabel="position", xticks=places, yscale="log")
bias.set_yticks([0.1, 0.2, 0.5, 1], ["0.1", "0.2", "0.5", "1"])
bias.minorticks_off()
bias.legend()
coefs.hlines(TRUTH, np.arange(3) - 0.3, np.arange(3) + 0.3, color="black", label="truth")
for offset, (name, fit) in zip((-0.15, 0, 0.15), fits.items(), strict=True):
    coefs.errorbar(np.arange(3) + offset, fit.coef, 2 * fit.stderr, fmt="o", ms=4, label=name)
coefs.set(title="Coefficients, with two standard errors", xticks=range(3))
coefs.set_xticklabels(["quality", "price", "old ranker's score"])
coefs.legend(loc="upper center")
save(figure, "position_bias")
