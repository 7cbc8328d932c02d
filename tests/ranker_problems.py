"""Lists for every likelihood of the ranker."""

import numpy as np
import pytest
import scipy.sparse

RULES = [
    {"loss": "softmax", "ties": "breslow"},
    {"loss": "softmax", "ties": "efron"},
    {"loss": "softmax", "ties": "exact"},
    {"loss": "plackett-luce", "ties": "breslow"},
    {"loss": "plackett-luce", "ties": "efron"},
]
every_rule = pytest.mark.parametrize("rule", RULES, ids=lambda rule: " ".join(rule.values()))


def problem(rule, n_lists=150, size=6, width=8, seed=0):
    """Mostly zeros, with a full first column. Some lists have ties, and some no positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_lists * size, width)) * (rng.random((n_lists * size, width)) < 0.3)
    X[:, 0] = rng.normal(size=len(X))
    utility = X @ rng.normal(size=width) / 2 + rng.gumbel(size=len(X))
    y = np.digitize(utility, [1, 2] if rule["loss"] == "plackett-luce" else [1])
    return X, y.astype(float), np.arange(len(X)) // size


def widened(X):
    """Sparse, with so many empty columns after those of `X` that no Hessian is formed."""
    return scipy.sparse.hstack([scipy.sparse.csr_array(X), scipy.sparse.csr_array((len(X), 2001))])
