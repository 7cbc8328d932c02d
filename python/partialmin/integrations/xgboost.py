"""The exposure-adjusted listwise loss as an objective and a metric for XGBoost."""

from typing import Any

from .._base._extras import needs_extra
from .._base._types import Array
from .._groups._means import group_means
from ._boosting import METRIC, ExposedLoss, Lists, read_sizes

with needs_extra("xgboost"):
    import xgboost

__all__ = ["ListwiseLoss"]

# XGBoost slices these fields along with the rows, and reads them only for survival models.
_EXPOSURE, _WEIGHT = "label_lower_bound", "label_upper_bound"


class ListwiseLoss(ExposedLoss):
    """Pass its `objective` and `metric` to ``train`` or ``cv``, as ``obj`` and ``custom_metric``.

    ``XGBRanker`` takes no custom objective. Weights are one per list, as XGBoost has them. Its
    default ``min_child_weight`` of 1 is large beside this loss's Hessian, so try 1e-3.

    Parameters
    ----------
    exposure : {DMatrix: (n,) array-like}, optional
        For the training set and for each validation set; any other data is then refused. They are
        stored in the matrix's ``label_lower_bound``, and so follow its rows into folds. ``cv``
        drops list weights without a word, so those of a matrix listed here are kept too, in
        ``label_upper_bound``. For weights alone, list the matrix with exposures of 1.

    Examples
    --------
    >>> import xgboost
    >>> from partialmin.integrations.xgboost import ListwiseLoss
    >>> X, clicks = np.tile([[1.0], [0.0]], (50, 1)), np.tile([1, 0], 50)
    >>> train = xgboost.DMatrix(X, clicks, group=[2] * 50)
    >>> loss = ListwiseLoss(exposure={train: np.tile([1, 0.5], 50)})
    >>> model = xgboost.train({}, train, 5, obj=loss.objective)
    >>> print(model.predict(train)[:2].argmax())
    0
    """

    def objective(self, scores: Array, data: Any) -> tuple[Array, Array]:
        """Return the gradient, and ``2 v Y p (1 - p)``, a positive bound on the Hessian."""
        return self._read(data).derivatives(scores)

    def metric(self, scores: Array, data: Any) -> tuple[str, float]:
        """Return the mean loss of a list. Lower is better."""
        return METRIC, self._read(data).mean_loss(scores)

    def _read(self, data: Any) -> Lists:
        self._count_rows(data)
        lists, weights = read_sizes(data.get_group()), data.get_weight()
        if len(weights) == 0 and self._is_exposed and len(kept := data.get_float_info(_WEIGHT)):
            weights = group_means(kept, lists)
        _check_weights(weights, lists.n_groups)
        exposure = self._exposure_of(data)
        return Lists(data.get_label(), lists, exposure, weights if len(weights) else None)

    def _count_rows(self, data: Any) -> int:
        if not isinstance(data, xgboost.DMatrix):
            raise TypeError(f"the listwise loss needs a DMatrix, got {type(data).__name__}")
        return int(data.num_row())

    def _store(self, data: Any, exposure: Array) -> None:
        if len(weights := data.get_weight()):
            _check_weights(weights, len(data.get_group()))
            data.set_float_info(_WEIGHT, weights.repeat(data.get_group()))
        data.set_float_info(_EXPOSURE, exposure)

    def _load(self, data: Any) -> Array | None:
        exposure: Array = data.get_float_info(_EXPOSURE)
        return exposure if len(exposure) else None


def _check_weights(weights: Array, n_lists: int) -> None:
    if len(weights) not in (0, n_lists):
        raise ValueError(
            f"the DMatrix must have one weight per list, {n_lists}, got {len(weights)}"
        )
