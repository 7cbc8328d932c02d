"""What the objectives of LightGBM and XGBoost share."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base._types import Array, ArrayLike
from .._groups._groups import Groups
from .._groups._means import group_means
from .._inputs._arrays import as_floats, as_vector, check_weights
from .._lists._likelihoods import Likelihood, Loss, Ties, check_likelihood


class Lists(NamedTuple):
    """What a data set says of its lists. The weights are one per list or one per row."""

    labels: Array
    sizes: Array
    exposure: Array | None
    list_weights: Array | None = None
    row_weights: Array | None = None

    def prepare(self, loss: Loss, ties: Ties) -> Likelihood:
        groups, weights = read_sizes(self.sizes), self.list_weights
        if self.row_weights is not None:
            weights = group_means(self.row_weights, groups)
        return Likelihood(
            self.labels, groups, loss=loss, ties=ties, exposure=self.exposure, list_weights=weights
        )


# For each data set, its loss and a copy of what that was made from.
_prepared: weakref.WeakKeyDictionary[Any, tuple[Likelihood, Any]] = weakref.WeakKeyDictionary()


def loss_of(owner: Any, lists: Lists, kind: tuple[Loss, Ties]) -> Likelihood:
    """That of the last round, if the `owner` of the lists has not changed them since."""
    loss, kept = _prepared.get(owner, (None, ()))
    parts: list[Any] = [*lists, kind]
    if loss is None or not all(map(np.array_equal, parts, kept)):
        loss = lists.prepare(*kind)
        _prepared[owner] = loss, [None if part is None else np.array(part) for part in parts]
    return loss


def derivatives(loss: Likelihood, scores: Array) -> tuple[Array, Array]:
    curvature = loss.hessian_diagonal(scores)
    curvature *= 2  # That bounds the Hessian from above, and the diagonal itself does not.
    return loss(scores)[1], np.maximum(curvature, 1e-16, out=curvature)


def mean_loss(loss: Likelihood, scores: Array) -> float:
    return (float(loss(scores)[0]) + loss.exposure_term) / loss.groups.n_groups


def read_sizes(sizes: ArrayLike) -> Groups:
    if sizes is None or len(sizes) == 0:
        raise ValueError("the listwise loss needs lists; give the data set a group")
    return Groups.from_sizes(sizes)


class ExposedLoss(ABC):
    """Exposures are stored on the data sets, so that they follow their rows into subsets."""

    _kind: tuple[Loss, Ties] = ("softmax", "breslow")  # That of a pickle which names none.

    def __init__(
        self,
        exposure: Mapping[Any, ArrayLike] | None = None,
        *,
        loss: Loss = "softmax",
        ties: Ties = "breslow",
    ) -> None:
        check_likelihood(loss, ties)
        self._kind = loss, ties
        if exposure is not None and not isinstance(exposure, Mapping):
            raise TypeError(
                "exposure must map each data set to its exposures, as in {train: array}; a bare "
                "array could not stay aligned with the rows of a fold"
            )
        checked = [(data, self._check(data, values)) for data, values in (exposure or {}).items()]
        for data, values in checked:
            self._store(data, values)
        self._is_exposed = bool(checked)

    @property
    def _metric_name(self) -> str:
        return "listwise_loss" if self._kind[0] == "softmax" else "plackett_luce_loss"

    def _check(self, data: Any, exposure: ArrayLike) -> Array:
        values = as_floats(exposure, "exposure", (1,)).astype(np.float32)
        check_weights(values, "exposure")
        if (rows := self._count_rows(data)) is not None:
            as_vector(values, "exposure", rows, "row of its data set")
        if (earlier := self._load(data)) is not None and not np.array_equal(earlier, values):
            raise ValueError("this data set already carries other exposures; make a new one")
        return values

    def _exposure_of(self, data: Any) -> Array | None:
        if not self._is_exposed:
            return None
        if (exposure := self._load(data)) is None:
            raise ValueError(
                "this loss uses exposures, but was given data that has none; list every data set "
                "in its `exposure`, and train through the library's native interface"
            )
        return exposure

    @abstractmethod
    def _count_rows(self, data: Any) -> int | None:
        """None if that is not yet known. Raises for anything but the library's data set."""

    @abstractmethod
    def _store(self, data: Any, exposure: Array) -> None: ...

    @abstractmethod
    def _load(self, data: Any) -> Array | None: ...
