"""Grouped NNLS on rows that come and go."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .._base._backend import Declined, compiled, with_entrance
from .._base._exchange import Intercepts, Refusal, StreamState, fields_of
from .._base._locks import fork_safe_lock
from .._base._public import public
from .._base._scalars import as_count, as_number
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._base._warnings import AccuracyWarning, ConvergenceWarning, warn
from .._inputs._label_matching import check_same_zoning
from .._inputs._names import order_by_name, read_per_column, series_names
from .._inputs._options import Options, read_options
from .._inputs._outputs import check_answer, deliver
from .._results._solutions import Tick
from .._results._status import Status, describe_overflow
from .._results._storage import Fields, Stored, refuse_damaged
from ..reference._door import hold
from ._grouped_fit import GroupedFit
from ._stream_labels import LabelKeys
from ._stream_rows import Rows, SeriesReader, check_state, read_rows

if TYPE_CHECKING:
    from .._base._protocol import Backend


class _Settings(NamedTuple):
    n_features: int
    window: int  # 0 for none.
    decay: float
    options: Options
    bound_names: dict[str, Names]  # Of the bounds that came as series, until columns have names.

    def create(self, backend: "Backend", state: StreamState | None) -> Any:
        return backend.stream_create(
            self.n_features, self.window, self.decay, state, **self.options
        )

    def for_columns(self, names: Names) -> Self:
        """With the bounds in the order of these names."""
        given: dict[str, Any] = dict(self.options)
        for bound, own in self.bound_names.items():
            given[bound] = given[bound][order_by_name(names, own, bound, "the columns of z")]
        return self._replace(options=read_options(self.n_features, names, **given), bound_names={})


class _Snapshot(NamedTuple):
    state: StreamState
    labels: Array | None  # That of each key, unless the keys are the labels.
    names: Names
    is_zoned: bool | None


def _read_named_options(
    size: int, lower: ArrayLike, upper: ArrayLike, l2: float
) -> tuple[Options, dict[str, Names]]:
    """Until the columns have names, the first bound that has any gives their order."""
    bounds = {"lower": lower, "upper": upper}
    named = [bound for bound, value in bounds.items() if series_names(value)]
    names = series_names(bounds[named[0]]) if named else None
    for bound in named:
        bounds[bound] = read_per_column(bounds[bound], bound, size, names)
    return read_options(size, None, l2=l2, **bounds), dict.fromkeys(named, names)


def _to_format_2(fields: Fields) -> None:
    epsilons = np.full(np.shape(fields["start"]), EPSILON)
    fields.update(epsilons=epsilons, is_zoned=None, bound_names={})


@public
class StreamingGroupedNNLS(Stored):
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
        As in `grouped_nnls`. A pandas series is matched with the first named columns seen.

    Examples
    --------
    >>> stream = pm.StreamingGroupedNNLS(1, window=4)
    >>> stream.add([[1], [2], [1]], [12, 14, 22], ["east", "east", "west"])
    >>> stream.update([2], 24, "west")
    array([2.])
    >>> stream.solve().intercepts
    array([10., 20.])
    """

    __slots__ = (
        "_engine",
        "_epsilons",
        "_handle",
        "_is_zoned",
        "_keys",
        "_lock",
        "_names",
        "_native",
        "_series_reader",
        "_settings",
    )

    _migrations = (_to_format_2,)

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
        options, named = _read_named_options(n_features, lower, upper, l2)
        self._settings = settings = _Settings(n_features, window, decay, options, named)
        held = hold(lambda backend: settings.create(backend, None), entries=0)
        self._native, self._engine, self._handle = compiled(), held.engine, held.handle
        self._keys, self._series_reader = LabelKeys(), SeriesReader()
        self._names: Names = None
        self._is_zoned: bool | None = None
        self._epsilons = np.full(n_features, EPSILON)  # Those that the engine was told of.
        self._lock = fork_safe_lock()

    @property
    def n_features(self) -> int:
        return self._settings.n_features

    @property
    def window(self) -> int | None:
        return self._settings.window or None

    @property
    def decay(self) -> float:
        return self._settings.decay

    @with_entrance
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
            row, key = self._spell_plainly(z, group)
            if self._native.stream_add(self._handle, row, p, key, weights):
                rows = read_rows(z, p, group, weights, self.n_features, self._names)
                keys = self._admit(rows, group)
                self._engine.stream_add(self._handle, rows.z, rows.p, keys, rows.weights)

    @with_entrance
    def remove(self, z: ArrayLike, p: ArrayLike, group: Any, *, weights: ArrayLike = None) -> None:
        """Undo `add` for one row or a block, given with the same values and weights.

        The rows are not kept, so only their groups and weights can be checked. If what was removed
        dwarfs what is left, the fit loses digits, and solving issues an `AccuracyWarning`.
        """
        self._refuse_if_forgetful("remove")
        with self._lock:
            row, key = self._spell_plainly(z, group)
            if not self._native.stream_remove(self._handle, row, p, key, weights):
                return
            rows = read_rows(z, p, group, weights, self.n_features, self._names)
            check_same_zoning(self._is_zoned, rows.is_zoned, "group", "the stream")
            keys = self._keys.look_up(rows.labels, self._live_keys)
            refusal: Refusal | Declined | None = Refusal.UNKNOWN_GROUP
            if keys is not None:
                block = (rows.z, rows.p, keys[rows.codes], rows.weights)
                refusal = self._engine.stream_remove(self._handle, *block)
            if refusal == Refusal.UNKNOWN_GROUP:
                raise ValueError(self._describe_shortage(rows))
            if refusal:
                raise ValueError("weights must be those that the rows were added with")

    @with_entrance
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
            row, key = self._spell_plainly(z, group)
            outcome = self._native.stream_update(self._handle, row, p, key, weights, out)
            if type(outcome) is np.ndarray:
                return outcome
            if isinstance(outcome, Declined):
                outcome = self._read_and_update(z, p, group, weights, out)
        coef = _report(outcome) if isinstance(outcome, Tick) else outcome
        return deliver(coef, out, np.dtype(float))

    def _read_and_update(self, z: Any, p: Any, group: Any, weights: Any, out: Any) -> Array | Tick:
        rows = read_rows(z, p, group, weights, self.n_features, self._names)
        if len(rows.z) != 1:
            raise ValueError(f"update takes one row, got {len(rows.z)}; call add, and then solve")
        check_answer(out, (self.n_features,), z=rows.z)
        key = int(self._admit(rows, group)[0])
        row = (rows.z[0], float(rows.p[0]), key, float(rows.weights[0]))
        outcome = self._engine.stream_update(self._handle, *row, None)
        assert not isinstance(outcome, Declined)
        return outcome

    def solve(self) -> GroupedFit:
        """Return the whole fit, as `grouped_nnls` would for the rows and weights now held."""
        with self._lock:
            found = self._engine.stream_solve(self._handle)
            if isinstance(found, Declined):
                raise ValueError(describe_overflow("z", "p"))
            by_key = found.fit.intercepts
            labels, order = self._keys.labels_of(by_key.labels)
        _warn_if_doubtful(found.fit.slopes.status, found.is_accurate)
        by_label = Intercepts(
            by_key.values[order], labels, by_key.weights[order], is_zoned=self._is_zoned
        )
        return GroupedFit._of(replace(found.fit, intercepts=by_label), self._names)

    def merge(self, other: "StreamingGroupedNNLS") -> None:
        """Add the rows of `other`, which is left as it is. The bounds and `l2` stay our own."""
        if not isinstance(other, StreamingGroupedNNLS):
            raise TypeError(f"other must be a StreamingGroupedNNLS, got {type(other).__name__}")
        self._refuse_if_forgetful("merge")
        other._refuse_if_forgetful("merge")
        if other.n_features != self.n_features:
            raise ValueError(f"other must have {self.n_features} features, got {other.n_features}")
        state, labels, names, is_zoned = other._snapshot()
        with self._lock:
            if names is not None and self._names not in (None, names):
                raise ValueError(f"other must have the columns {self._names}, got {names}")
            labels = state.keys if labels is None else labels
            keys = self._assign_keys(labels, is_zoned, names, state.epsilons)
            twin = self._settings.create(self._engine, replace(state, keys=keys))
            self._engine.stream_merge(self._handle, twin)

    def _admit(self, rows: Rows, group: Any) -> Array:
        """Each row's key. `group` is the argument that their labels came from."""
        keys = self._assign_keys(rows.labels, rows.is_zoned, rows.names, rows.epsilons)
        if rows.has_one_label and len(keys) and rows.is_zoned in (None, self._is_zoned):
            self._keys.trust_labels_like(group)
        return np.take(keys, rows.codes)

    def _assign_keys(
        self, labels: Array, is_zoned: bool | None, names: Names, epsilons: Array
    ) -> Array:
        """Also learns what rows with these labels tell of the columns. Any refusal comes first."""
        check_same_zoning(self._is_zoned, is_zoned, "group", "the stream")
        settings = self._settings
        if names is not None and settings.bound_names:
            settings = settings.for_columns(names)
        keys = self._keys.assign(labels, self._live_keys)
        # The engine sees only the type of a whole block, and a frame may mix types.
        if settings is not self._settings or (epsilons > self._epsilons).any():
            state = self._engine.stream_store(self._handle)
            state.epsilons = self._epsilons = np.maximum(state.epsilons, epsilons)
            self._settings, self._handle = settings, settings.create(self._engine, state)
        self._names = self._names or names
        self._is_zoned = is_zoned if self._is_zoned is None else self._is_zoned
        return keys

    def _spell_plainly(self, z: Any, group: Any) -> tuple[Any, Any]:
        """A row and a key that the extension may be offered, where that takes little work."""
        row = z if type(z) is np.ndarray else self._series_reader.values_of(z, self._names)
        return row, self._keys.key_of(group, self._live_keys)

    def _live_keys(self) -> Array:
        return self._engine.stream_keys(self._handle)

    def _snapshot(self) -> _Snapshot:
        with self._lock:
            state = self._engine.stream_store(self._handle)
            if self._keys.table is None:
                return _Snapshot(state, None, self._names, self._is_zoned)
            labels, order = self._keys.labels_of(state.keys)
            return _Snapshot(state, labels[np.argsort(order)], self._names, self._is_zoned)

    def _refuse_if_forgetful(self, action: str) -> None:
        if self._settings.window or self._settings.decay < 1:
            kind = "a window" if self.window else "decay"
            raise ValueError(f"a stream with {kind} cannot {action}; it drops its rows by itself")

    def _describe_shortage(self, rows: Rows) -> str:
        state = self._snapshot().state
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

    def _store(self) -> Fields:
        snapshot, settings = self._snapshot(), self._settings
        shape = {"n_features": self.n_features, "window": settings.window, "decay": self.decay}
        options = {name: settings.options[name] for name in ("lower", "upper", "l2")}
        own: Fields = {
            "labels": snapshot.labels,
            "names": snapshot.names,
            "is_zoned": snapshot.is_zoned,
        }
        own["bound_names"] = settings.bound_names
        return shape | options | fields_of(snapshot.state) | own

    def _restore(self, fields: Fields) -> None:
        n_features, window, labels = fields["n_features"], fields["window"], fields["labels"]
        options = {name: fields[name] for name in Options.__annotations__ if name in fields}
        StreamingGroupedNNLS.__init__(
            self, n_features, window=window or None, decay=fields["decay"], **options
        )
        state = StreamState(**{name: fields[name] for name in StreamState.__annotations__})
        check_state(state, n_features, window, labels)
        self._handle = self._settings.create(self._engine, state)
        if isinstance(self._handle, Declined):
            refuse_damaged("StreamingGroupedNNLS", self._handle.value)
        self._keys, self._names = LabelKeys(state.keys, labels), fields["names"]
        self._settings = self._settings._replace(bound_names=dict(fields["bound_names"]))
        self._is_zoned = fields["is_zoned"]


def _report(tick: Tick) -> Array:
    if tick.has_overflowed:
        raise ValueError(f"the row was added, but {describe_overflow('z', 'p')}")
    _warn_if_doubtful(tick.status, tick.is_accurate)
    return tick.coef


def _warn_if_doubtful(status: Status, is_accurate: bool) -> None:
    if not is_accurate:
        message = (
            "the rows removed from this stream dwarf those left, so its fit has lost accuracy; "
            "add the remaining rows to a new stream, or use window="
        )
        warn(message, AccuracyWarning)
    if status:
        message = f"the stream returned a feasible point that is not optimal: {status}"
        warn(message, ConvergenceWarning)
