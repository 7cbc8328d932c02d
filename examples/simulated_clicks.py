"""Clicks under position bias, for the ranking examples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Log(NamedTuple):
    features: np.ndarray
    clicks: np.ndarray
    queries: np.ndarray
    exposure: np.ndarray
    appeal: np.ndarray  # The true score.


def click_log(appeal: Callable[[np.ndarray], np.ndarray], n_queries: int, seed: int) -> Log:
    """Ten items a query. The old ranker sorted them by their last feature, which nobody values."""
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(10 * n_queries, 3))
    positions = (-features[:, -1]).reshape(-1, 10).argsort().argsort().ravel()
    exposure, scores = 1 / (1 + positions), appeal(features)
    clicks = rng.poisson(0.3 * exposure * np.exp(scores))
    return Log(features, clicks, np.arange(len(clicks)) // 10, exposure, scores)


def curved_appeal(features: np.ndarray) -> np.ndarray:
    return np.sin(2 * features[:, 0]) + np.abs(features[:, 1]) - 0.8
