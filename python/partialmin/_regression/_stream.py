"""Grouped NNLS on rows that come and go."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._base._backend import Declined, compiled, with_entrance
from .._base._exchange import Intercepts, Refusal, StreamState, Times, fields_of
from .._base._locks import fork_safe_lock
from .._base._public import public
from .._base._scalars import as_count
from .._base._types import EPSILON, Array, ArrayLike, Names
from .._inputs._label_matching import check_same_zoning
from .._inputs._options import read_options, restore_options, store_options
from .._inputs._outputs import check_answer, deliver, direct
from .._inputs._times import TimeKind
from .._results._solutions import Replay, Tick
from .._results._status import describe_overflow
from .._results._storage import Fields, Stored, refuse_damaged
from ..reference._door import hold
from ._grouped_fit import GroupedFit
from ._stream_clock import read_row_times, spell_plainly
from ._stream_labels import LabelKeys
from ._stream_reports import report_replay, report_tick, warn_if_doubtful
from ._stream_rows import Rows, SeriesReader, read_rows
from ._stream_settings import Memory, NamedOptions, Settings, read_memory, read_settings
from ._stream_storage import check_state, to_format_2, to_format_3


class _Snapshot(NamedTuple):
    state: StreamState
    labels: Array | None  # That of each key, unless the keys are the labels.
    names: Names
    is_zoned: bool | None
    time_kind: TimeKind | None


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
        has decayed to 1e-60 drops out.
    span : duration or float, optional
        Fit only the rows with ``time > newest - span``. They are kept, as in a window. A duration
        is a string such as ``"30D"`` or any library's time difference. Numeric times take a number.
    halflife : duration or float, optional
        The weights halve per this much time. A group drops out once its newest row has faded to
        1e-300. `window`, `decay`, `span` and `halflife` exclude each other.
    lower, upper, total, constraints, l1, l2, penalty
        As in `grouped_nnls`. Series and frames are matched with the first named columns seen.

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
        "_is_dated",
        "_is_zoned",
        "_keys",
        "_lock",
        "_names",
        "_native",
        "_series_reader",
        "_settings",
        "_time_kind",
    )

    _migrations = (to_format_2, to_format_3)

    def __init__(
        self,
        n_features: int,
        *,
        window: int | None = None,
        decay: float = 1.0,
        span: Any = None,
        halflife: Any = None,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = math.inf,
        total: float | None = None,
        constraints: Any = None,
        l1: ArrayLike = 0.0,
        l2: ArrayLike = 0.0,
        penalty: ArrayLike = None,
    ) -> None:
        n_features = as_count(n_features, "n_features", least=1, most=2**14)
        memory = read_memory(window, decay, span, halflife)
        given = {"lower": lower, "upper": upper, "l1": l1, "l2": l2, "penalty": penalty}
        self._begin(read_settings(n_features, memory, total, constraints, given))

    def _begin(self, settings: Settings) -> None:
        self._settings, self._is_dated = settings, settings.memory.is_dated
        held = hold(lambda backend: settings.create(backend, None), entries=0)
        self._native, self._engine, self._handle = compiled(), held.engine, held.handle
        self._keys, self._series_reader = LabelKeys(), SeriesReader()
        self._names: Names = None
        self._is_zoned: bool | None = None
        self._epsilons = np.full(settings.n_features, EPSILON)  # Those the engine was told of.
        self._time_kind: TimeKind | None = None
        self._lock = fork_safe_lock()

    @property
    def n_features(self) -> int:
        return self._settings.n_features

    @property
    def window(self) -> int | None:
        return self._settings.memory.window or None

    @property
    def decay(self) -> float:
        return self._settings.memory.decay

    @property
    def span(self) -> Any:
        """A `numpy.timedelta64`, a number or None, like `halflife`."""
        return self._settings.memory.duration(self._settings.memory.span)

    @property
    def halflife(self) -> Any:
        return self._settings.memory.duration(self._settings.memory.halflife)

    @with_entrance
    def add(
        self, z: ArrayLike, p: ArrayLike, group: Any, *, weights: ArrayLike = None, time: Any = None
    ) -> None:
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
        time : time or (n,) times
            Needed by a span or a half-life, and refused otherwise. Times of pandas, NumPy, Polars
            or `datetime` in any unit, or numbers. They may repeat, and may not go back.
        """
        with self._lock:
            row, key = self._spell_plainly(z, group)
            if self._native.stream_add(self._handle, row, p, key, weights, self._spell_time(time)):
                rows = read_rows(z, p, group, weights, time, self.n_features, self._names)
                keys, times = self._admit(rows, group, time)
                self._engine.stream_add(self._handle, rows.z, rows.p, keys, rows.weights, times)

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
            rows = read_rows(z, p, group, weights, None, self.n_features, self._names)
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
        time: Any = None,
        out: Array | None = None,
    ) -> Array:
        """Add one row, solve from the last answer, and return the coefficients.

        A coefficient that the rows so far do not determine takes some feasible, optimal value.
        `out`, a float64 array of `n_features`, receives the coefficients and is returned.
        """
        with self._lock:
            row, key = self._spell_plainly(z, group)
            outcome = self._native.stream_update(
                self._handle, row, p, key, weights, self._spell_time(time), out
            )
            if type(outcome) is np.ndarray:
                return outcome
            if isinstance(outcome, Declined):
                outcome = self._read_and_update(z, p, group, weights, time, out)
        coef = report_tick(outcome) if isinstance(outcome, Tick) else outcome
        return deliver(coef, out, np.dtype(float))

    def _read_and_update(
        self, z: Any, p: Any, group: Any, weights: Any, time: Any, out: Any
    ) -> Array | Tick:
        rows = read_rows(z, p, group, weights, time, self.n_features, self._names)
        if len(rows.z) != 1:
            raise ValueError(
                f"update takes one row, got {len(rows.z)}; call replay, or add and solve"
            )
        check_answer(out, (self.n_features,), z=rows.z)
        keys, times = self._admit(rows, group, time)
        row = (rows.z[0], float(rows.p[0]), int(keys[0]), float(rows.weights[0]))
        outcome = self._engine.stream_update(self._handle, *row, times, None)
        assert not isinstance(outcome, Declined)
        return outcome

    def replay(
        self,
        Z: ArrayLike,
        p: ArrayLike,
        groups: Any,
        *,
        weights: ArrayLike = None,
        time: Any = None,
        out: Array | None = None,
    ) -> Array:
        """Call `update` with each row in turn, and return the (n, d) coefficients after each.

        The answers have the bits of that loop's, and the arguments are those of `add`. A bad value
        in any row refuses them all, and Ctrl-C leaves the stream as it was. Each kind of warning
        comes once. A row whose coefficients overflow gets NaN, with an `AccuracyWarning`.

        Examples
        --------
        >>> stream = pm.StreamingGroupedNNLS(1, span=10)
        >>> stream.replay([1, 2, 3, 4], [5, 7, 10, 13], "all", time=[0, 1, 10, 10]).round(12)
        array([[0.],
               [2.],
               [3.],
               [3.]])
        """
        with self._lock:
            outcome: Replay | Declined = Declined.WRONG_FORM
            if self._keys.table is None:
                block = (Z, p, groups, weights, self._spell_time(time))
                outcome = self._native.stream_replay(self._handle, *block, out)
            if isinstance(outcome, Declined):
                outcome = self._read_and_replay(Z, p, groups, weights, time, out)
        coefs = deliver(outcome.coefs, out, np.dtype(float))
        report_replay(outcome)
        return coefs

    def _read_and_replay(
        self, Z: Any, p: Any, groups: Any, weights: Any, time: Any, out: Any
    ) -> Replay:
        rows = read_rows(Z, p, groups, weights, time, self.n_features, self._names, "Z")
        given = {"Z": Z, "p": p, "weights": weights, "time": time}
        arrays = {name: value for name, value in given.items() if isinstance(value, np.ndarray)}
        check_answer(
            out, rows.z.shape, **({"Z": rows.z, "p": rows.p, "weights": rows.weights} | arrays)
        )
        keys, times = self._admit(rows, groups, time)
        inputs = (rows.z, rows.p, rows.weights, None if times is None else times.numbers)
        target = direct(out, None, *inputs) if out is not None and out.flags.c_contiguous else None
        outcome = self._engine.stream_replay(
            self._handle, rows.z, rows.p, keys, rows.weights, times, target
        )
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
            names, options = self._names, self._settings.options
        warn_if_doubtful(found.fit.slopes.status, found.fit.slopes.multipliers, found.is_accurate)
        by_label = Intercepts(
            by_key.values[order], labels, by_key.weights[order], is_zoned=self._is_zoned
        )
        return GroupedFit._of(replace(found.fit, intercepts=by_label), names, options=options)

    def merge(self, other: "StreamingGroupedNNLS") -> None:
        """Add the rows of `other`, which is left as it is. The options stay our own."""
        if not isinstance(other, StreamingGroupedNNLS):
            raise TypeError(f"other must be a StreamingGroupedNNLS, got {type(other).__name__}")
        self._refuse_if_forgetful("merge")
        other._refuse_if_forgetful("merge")
        if other.n_features != self.n_features:
            raise ValueError(f"other must have {self.n_features} features, got {other.n_features}")
        state, labels, names, is_zoned, _ = other._snapshot()
        with self._lock:
            if names is not None and self._names not in (None, names):
                raise ValueError(f"other must have the columns {self._names}, got {names}")
            labels = state.keys if labels is None else labels
            keys = self._assign_keys(labels, is_zoned, names, state.epsilons)
            twin = self._settings.create(self._engine, replace(state, keys=keys))
            self._engine.stream_merge(self._handle, twin)

    def _admit(self, rows: Rows, group: Any, time: Any) -> tuple[Array, Times | None]:
        """Each row's key and time. `group` is the argument that their labels came from."""
        newest = self._engine.stream_newest_time(self._handle)
        kind, times = read_row_times(
            time, len(rows.z), self._settings.memory, self._time_kind, newest
        )
        # The engine sees the type of a whole block for itself, but a frame may mix types.
        unseen = np.where(rows.epsilons > np.finfo(rows.z.dtype).eps, rows.epsilons, EPSILON)
        keys = self._assign_keys(rows.labels, rows.is_zoned, rows.names, unseen)
        self._time_kind = kind if self._is_dated else None
        if rows.has_one_label and len(keys) and rows.is_zoned in (None, self._is_zoned):
            self._keys.trust_labels_like(group)
        return np.take(keys, rows.codes), times

    def _assign_keys(
        self, labels: Array, is_zoned: bool | None, names: Names, epsilons: Array
    ) -> Array:
        """Also learns what rows with these labels tell of the columns. Any refusal comes first."""
        check_same_zoning(self._is_zoned, is_zoned, "group", "the stream")
        settings = self._settings
        if names is not None and settings.named is not None:
            settings = settings.for_columns(names)
        keys = self._keys.assign(labels, self._live_keys)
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

    def _spell_time(self, time: Any) -> Any:
        """The same for a time. A stream with dates declines None."""
        return spell_plainly(time, self._time_kind) if self._is_dated else time

    def _live_keys(self) -> Array:
        return self._engine.stream_keys(self._handle)

    def _snapshot(self) -> _Snapshot:
        with self._lock:
            state = self._engine.stream_store(self._handle)
            if self._keys.table is None:
                return _Snapshot(state, None, self._names, self._is_zoned, self._time_kind)
            labels, order = self._keys.labels_of(state.keys)
            return _Snapshot(
                state, labels[np.argsort(order)], self._names, self._is_zoned, self._time_kind
            )

    def _refuse_if_forgetful(self, action: str) -> None:
        if ways := self._settings.memory.ways():
            kind = "decay" if ways == ["decay"] else f"a {ways[0]}"
            raise ValueError(f"a stream with {kind} cannot {action}; it drops its rows by itself")

    def _describe_shortage(self, rows: Rows) -> str:
        state = self._snapshot().state
        held = dict(zip(state.keys.tolist(), state.counts[::2].tolist(), strict=True))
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
        memory = self._settings.memory.describe()
        with self._lock:
            groups = len(self._live_keys())
        return f"<StreamingGroupedNNLS: {self.n_features} features, {groups} groups, {memory}>"

    def _store(self) -> Fields:
        snapshot, settings = self._snapshot(), self._settings
        shape = {"n_features": self.n_features} | settings.memory._asdict()
        options = store_options(settings.options)
        own: Fields = {
            "labels": snapshot.labels,
            "names": snapshot.names,
            "is_zoned": snapshot.is_zoned,
            "time_kind": snapshot.time_kind,
        }
        own["named"] = None if settings.named is None else tuple(settings.named)
        return shape | options | fields_of(snapshot.state) | own

    def _restore(self, fields: Fields) -> None:
        n_features = as_count(fields["n_features"], "n_features", least=1, most=2**14)
        window, decay, span, halflife, is_dated = (fields[name] for name in Memory._fields)
        memory = read_memory(window or None, decay, span or None, halflife or None)
        memory, labels = memory._replace(is_dated=bool(is_dated)), fields["labels"]
        options = read_options(n_features, None, **restore_options(fields))
        named = None if fields["named"] is None else NamedOptions(*fields["named"])
        self._begin(Settings(n_features, memory, options, named))
        state = StreamState(**{name: fields[name] for name in StreamState.__annotations__})
        check_state(state, n_features, memory, labels)
        self._handle = self._settings.create(self._engine, state)
        if isinstance(self._handle, Declined):
            refuse_damaged("StreamingGroupedNNLS", self._handle.value)
        self._keys, self._names = LabelKeys(state.keys, labels), fields["names"]
        self._is_zoned, self._time_kind = fields["is_zoned"], fields["time_kind"]
