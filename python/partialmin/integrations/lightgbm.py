"""The exposure-adjusted listwise loss as an objective and a metric for LightGBM."""

from typing import Any

import numpy as np

from .._base._extras import needs_extra
from .._base._types import Array
from .._base._warnings import warn
from .._inputs._arrays import as_vector
from .._inputs._indexes import check_indexes
from .._lists._likelihoods import Likelihood
from ._boosting import ExposedLoss, Lists, derivatives, loss_of, mean_loss, read_sizes

with needs_extra("lightgbm"):
    import lightgbm

__all__ = ["ListwiseLoss"]

_ATTRIBUTE, _SPLIT = "_partialmin_exposure", "_partialmin_splits_lists"


class ListwiseLoss(ExposedLoss):
    """Pass its `objective` and `metric` to ``train``, ``cv`` or ``LGBMRanker``.

    A list's weight is the mean of its rows' weights, as in LightGBM's own metrics.

    ``cv`` does not know this for a ranking objective, and deals single rows into its folds. Give it
    ``folds=GroupKFold(5)``, from scikit-learn. Folds that split lists cause a warning, and so does
    a data set's ``position``, which the loss does not use.

    Parameters
    ----------
    exposure : {Dataset: (n,) array-like}, optional
        For the training set and for each validation set. Subsets, and so the folds of ``cv``, get
        those of their rows. Any other data is then refused, which includes that of ``LGBMRanker``.
    loss : {"softmax", "plackett-luce"}
    ties : {"breslow", "efron", "exact"}
        The likelihood, as in `partialmin.fit_ranker`. The metric is called ``listwise_loss`` or
        ``plackett_luce_loss``.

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
        """Return the gradient, and twice the Hessian's diagonal, a positive bound on it.

        LightGBM passes ``(scores, dataset)``, or ``(labels, scores, weight, group)``.
        """
        scores, loss = self._read(first, second, weight, group)
        if isinstance(second, lightgbm.Dataset) and _has_positions(second):
            message = (
                "the listwise loss ignores the Dataset's position; in its place, give each row the "
                "chance that its position is seen: ListwiseLoss(exposure={data: chances[position]})"
            )
            warn(message, UserWarning)
        return derivatives(loss, scores)

    def metric(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> tuple[str, float, bool]:
        """Return the mean loss of a list. Lower is better."""
        scores, loss = self._read(first, second, weight, group)
        return self._metric_name, mean_loss(loss, scores), False

    def _read(self, first: Any, second: Any, weight: Any, group: Any) -> tuple[Array, Likelihood]:
        labels, scores, data = first, second, None
        if isinstance(second, lightgbm.Dataset):
            scores, data = first, second
            labels, weight, group = data.get_label(), data.get_weight(), data.get_group()
        if data is not None and _splits_lists(data):
            message = (
                "this subset splits lists, so the listwise loss is that of their pieces; to keep "
                "them whole, give lightgbm.cv folds=sklearn.model_selection.GroupKFold(nfold)"
            )
            warn(message, UserWarning)
        lists = Lists(labels, group, self._exposure_of(data), row_weights=weight)
        # LGBMRanker passes no data set, so only the last lists that it passed are remembered.
        return scores, loss_of(self if data is None else data, lists, self._kind)

    def _count_rows(self, data: Any) -> int | None:
        if not isinstance(data, lightgbm.Dataset):
            raise TypeError(f"the keys of exposure must be Datasets, got {type(data).__name__}")
        return None if data.label is None else len(data.label)

    def _check(self, data: Any, exposure: Any) -> Array:
        values = super()._check(data, exposure)
        check_indexes(data=data.data, label=data.label, exposure=exposure)
        return values

    def _store(self, data: Any, exposure: Array) -> None:
        setattr(data, _ATTRIBUTE, exposure)

    def _load(self, data: Any) -> Array | None:
        exposure: Array | None = getattr(data, _ATTRIBUTE, None)
        if exposure is not None or not _is_subset(data):
            return exposure
        whole, rows = data.reference, np.asarray(data.used_indices)
        if (exposure := self._load(whole)) is None:
            return None
        labels = np.asarray(whole.construct().get_label())
        as_vector(exposure, "exposure", len(labels), "row of its data set")
        if not np.array_equal(labels[rows], data.construct().get_label()):
            raise ValueError("this subset no longer matches its source, so its exposures are lost")
        return np.take(exposure, rows)


def _is_subset(data: Any) -> bool:
    return getattr(data, "used_indices", None) is not None


def _has_positions(data: Any) -> bool:
    """A subset does not inherit them, but they were meant for it too."""
    is_own = getattr(data, "position", None) is not None
    return is_own or (_is_subset(data) and _has_positions(data.reference))


def _splits_lists(data: Any) -> bool:
    """Worked out once for each subset, and not in every round."""
    if not _is_subset(data) or (sizes := data.reference.get_group()) is None:
        return False
    if not hasattr(data, _SPLIT):
        whole = read_sizes(sizes)
        taken = np.bincount(whole.codes[data.used_indices], minlength=whole.n_groups)
        is_split = ((taken > 0) & (taken < whole.sizes)).any()
        setattr(data, _SPLIT, is_split or _splits_lists(data.reference))
    return bool(getattr(data, _SPLIT))
