"""The exposure-adjusted listwise loss as an objective and a metric for XGBoost."""

import inspect
import json
import sys
from types import FrameType
from typing import Any

import numpy as np

from .._base._extras import needs_extra
from .._base._types import Array
from .._lists._likelihoods import Likelihood
from ._boosting import ExposedLoss, Lists, derivatives, loss_of, mean_loss

with needs_extra("xgboost"):
    import xgboost

__all__ = ["ListwiseLoss"]

# XGBoost slices these fields along with the rows, and reads them only for survival models.
_EXPOSURE, _WEIGHT = "label_lower_bound", "label_upper_bound"
# The other metrics take a weight per row, and abort the process when they run out of weights.
_LIST_METRICS = ("ams", "auc", "cox", "map", "ndcg", "pre")
_NO_DEFAULT = "disable_default_eval_metric"
_TRAIN, _CV = (inspect.unwrap(function).__code__ for function in (xgboost.train, xgboost.cv))


class ListwiseLoss(ExposedLoss):
    """Pass its `objective` and `metric` to ``train`` or ``cv``, as ``obj`` and ``custom_metric``.

    ``XGBRanker`` takes no custom objective. Weights are one per list, as XGBoost has them. Its
    default ``min_child_weight`` of 1 is large beside this loss's Hessian, so try 1e-3.

    XGBoost's per-row metrics abort the process on list weights. So where weighted lists are
    evaluated, its default metric is turned off, and naming such a metric is an error.

    Parameters
    ----------
    exposure : {DMatrix: (n,) array-like}, optional
        For the training set and for each validation set; any other data is then refused. They are
        stored in the matrix's ``label_lower_bound``, and so follow its rows into folds. ``cv``
        drops list weights without a word, so those of a matrix listed here are kept too, in
        ``label_upper_bound``. For weights alone, list the matrix with exposures of 1. Weights that
        ``cv`` has dropped are an error.
    loss : {"softmax", "plackett-luce"}
    ties : {"breslow", "efron", "exact"}
        The likelihood, as in `partialmin.fit_ranker`. The metric is called ``listwise_loss`` or
        ``plackett_luce_loss``.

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
        """Return the gradient, and twice the Hessian's diagonal, a positive bound on it."""
        slopes = derivatives(self._read(data), scores)
        _avert_abort(data)
        return slopes

    def metric(self, scores: Array, data: Any) -> tuple[str, float]:
        """Return the mean loss of a list. Lower is better."""
        return self._metric_name, mean_loss(self._read(data), scores)

    def _read(self, data: Any) -> Likelihood:
        self._count_rows(data)
        sizes, weights, kept = data.get_group(), data.get_weight(), None
        if len(weights) == 0:
            self._check_source()
            if self._is_exposed and len(spread := data.get_float_info(_WEIGHT)):
                kept = spread
        elif len(sizes):
            _check_weights(weights, len(sizes))
        own = weights if len(weights) else None
        lists = Lists(data.get_label(), sizes, self._exposure_of(data), own, kept)
        return loss_of(data, lists, self._kind)

    def _check_source(self) -> None:
        """Refuses a fold that has lost the weights of the matrix that it was cut from."""
        source = _variables_of(_CV).get("dtrain")
        if source is None or len(source.get_weight()) == 0:
            return
        if not (
            self._is_exposed and np.array_equal(source.get_float_info(_WEIGHT), _spread(source))
        ):
            raise ValueError(
                "xgboost.cv drops list weights. To keep them, set the weights and then make the "
                "loss as ListwiseLoss(exposure={dtrain: exposures}), with all ones if you have none"
            )

    def _count_rows(self, data: Any) -> int:
        if not isinstance(data, xgboost.DMatrix):
            raise TypeError(f"the listwise loss needs a DMatrix, got {type(data).__name__}")
        return int(data.num_row())

    def _store(self, data: Any, exposure: Array) -> None:
        if len(data.get_weight()):
            data.set_float_info(_WEIGHT, _spread(data))
        data.set_float_info(_EXPOSURE, exposure)

    def _load(self, data: Any) -> Array | None:
        exposure: Array = data.get_float_info(_EXPOSURE)
        return exposure if len(exposure) else None


def _spread(data: Any) -> Array:
    """Each row's list weight."""
    weights: Array = data.get_weight()
    _check_weights(weights, len(data.get_group()))
    return weights.repeat(data.get_group())


def _variables_of(code: Any) -> dict[str, Any]:
    """Those of the nearest caller that runs `code`, if any.

    XGBoost tells an objective nothing of the booster, the evaluation sets or a fold's source.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not code:
        frame = frame.f_back
    return {} if frame is None else dict(frame.f_locals)


def _avert_abort(data: Any) -> None:
    """Keeps a per-row metric from meeting list weights, in the evaluation after this round."""
    training = _variables_of(_TRAIN)
    runs = [(training["bst"], training.get("evals") or ())] if "bst" in training else []
    folds = _variables_of(_CV).get("cvfolds", ())
    runs += [(fold.bst, fold.watchlist) for fold in folds if fold.dtrain is data]
    for booster, evals in runs:
        if not any(0 < len(matrix.get_weight()) < matrix.num_row() for matrix, _ in evals):
            continue
        learner = json.loads(booster.save_config())["learner"]
        for name in (metric["name"] for metric in learner["metrics"]):
            if not name.startswith(_LIST_METRICS):
                raise ValueError(
                    f"XGBoost's metric {name!r} would abort the process on list weights; leave "
                    "eval_metric out and pass custom_metric=loss.metric, or use 'ndcg'"
                )
        settings = learner["learner_train_param"]
        if not (settings["objective"].startswith("rank:") or settings[_NO_DEFAULT] == "1"):
            booster.set_param(_NO_DEFAULT, True)


def _check_weights(weights: Array, n_lists: int) -> None:
    if len(weights) not in (0, n_lists):
        raise ValueError(
            f"the DMatrix must have one weight per list, {n_lists}, got {len(weights)}"
        )
