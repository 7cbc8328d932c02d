"""Labels as classes in an order."""

import numpy as np

from .._base._types import Array, ArrayLike
from .._groups._groups import Groups, as_groups
from .._inputs._label_matching import positions_in
from .._inputs._labels import has_order

_MOST_CLASSES = 4096


def read_classes(y: ArrayLike, classes: ArrayLike, ordered: bool, rows: int) -> Groups:
    groups = as_groups(y, "y")
    if groups.n_rows != rows:
        raise ValueError(
            f"y must have one label per row of X, which has {rows}; got {groups.n_rows}"
        )
    if classes is not None:
        groups = _in_stated_order(groups, as_groups(classes, "classes"))
    elif ordered and not has_order(y, groups.labels):
        raise ValueError(
            f"ordered=True needs the order of labels such as {groups.labels[:2].tolist()}; "
            "list them in classes=, or pass an ordered categorical"
        )
    if groups.n_groups < 2:
        raise ValueError(
            "y must have at least two distinct labels to score, but it has "
            + (f"only one class, {groups.labels.tolist()[0]!r}" if rows else "no rows")
        )
    if groups.n_groups > _MOST_CLASSES:
        raise ValueError(
            f"y must have at most {_MOST_CLASSES} distinct labels, got {groups.n_groups}; "
            "if it is continuous, bin it"
        )
    return groups


def _in_stated_order(groups: Groups, classes: Groups) -> Groups:
    if repeated := classes.labels[classes.sizes > 1].tolist():
        raise ValueError(f"classes must be distinct, but {repeated[0]!r} is repeated")
    stated = classes.labels[classes.codes]
    positions = positions_in(stated, groups.labels)
    if unknown := groups.labels[(positions < 0) & (groups.sizes > 0)].tolist():
        raise ValueError(f"y has the label {unknown[0]!r}, which is not in classes")
    return Groups._labelled(positions.astype(np.int32)[groups.codes], stated)


def check_classes(labels: Array, totals: Array) -> None:
    if empty := labels[totals == 0].tolist():
        raise ValueError(
            f"class {empty[0]!r} has no rows, or none whose weight is above zero, so nothing "
            "decides its score; leave it out"
        )
