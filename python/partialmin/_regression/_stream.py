"""Grouped NNLS on rows that come and go."""

import math
import threading
import warnings
from typing import Any

import numpy as np

from .._base._backend import compiled
from .._base._public import public
from .._base._scalars import as_count, as_number
from .._base._types import Array, ArrayLike, Intercepts, Refusal, StreamState
from .._inputs._options import read_options
from .._inputs._outputs import check_answer, deliver
from .._results import _storage
from .._results._status import AccuracyWarning, ConvergenceWarning, Status
from ..reference._regression import _stream as reference
from ._grouped_fit import GroupedFit
from ._stream_labels import LabelKeys
from ._stream_rows import Names, Rows, check_state, read_rows

_SETTINGS = ("n_features", "window", "decay", "lower", "upper", "l2")
_OVERFLOW = "the solution overflows float64; rescale z or p"


@public
class StreamingGroupedNNLS:
    """`grouped_nnls` on rows that come and go, at O(d^2) a row however many there have been.

    Groups may appear at any time, and one that loses its last row drops out. A refused row or
    block leaves the stream exactly as it was. Threads may share a stream, and then take turns. It
    keeps the backend that it was made or loaded on.

    Parameters
    ----------
    n_features : int
    window : int, optional
        Fit only the last `window` rows. They are kept, so the fit never drifts.
    decay : float in (0, 1]
        Each row multiplies the weights of all the earlier ones by this. A group whose newest row
        has decayed to 1e-60 drops out. There may be a window or a decay, but not both.
    lower, upper, l2
        As in `grouped_nnls`.

    Examples
    --------
    >>> stream = pm.StreamingGroupedNNLS(1, window=4)
    >>> stream.add([[1], [2], [1]], [12, 14, 22], ["east", "east", "west"])
    >>> stream.update([2], 24, "west")
    array([2.])
    >>> stream.solve().intercepts
    array([10., 20.])
    """

    __slots__ = ("_engine", "_handle", "_keys", "_lock", "_names", "_native", "_settings")

    def __init__(
        self,
        n_features: int,
        *,
        window: int | None = None,
        decay: float = 1.0,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        l2: float = 0.0,
    ) -> None:
        n_features = as_count(n_features, "n_features", least=1, most=2**14)
        window = 0 if window is None else as_count(window, "window", least=1, most=2**46)
        decay = as_number(decay, "decay")
        if not 0 < decay <= 1:
            raise ValueError(f"decay must be above 0 and at most 1, got {decay}")
        if window and decay < 1:
            raise ValueError(f"window and decay exclude each other, got {window} and {decay}")
        options = read_options(n_features, None, lower, upper, None, l2, None, None)
        self._settings = (n_features, window, decay, options.lower, options.upper, options.l2)
        self._native = compiled()
        self._handle = self._native.stream_create(*self._settings, None)
        self._engine = reference if self._handle is None else self._native
        if self._handle is None:
            self._handle = reference.stream_create(*self._settings, None)
        self._keys = LabelKeys()
        self._names: Names = None
        self._lock = threading.RLock()

    @property
    def n_features(self) -> int:
        return self._settings[0]

    @property
    def window(self) -> int | None:
        return self._settings[1] or None

    @property
    def decay(self) -> float:
        return self._settings[2]

    def add(self, z: ArrayLike, p: ArrayLike, group: Any, *, weights: ArrayLike = None) -> None:
        """Add one row, or a block of them in order.

        Parameters
        ----------
        z : (d,) or (n, d) array-like
            Within ±1e100, like `p`. Named columns are matched with the first names seen.
        p : float or (n,) array-like
        group : label or (n,) labels
            Of any kind that `Groups` takes. Integers are the quickest.
        weights : float or (n,) array-like, optional
            From 0 to 1e50.
        """
        with self._lock:
            if self._native.stream_add(self._handle, z, p, self._key_of(group), weights) != 0:
                rows = read_rows(z, p, group, weights, self.n_features, self._names)
                keys = self._keys.assign(rows.labels, self._live_keys)[rows.codes]
                self._engine.stream_add(self._handle, rows.z, rows.p, keys, rows.weights)
                self._names = rows.names

    def remove(self, z: ArrayLike, p: ArrayLike, group: Any, *, weights: ArrayLike = None) -> None:
        """Undo `add` for one row or a block, given with the same values and weights.

        The rows are not kept, so only their groups and weights can be checked. If what was removed
        dwarfs what is left, the fit loses digits, and solving issues an `AccuracyWarning`.
        """
        self._refuse_if_forgetful("remove")
        with self._lock:
            if self._native.stream_remove(self._handle, z, p, self._key_of(group), weights) == 0:
                return
            rows = read_rows(z, p, group, weights, self.n_features, self._names)
            keys = self._keys.look_up(rows.labels, self._live_keys)
            refusal = Refusal.UNKNOWN_GROUP
            if keys is not None:
                block = (rows.z, rows.p, keys[rows.codes], rows.weights)
                refusal = self._engine.stream_remove(self._handle, *block)
            if refusal == Refusal.UNKNOWN_GROUP:
                raise ValueError(self._describe_shortage(rows))
            if refusal:
                raise ValueError("weights must be those that the rows were added with")

    def update(
        self,
        z: ArrayLike,
        p: float,
        group: Any,
        *,
        weights: float | None = None,
        out: Array | None = None,
    ) -> Array:
        """Add one row, solve from the last answer, and return the coefficients.

        A coefficient that the rows so far do not determine takes some feasible, optimal value.
        `out`, a float64 array of `n_features`, receives the coefficients and is returned.
        """
        with self._lock:
            key = group if self._keys.table is None else self._key_of(group)
            coef: Array | None = self._native.stream_update(self._handle, z, p, key, weights, out)
            if type(coef) is np.ndarray:
                return coef
            outcome: Any = coef or self._convert_and_update(z, p, group, weights, out)
        if outcome[0] is None:
            raise ValueError(f"the row was added, but {_OVERFLOW}")
        _warn_if_doubtful(*outcome[1:])
        return deliver(outcome[0], out, np.dtype(float))

    def _convert_and_update(self, z: Any, p: Any, group: Any, weights: Any, out: Any) -> Any:
        rows = read_rows(z, p, group, weights, self.n_features, self._names)
        if len(rows.z) != 1:
            raise ValueError(f"update takes one row, got {len(rows.z)}; call add, and then solve")
        check_answer(out, (self.n_features,), z=rows.z)
        key = int(self._keys.assign(rows.labels, self._live_keys)[rows.codes[0]])
        row = (rows.z[0], float(rows.p[0]), key, float(rows.weights[0]))
        outcome = self._engine.stream_update(self._handle, *row, None)
        self._names = rows.names
        return outcome if isinstance(outcome, tuple) else (outcome, Status.OPTIMAL, True)

    def solve(self) -> GroupedFit:
        """Return the whole fit, as `grouped_nnls` would for the rows and weights now held."""
        with self._lock:
            answer = self._engine.stream_solve(self._handle)
            if answer is None:
                raise ValueError(_OVERFLOW)
            slopes, intercepts, weights, unidentified, (keys, n_rows, accurate) = answer
            labels, order = self._keys.labels_of(keys)
        _warn_if_doubtful(slopes[3], accurate)
        free = Intercepts(intercepts[order], labels, weights[order])
        return GroupedFit._from_parts(slopes, free, unidentified, n_rows, self._names)

    def merge(self, other: "StreamingGroupedNNLS") -> None:
        """Add the rows of `other`, which is left as it is. The bounds and `l2` stay our own."""
        if not isinstance(other, StreamingGroupedNNLS):
            raise TypeError(f"other must be a StreamingGroupedNNLS, got {type(other).__name__}")
        self._refuse_if_forgetful("merge")
        other._refuse_if_forgetful("merge")
        if other.n_features != self.n_features:
            raise ValueError(f"other must have {self.n_features} features, got {other.n_features}")
        state, labels, names = other._snapshot()
        with self._lock:
            if names is not None and self._names not in (None, names):
                raise ValueError(f"other must have the columns {self._names}, got {names}")
            keys = self._keys.assign(state.keys if labels is None else labels, self._live_keys)
            twin = self._engine.stream_create(*self._settings, state._replace(keys=keys))
            self._engine.stream_merge(self._handle, twin)
            self._names = self._names or names

    def _key_of(self, group: Any) -> Any:
        """What the extension may be offered for a label as it was given."""
        table = self._keys.table
        if table is None:
            return group
        return table.get(group) if isinstance(group, str | float | int | np.number) else None

    def _live_keys(self) -> Array:
        keys: Array = self._engine.stream_keys(self._handle)
        return keys

    def _snapshot(self) -> tuple[StreamState, Array | None, Names]:
        """The state, the label of each of its keys unless they are the labels, and the names."""
        with self._lock:
            state = StreamState(*self._engine.stream_store(self._handle))
            if self._keys.table is None:
                return state, None, self._names
            labels, order = self._keys.labels_of(state.keys)
            return state, labels[np.argsort(order)], self._names

    def _refuse_if_forgetful(self, action: str) -> None:
        if self._settings[1] or self._settings[2] < 1:
            kind = "a window" if self.window else "decay"
            raise ValueError(f"a stream with {kind} cannot {action}; it drops its rows by itself")

    def _describe_shortage(self, rows: Rows) -> str:
        state, _, _ = self._snapshot()
        held = dict(zip(state.keys.tolist(), state.counts[::3].tolist(), strict=True))
        for at, wanted in enumerate(np.bincount(rows.codes).tolist()):
            label = rows.labels[at : at + 1]
            key = self._keys.look_up(label, self._live_keys)
            present = 0 if key is None else held.get(int(key[0]), 0)
            if present < wanted:
                break
        name = f"group {label.tolist()[0]!r}"
        if present == 0:
            return f"cannot remove a row from {name}, which is unknown to the stream"
        return f"cannot remove {wanted} rows from {name}, which has {present}"

    def __repr__(self) -> str:
        memory = f", window {self.window}" if self.window else f", decay {self.decay}"
        groups = len(self._live_keys())
        return f"<StreamingGroupedNNLS: {self.n_features} features, {groups} groups{memory}>"

    def __getstate__(self) -> dict[str, Any]:
        state, labels, names = self._snapshot()
        settings = dict(zip(_SETTINGS, self._settings, strict=True))
        return _storage.pack(**settings, **state._asdict(), labels=labels, names=names)

    def __setstate__(self, stored: dict[str, Any]) -> None:
        fields = (*_SETTINGS, "labels", "names", *StreamState._fields)
        n_features, window, decay, lower, upper, l2, labels, names, *arrays = _storage.unpack(
            stored, StreamingGroupedNNLS, *fields
        )
        StreamingGroupedNNLS.__init__(
            self, n_features, window=window or None, decay=decay, lower=lower, upper=upper, l2=l2
        )
        state = StreamState(*arrays)
        check_state(state, n_features, window, labels)
        self._handle = self._engine.stream_create(*self._settings, state)
        self._keys, self._names = LabelKeys(state.keys, labels), names


def _warn_if_doubtful(status: int, accurate: bool) -> None:
    if not accurate:
        message = (
            "the rows removed from this stream dwarf those left, so its fit has lost accuracy; "
            "add the remaining rows to a new stream, or use window="
        )
        warnings.warn(message, AccuracyWarning, stacklevel=3)
    if status:
        message = f"the stream returned a feasible point that is not optimal: {Status(status)}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
