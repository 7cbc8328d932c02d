"""Without exposures, a ranker learns to like whatever the old ranker put on top."""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from simulated_clicks import click_log

TRUTH = np.array([0.8, -0.4, 0.0])
log = click_log(lambda features: features @ TRUTH, 3000, seed=0)
fits = {
    "without exposures": pm.fit_ranker(log.features, log.clicks, log.queries),
    "with exposures": pm.fit_ranker(log.features, log.clicks, log.queries, exposure=log.exposure),
}
assert np.all(np.abs(fits["with exposures"].coef - TRUTH) < 3 * fits["with exposures"].stderr)

figure = Figure(figsize=(10, 4), layout="constrained")
rates, coefs = figure.subplots(1, 2)
positions = np.rint(1 / log.exposure)
rates.bar(range(1, 11), pm.group_means(log.clicks, positions), color="grey")
rates.set(title="Items are equally good at every position", xlabel="position", ylabel="clicks")
coefs.hlines(TRUTH, np.arange(3) - 0.3, np.arange(3) + 0.3, color="black", label="truth")
for offset, (name, fit) in zip((-0.1, 0.1), fits.items(), strict=True):
    coefs.errorbar(np.arange(3) + offset, fit.coef, 2 * fit.stderr, fmt="o", label=name)
    print(f"{name:<18}", fit.coef.round(3))
coefs.set(title="Coefficients, with two standard errors", xticks=range(3))
coefs.set_xticklabels(["quality", "price", "old ranker's score"])
coefs.legend()
save(figure, "position_bias")
