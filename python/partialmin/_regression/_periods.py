"""The periods of a panel or a time series, in the order of time."""

import re
from typing import Any

import numpy as np

from .._base._types import ArrayLike
from .._groups._groups import Groups, as_groups
from .._inputs._labels import has_order

# Such as 1999, 1999Q4, 1999-12 and 1999-12-31 23:59. Each sorts as time does, if written alike.
_YEAR_FIRST = re.compile(r"\d{4}([- ]?[HQMWhqmw]\d\d?|([-/]\d\d){1,2}([T ]\d\d(:\d\d){0,2}Z?)?)?")


def read_periods(time: ArrayLike) -> Groups:
    """A group for each distinct time."""
    periods = as_groups(time, "time")
    labels = periods.labels
    is_composite = len(labels) > 0 and isinstance(labels[0], tuple)  # Its parts may be text.
    if has_order(time, labels) and not (is_composite and (labels[:-1] < labels[1:]).all()):
        return periods
    if labels.dtype.kind in "OSUT":
        _check_text(labels.tolist())
    order = np.argsort(labels)  # A categorical without an order may list them in any.
    return Groups._labelled(np.argsort(order)[periods.codes], labels[order])


def _check_text(labels: list[Any]) -> None:
    parts = (part for label in labels for part in (label if isinstance(label, tuple) else [label]))
    texts = [part for part in parts if isinstance(part, str | bytes)]
    shapes = [re.sub(r"\d", "0", text) if isinstance(text, str) else "" for text in texts]
    for text, shape in zip(texts, shapes, strict=True):
        if shape != shapes[0] or not _YEAR_FIRST.fullmatch(shape):
            raise ValueError(
                f"time holds text such as {text!r}, which may not sort in the order of time; "
                "convert it to numbers, dates or an ordered categorical"
            )
