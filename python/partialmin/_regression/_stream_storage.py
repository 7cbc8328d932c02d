"""A stream's stored state: its earlier formats, and what a sound one looks like."""

from typing import Any

import numpy as np

from .._base._exchange import StreamState, fields_of
from .._base._types import EPSILON
from .._results._storage import Fields, refuse_damaged
from ._stream_settings import Memory


def to_format_2(fields: Fields) -> None:
    epsilons = np.full(np.shape(fields["start"]), EPSILON)
    fields.update(epsilons=epsilons, is_zoned=None, bound_names={})


def to_format_3(fields: Fields) -> None:
    """Each group's age in rows becomes a time, counted back from a present of 0."""
    counts = fields["counts"]
    if np.ndim(counts) != 1 or len(counts) % 3:
        refuse_damaged("StreamingGroupedNNLS", "its arrays do not fit together")
    counts = np.reshape(counts, (-1, 3))
    times = np.zeros((1 + len(counts), 2))
    times[1:, 0] -= counts[:, 2]
    fields.update(counts=counts[:, :2].ravel(), times=times.ravel())
    fields.update(span=0, halflife=0, is_dated=False, time_kind=None)
    bounds = fields.pop("bound_names")
    fields["named"] = (next(iter(bounds.values())), list(bounds), []) if bounds else None


def check_state(state: StreamState, features: int, memory: Memory, labels: Any) -> None:
    """Refuse a state that no stream of this shape could have reached."""

    def require(condition: object, fault: str) -> None:
        if not condition:
            refuse_damaged("StreamingGroupedNNLS", fault)

    arrays = fields_of(state)
    del arrays["has_spoiled_mean"]
    for name, array in arrays.items():
        dtype = np.int64 if name in ("keys", "counts", "row_keys") else np.float64
        is_vector = isinstance(array, np.ndarray) and array.ndim == 1 and array.dtype == dtype
        require(is_vector and np.isfinite(array).all(), f"{name} is not a finite vector of {dtype}")
    width, count, held = features + 1, len(state.keys), len(state.row_keys)
    sizes = {
        "scatter": 2 * (2 * width + 1) * width,
        "counts": 2 * count,
        "times": 2 * (1 + count + (held if memory.span else 0)),
        "moments": (3 + 2 * width) * count,
        "rows": held * (width + 1),
        "start": features,
        "epsilons": features,
    }
    fit_together = all(len(arrays[name]) == size for name, size in sizes.items())
    require(fit_together, "its arrays do not fit together")
    require((state.keys[1:] > state.keys[:-1]).all(), "its groups are out of order")
    require(labels is None or len(set(labels)) == len(labels) == count, "its labels do not fit")

    rows, weighted = state.counts.reshape(-1, 2).T
    possible = (weighted >= 0) & (weighted <= rows) & (rows > 0) & (rows < 2**62 / max(count, 1))
    possible &= state.moments[:: 3 + 2 * width] >= 0
    require(possible.all(), "a group has impossible counts or weights")
    keys, tallies = np.unique(state.row_keys, return_counts=True)
    tallied = np.array_equal(keys, state.keys) and np.array_equal(tallies, rows)
    fits = tallied if memory.span or (memory.window and held <= memory.window) else held == 0
    require(fits, "its window does not match its groups")
    require((state.rows[width :: width + 1] >= 0).all(), "a row has a negative weight")

    now, *times = (tuple(parts) for parts in state.times.reshape(-1, 2).tolist())
    last_times, row_times = times[:count], times[count:]
    in_order = row_times == sorted(row_times) and row_times[-1:] in ([], [now])
    fades = memory.decay < 1 or memory.halflife
    require(in_order and not (fades and max(last_times, default=now) > now), "its times go back")
