"""X, y and the groups, as scikit-learn checks them, but without a pass over the values."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..._base._scalars import check_choice
from ..._base._types import Array
from ..._base._warnings import warn
from ..._groups._groups import Groups
from ..._inputs import _frames, _plain_frames
from ..._inputs._arrays import as_array, as_numbers, as_optional_vector, is_sparse
from ..._inputs._indexes import check_indexes


def _is_frame(X: Any) -> bool:
    return _frames.column_names(X) is not None


def unmasked(value: Any, name: str) -> Any:
    """scikit-learn would drop a mask, and read the values under it."""
    return as_array(value, name) if isinstance(value, np.ma.MaskedArray) else value


def _keeping_labels(rows: Any) -> Array:
    """NumPy would turn lists that mix kinds into text, or round their large integers."""
    array = as_array(rows, "X")
    is_rounded = array.dtype.kind == "f" and _may_be_rounded(array)
    return np.array(rows, object) if is_rounded or array.dtype.kind in "SU" else array


def _may_be_rounded(floats: Array) -> bool:
    """Whether any is so large that neighbouring integers share it."""
    return bool((np.abs(floats) >= 2.0 ** (np.finfo(floats.dtype).nmant + 1)).any())


def read_columns(estimator: Any, X: Any, reset: bool, y: Any = "no_validation") -> Any:
    """Records or checks the number and names of the columns. Frames stay frames."""
    if not reset:
        check_is_fitted(estimator)
    if not _is_frame(X):
        has_labels = getattr(estimator, "group_column", None) is not None
        X = _keeping_labels(X) if has_labels and isinstance(X, list | tuple) else unmasked(X, "X")
        dtype = None if has_labels else [np.float64, np.float32]
        sparse = "csr" if is_sparse(X) and get_tags(estimator).input_tags.sparse else False
        X = check_array(X, sparse, dtype=dtype, ensure_all_finite=False, estimator=estimator)
    validate_data(estimator, X, y, reset=reset, skip_check_array=True)
    if X.shape[0] == 0:
        raise ValueError("X must have at least one row")
    return X


def read_target(y: Any) -> Array:
    plain = _plain_frames.numbers(y)  # scikit-learn inspects a series for longer than a fit takes.
    y = unmasked(y, "y") if plain is None or plain.ndim != 1 else plain
    values = check_array(y, ensure_2d=False, ensure_all_finite=False, input_name="y")
    target: Array = column_or_1d(values, warn=True)
    return target


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    weights = as_optional_vector(sample_weight, "sample_weight", rows, "row of X")
    if weights is not None and weights[0] == 0 and not weights.any():
        raise ValueError("sample_weight must have at least one weight above zero")
    return weights


@contextmanager
def finite_in_its_words(estimator: Any, X: Any) -> Iterator[None]:
    """Our functions find NaN in an array at no cost, but scikit-learn's users know its message."""
    try:
        yield
    except ValueError:
        if not _is_frame(X):
            assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
        raise


def check_new_rows(estimator: Any, X: Any) -> None:
    name = type(estimator).__name__
    assert_all_finite(
        X if is_sparse(X) else as_numbers(X, "X"), estimator_name=name, input_name="X"
    )


def _positions(wanted: Any, X: Any) -> list[int]:
    names, positions = _frames.column_names(X) or (), []
    for column in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if column in names:
            positions.append(names.index(column))
        elif isinstance(column, int | np.integer) and -X.shape[1] <= column < X.shape[1]:
            positions.append(int(column) % X.shape[1])
        else:
            known = f"the columns {list(names)}" if names else f"{X.shape[1]} unnamed columns"
            raise ValueError(f"group_column is {column!r}, but X has {known}")
    return positions


class GroupsMixin:
    """For an estimator with the parameters `group_column` and `if_no_groups`."""

    group_column: Any
    if_no_groups: str

    def _split(self, X: Any, groups: Any, reset: bool) -> tuple[Any, Any]:
        """The features and the groups, which are None if there are none."""
        if reset:
            wanted = self.group_column
            self._group_positions = [] if wanted is None else _positions(wanted, X)
        if not (positions := self._group_positions):
            return X, groups
        # `groups` may still arrive, on its way to a splitter that holds out something else.
        others = [at for at in range(X.shape[1]) if at not in positions]
        chosen: Any = positions if isinstance(self.group_column, list | tuple) else positions[0]
        if _is_frame(X):
            frame = _frames.as_frame(X, "X")
            return frame[:, others].to_native(), frame[:, chosen].to_native()
        labels = X[:, positions].toarray() if is_sparse(X) else X[:, positions]
        labels = labels if chosen is positions else labels[:, 0]
        if labels.dtype.kind == "f" and _may_be_rounded(labels):
            warn(
                f"group_column has labels too large for {X.dtype} to tell neighbouring integers "
                "apart, so groups may have merged; pass a data frame with a column of integers",
                UserWarning,
            )
        return X[:, others].astype(X.dtype if X.dtype == np.float32 else float, copy=False), labels

    def _read_for_fit(self, X: Any, y: Any, groups: Any, **rows: Any) -> tuple[Any, Any]:
        check_choice(self.if_no_groups, "if_no_groups", ("warn", "raise", "pool"))
        check_indexes(X=X, y=y, groups=groups, **rows)
        X, groups = self._split(read_columns(self, X, True, y), groups, True)
        self._has_groups = groups is not None
        if groups is None and self.if_no_groups != "pool":
            message = self._no_groups("fit") + ", or pass if_no_groups='pool' to have one group"
            if self.if_no_groups == "raise":
                raise ValueError(message)
            warn(f"{message}. All rows now form one group", UserWarning)
        return X, groups if self._has_groups else Groups.from_sizes([X.shape[0]])

    def _read_new_rows(
        self, X: Any, groups: Any, method: str | None, **rows: Any
    ) -> tuple[Any, Any]:
        """`method` is the one that needs the groups, if any does."""
        check_indexes(X=X, groups=groups, **rows)
        X, groups = self._split(read_columns(self, X, False), groups, False)
        check_new_rows(self, X)
        if self._has_groups and groups is None and method is not None:
            raise ValueError(self._no_groups(method))
        return X, groups

    def _no_groups(self, method: str) -> str:
        return (
            f"{type(self).__name__}.{method} got no groups. A search hands them to its splitter "
            "alone unless metadata routing is enabled, and a named scorer never passes them on. "
            "Name a column of X in group_column"
        )
