"""95% intervals cover about 95% of the time, on designs where a simpler `cov` falls far short."""

import numpy as np
import pytest
from scipy.signal import lfilter

import partialmin as pm

UNITS, PERIODS, DRAWS = 60, 60, 800
UNIT, TIME = np.divmod(np.arange(UNITS * PERIODS), PERIODS)
DAYS = 600  # Driscoll-Kraay learns from the periods alone, so it gets a long panel.
SHOP, DAY = np.divmod(np.arange(len(UNIT)), DAYS)
BY_UNIT = {"cov": "cluster", "clusters": UNIT}


def noise(rng):
    return rng.normal(size=len(UNIT))


def persistent(rng, count, periods):
    return lfilter([1], [1, -0.5], rng.normal(size=(count, periods + 20)))[:, 20:].ravel()


def both(draw):
    """The column and the error are drawn alike, but independently."""
    return lambda rng: (draw(rng), draw(rng))


def uneven(rng):
    return (x := noise(rng)), np.abs(x) * noise(rng)


# The design, the covariance that suits it, and one that does not.
CASES = {
    "classical": (both(noise), {"cov": "classical"}, None),
    "robust": (uneven, {"cov": "robust"}, {"cov": "classical"}),
    "one-way": (
        both(lambda rng: noise(rng) + rng.normal(size=UNITS)[UNIT]),
        BY_UNIT,
        {"cov": "robust"},
    ),
    "two-way": (
        both(lambda rng: rng.normal(size=UNITS)[UNIT] + 1.5 * rng.normal(size=PERIODS)[TIME]),
        {"cov": "cluster", "clusters": [UNIT, TIME]},
        BY_UNIT,
    ),
    "newey-west": (
        both(lambda rng: persistent(rng, UNITS, PERIODS)),
        {"cov": "newey-west", "unit": UNIT, "time": TIME, "lags": 10},
        {"cov": "robust"},
    ),
    "driscoll-kraay": (
        both(lambda rng: noise(rng) + persistent(rng, 1, DAYS)[DAY]),
        {"cov": "driscoll-kraay", "time": DAY, "lags": 8},
        {"cov": "newey-west", "unit": SHOP, "time": DAY, "lags": 8},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_intervals_cover(name):
    design, suited, simpler = CASES[name]
    rng, groups = np.random.default_rng(0), pm.Groups((UNIT + TIME) % 5)
    samples = [design(rng) for _ in range(DRAWS)]

    def coverage(options):
        fits = (
            pm.grouped_nnls(x, x + error, groups, lower=None, **options) for x, error in samples
        )
        low, high = np.vstack([fit.confint() for fit in fits]).T
        return np.mean((low < 1) & (high > 1))

    print(name, coverage(suited), simpler and coverage(simpler))
    # A share has a standard error of 0.008. The limits are three of those.
    assert 0.925 < coverage(suited) < 0.975
    assert simpler is None or coverage(simpler) < 0.9
