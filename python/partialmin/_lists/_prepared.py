"""The listwise loss of one data set, for many scores."""

from typing import Any

import numpy as np

from .._base._backend import Declined, compiled
from .._base._exchange import KnownLabels
from .._base._public import public
from .._base._types import Array, ArrayLike, Reduction
from .._groups._groups import Groups, as_groups
from .._groups._per_group import read_per_group
from .._inputs._arrays import as_optional_vector, as_vector, check_weights, read_only
from .._inputs._indexes import check_indexes, keep_index, restore_index, store_index
from .._inputs._outputs import check_reduction
from .._inputs._relevance import check_labels
from .._results._storage import Fields, Stored
from ._listwise import read_and_run


@public
class ListwiseLoss(Stored):
    """`listwise_loss` with all but the scores read and checked once.

    The arguments are those of `listwise_loss`, and are copied. No call changes the object, so
    threads may share it. A call warns if its pandas scores have another index than the labels had.

    Examples
    --------
    >>> loss = pm.ListwiseLoss([1, 0, 0], ["a", "a", "b"])
    >>> value, grad = loss([0.0, 0.0, 1.0])
    >>> print(value == np.log(2), grad)
    True [-0.5  0.5  0. ]
    >>> loss.hessian_diagonal([0.0, 0.0, 1.0])
    array([0.25, 0.25, 0.  ])
    """

    __slots__ = ("_exposure", "_groups", "_index", "_known", "_labels", "_reduction", "_weights")

    def __init__(
        self,
        labels: ArrayLike,
        groups: ArrayLike,
        *,
        exposure: ArrayLike = None,
        list_weights: ArrayLike = None,
        reduction: Reduction = "sum",
    ) -> None:
        check_reduction(reduction)
        check_indexes(labels=labels, groups=groups, exposure=exposure)
        self._index = keep_index(labels, groups, exposure, only_warns=True)
        self._groups = lists = as_groups(groups)
        self._reduction = reduction
        labels = as_vector(labels, "labels", lists.n_rows, "item")
        exposure = as_optional_vector(exposure, "exposure", lists.n_rows, "item")
        weights = read_per_group(list_weights, "list_weights", lists, "list")
        check_labels(labels, exposure)
        check_weights(weights, "list_weights")
        self._labels, self._exposure, self._weights = map(_own_copy, (labels, exposure, weights))
        bound = _bound_of(self._labels, self._exposure, self._weights)
        self._known = KnownLabels(bound, *_lone_positives(self._labels, lists))

    @property
    def groups(self) -> Groups:
        """The lists. Their ``labels`` give the order of the losses under ``reduction="none"``."""
        return self._groups

    def __call__(self, scores: ArrayLike, *, out: Array | None = None) -> tuple[Any, Array]:
        """Return the loss and its gradient. `out` receives the gradient, and may be `scores`."""
        result = compiled().listwise_loss(
            scores, self._labels, self._groups._handle, None, self._exposure, self._weights,
            self._reduction, self._known, out,
        )  # fmt: skip
        if type(result) is Declined:
            return self._read_and_run("listwise_loss", out, scores=scores)
        return result

    def hessian_diagonal(self, scores: ArrayLike, *, out: Array | None = None) -> Array:
        """Return `listwise_hessian_diagonal` at the scores."""
        result = compiled().listwise_hessian_diagonal(
            scores, self._labels, self._groups._handle, None, self._exposure, self._weights,
            self._reduction, self._known, out,
        )  # fmt: skip
        if type(result) is Declined:
            _, result = self._read_and_run("listwise_hessian_diagonal", out, scores=scores)
        return result

    def hvp(self, scores: ArrayLike, vector: ArrayLike, *, out: Array | None = None) -> Array:
        """Return `listwise_hvp`, the Hessian at the scores times the vector."""
        result = compiled().listwise_hvp(
            scores, self._labels, self._groups._handle, vector, self._exposure, self._weights,
            self._reduction, self._known, out,
        )  # fmt: skip
        if type(result) is Declined:
            _, result = self._read_and_run("listwise_hvp", out, scores=scores, vector=vector)
        return result

    def _read_and_run(
        self, function: str, out: Array | None, **given: ArrayLike
    ) -> tuple[Any, Array]:
        check_indexes(**{"the loss's rows": self._index}, **given)
        items = given | {"labels": self._labels, "exposure": self._exposure}
        return read_and_run(
            function, items, self._groups, self._weights, self._reduction, out, self._known
        )

    def __repr__(self) -> str:
        return f"<ListwiseLoss: {self._groups.n_rows} items in {self._groups.n_groups} lists>"

    def _store(self) -> Fields:
        return {
            "labels": self._labels,
            "groups": self._groups,
            "exposure": self._exposure,
            "list_weights": self._weights,
            "reduction": self._reduction,
            "row_index": store_index(self._index),
        }

    def _restore(self, fields: Fields) -> None:
        options = {name: fields[name] for name in ("exposure", "list_weights", "reduction")}
        ListwiseLoss.__init__(self, fields["labels"], fields["groups"], **options)
        self._index = restore_index(fields["row_index"])


def _own_copy(values: Array | None) -> Any:
    """In float32 if that loses nothing, since a call's time follows the bytes that it reads."""
    if values is None:
        return None
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    return read_only(narrow if np.array_equal(narrow, values) else values.astype(float))


def _bound_of(labels: Array, exposure: Array | None, weights: Array | None) -> float:
    """The largest of these values and of the exposures' reciprocals, which spares a check."""
    given = (values for values in (labels, exposure, weights) if values is not None)
    largest = max(float(values.max(initial=1)) for values in given)
    if exposure is None:
        return largest
    return max(largest, 1 / float(exposure.min(initial=1, where=exposure > 0)))


def _lone_positives(labels: Array, lists: Groups) -> tuple[Array | None, Array | None]:
    """Each list's positive and its label, which spare a search, if no list has two."""
    codes, rows = lists.codes, np.flatnonzero(labels)
    if (codes[1:] < codes[:-1]).any() or not np.diff(owners := codes[rows]).all():
        return None, None
    positives, values = np.cumsum(lists.sizes) - lists.sizes, np.zeros(lists.n_groups, labels.dtype)
    positives[owners], values[owners] = rows, labels[rows]
    return positives, values
