"""The exposure-adjusted listwise loss as an objective and a metric for LightGBM."""

from typing import Any

import numpy as np

from .._base._extras import needs_extra
from .._base._types import Array
from .._groups._means import group_means
from .._inputs._arrays import as_vector
from ._boosting import METRIC, ExposedLoss, Lists, read_sizes

with needs_extra("lightgbm"):
    import lightgbm

__all__ = ["ListwiseLoss"]

_ATTRIBUTE = "_partialmin_exposure"


class ListwiseLoss(ExposedLoss):
    """Pass its `objective` and `metric` to ``train``, ``cv`` or ``LGBMRanker``.

    A list's weight is the mean of its rows' weights, as in LightGBM's own metrics.

    Parameters
    ----------
    exposure : {Dataset: (n,) array-like}, optional
        For the training set and for each validation set. Subsets, and so the folds of ``cv``, get
        those of their rows. Any other data is then refused, which includes that of ``LGBMRanker``.

    Examples
    --------
    >>> import lightgbm
    >>> from partialmin.integrations.lightgbm import ListwiseLoss
    >>> X, clicks = np.tile([[1.0], [0.0]], (50, 1)), np.tile([1, 0], 50)
    >>> train = lightgbm.Dataset(X, clicks, group=[2] * 50)
    >>> loss = ListwiseLoss(exposure={train: np.tile([1, 0.5], 50)})
    >>> model = lightgbm.train({"objective": loss.objective, "verbose": -1}, train, 5)
    >>> print(model.predict(X[:2]).argmax())
    0
    """

    def objective(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> tuple[Array, Array]:
        """Return the gradient, and ``2 v Y p (1 - p)``, a positive bound on the Hessian.

        LightGBM passes ``(scores, dataset)``, or ``(labels, scores, weight, group)``.
        """
        scores, lists = self._read(first, second, weight, group)
        return lists.derivatives(scores)

    def metric(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> tuple[str, float, bool]:
        """Return the mean loss of a list. Lower is better."""
        scores, lists = self._read(first, second, weight, group)
        return METRIC, lists.mean_loss(scores), False

    def _read(self, first: Any, second: Any, weight: Any, group: Any) -> tuple[Array, Lists]:
        labels, scores, data = first, second, None
        if isinstance(second, lightgbm.Dataset):
            scores, data = first, second
            labels, weight, group = data.get_label(), data.get_weight(), data.get_group()
        lists = read_sizes(group)
        weights = None if weight is None else group_means(weight, lists)
        return scores, Lists(labels, lists, self._exposure_of(data), weights)

    def _count_rows(self, data: Any) -> int | None:
        if not isinstance(data, lightgbm.Dataset):
            raise TypeError(f"the keys of exposure must be Datasets, got {type(data).__name__}")
        return None if data.label is None else len(data.label)

    def _store(self, data: Any, exposure: Array) -> None:
        setattr(data, _ATTRIBUTE, exposure)

    def _load(self, data: Any) -> Array | None:
        exposure: Array | None = getattr(data, _ATTRIBUTE, None)
        if exposure is not None or getattr(data, "used_indices", None) is None:
            return exposure
        whole, rows = data.reference, np.asarray(data.used_indices)
        if (exposure := self._load(whole)) is None:
            return None
        labels = np.asarray(whole.construct().get_label())
        as_vector(exposure, "exposure", len(labels), "row of its data set")
        if not np.array_equal(labels[rows], data.construct().get_label()):
            raise ValueError("this subset no longer matches its source, so its exposures are lost")
        return np.take(exposure, rows)
