"""A small panel with a column of each kind, for the tests of `regress`."""

import numpy as np
import pandas as pd


def panel(seed=0, firms=30, years=8):
    rng, n = np.random.default_rng(seed), firms * years
    firm, year = np.divmod(rng.permutation(n), years)
    x, z, tax, fee = rng.normal(size=(4, n))
    noise, grade = rng.normal(size=n), rng.integers(1, 5, n)
    price = tax + 0.5 * fee + 0.7 * noise + 0.3 * x
    signal = 0.5 * x - 0.3 * z + rng.normal(size=firms)[firm] / 2 + 0.05 * year + 0.1 * grade
    columns = {
        "y": signal - 0.4 * price + noise,
        "count": rng.poisson(np.exp(1 + signal)),
        "won": (rng.logistic(size=n) < signal - 0.4).astype(int),
        "x": x,
        "z": z,
        "price": price,
        "tax": tax,
        "fee": fee,
        "area": rng.uniform(1, 9, n),
        "w": rng.uniform(0.5, 2, n),
        "grade": grade,
        "kind": rng.choice(["flat", "house", "barn"], n),
        "firm": [f"f{code:02}" for code in firm],
        "sector": firm % 3,
        "year": 2001 + year,
    }
    return pd.DataFrame(columns)
