"""The columns of a data frame or a dict, read one at a time and only if they are used."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._base._types import Array
from ..._groups._groups import as_groups
from ..._groups._shortcuts import take_labels
from ..._inputs import _frames, _plain_frames
from ..._inputs._columns import column_epsilons
from ..._inputs._indexes import check_indexes
from ..._inputs._labels import has_order
from ..._inputs._names import suggest


class Column:
    def __init__(self, name: Hashable, native: Any) -> None:
        self.name, self.native = name, native

    @cached_property
    def numbers(self) -> Array | None:
        """With nulls as NaN. None if it holds anything else, or is categorical."""
        if (plain := _plain_frames.numbers(self.native)) is not None:
            return plain
        if self._is_pandas_labels:
            return None
        try:
            return _frames.to_numbers(self._series, f"column {self.name!r}")
        except TypeError:
            return None

    @property
    def _is_pandas_labels(self) -> bool:
        """Narwhals takes longer to tell than a small fit takes."""
        kind = getattr(self.native, "dtype", None)
        return isinstance(kind, pd.StringDtype | pd.CategoricalDtype) and len(self.native) > 0

    @cached_property
    def _series(self) -> Any:
        return _frames.as_frame(self.native, f"column {self.name!r}")

    @cached_property
    def is_missing(self) -> Array | None:
        """None if no entry is."""
        flags: Array
        if self._is_pandas_labels:
            flags = np.asarray(self.native.array.isna())
        elif self.numbers is None:
            flags = np.asarray(self._series.is_null().to_numpy())
        elif self.numbers.dtype.kind == "f":
            flags = np.isnan(self.numbers)
        else:
            return None
        return flags if flags.any() else None

    @cached_property
    def epsilon(self) -> float:
        return float(column_epsilons(self.native, 1)[0])

    def as_pandas(self) -> Any:
        """The same series from any library. Narrow numbers are widened, lest they overflow."""
        import narwhals.stable.v2 as nw

        if (numbers := self.numbers) is not None:
            if self.is_missing is not None and self._is_rounded(numbers):
                return pd.Series(self._series.to_list(), dtype=object)
            is_exact = numbers.dtype.kind == "b" or numbers.dtype == np.uint64
            wide = numbers.dtype if is_exact else float if numbers.dtype.kind == "f" else np.int64
            return pd.Series(numbers.astype(wide, copy=False), copy=False)
        is_numpy_backed = not isinstance(getattr(self.native, "dtype", None), pd.ArrowDtype)
        if isinstance(self.native, pd.Series) and is_numpy_backed:
            return self.native.reset_index(drop=True)
        if self._series.dtype in (nw.Categorical, nw.Enum):
            return self._as_categorical()
        if self._series.dtype == nw.String:
            return pd.Series(self._series.to_numpy())
        return self._series.to_pandas().reset_index(drop=True)

    def _is_rounded(self, numbers: Array) -> bool:
        """A null turns integers into floats, which can merge long identifiers."""
        return bool((np.abs(numbers) >= 2**53).any() and self._series.dtype.is_integer())

    def _as_categorical(self) -> Any:
        codes = np.full(len(self.native), -1)
        rows = (
            np.arange(len(codes)) if self.is_missing is None else np.flatnonzero(~self.is_missing)
        )
        groups = as_groups(take_labels(self.native, rows), f"column {self.name!r}")
        codes[rows] = groups.codes
        kind = pd.CategoricalDtype(pd.Index(groups.labels), has_order(self.native, groups.labels))
        return pd.Series(pd.Categorical.from_codes(codes, dtype=kind))


class Table:
    def __init__(self, data: Any) -> None:
        self._data, self._index_names = data, ()
        self._columns: dict[Hashable, Column] = {}
        self.kind: str | None = None
        if isinstance(data, Mapping):
            self._names = list(data)
        elif isinstance(data, pd.DataFrame):
            self.kind, self._index_names = "pandas", tuple(filter(None, data.index.names))
            self._names = data.columns.tolist()
        elif (frame := _frames.as_frame(data, "data")) is None or _frames.is_series(frame):
            raise TypeError(
                f"data must be a data frame or a dict of columns, got {type(data).__name__}"
            )
        else:
            self._data, self._names, self.kind = frame, frame.columns, _frames.frame_kind(data)

    @property
    def names(self) -> list[Hashable]:
        """Those of a pandas index count too."""
        return [*self._names, *self._index_names]

    @property
    def n_rows(self) -> int:
        """Once the columns that are needed have been read."""
        if not isinstance(self._data, Mapping):
            return len(self._data)
        read = [column.native for column in self._columns.values()]
        return len(next(iter(read or self._data.values()), ()))

    def __contains__(self, name: Hashable) -> bool:
        return name in self._names or name in self._index_names or name in self._numbered

    @cached_property
    def _numbered(self) -> dict[Hashable, Hashable]:
        """A formula can spell such names only as text."""
        return {str(name): name for name in self._names if isinstance(name, int)}

    def column(self, name: Hashable, role: str = "the formula") -> Column:
        name = name if name in self._names else self._numbered.get(name, name)
        if name not in self._columns:
            if name not in self:
                advice = suggest(name, self.names)
                raise ValueError(f"{role} names {name!r}, which is no column of data; {advice}")
            if (count := self._names.count(name)) > 1:
                raise ValueError(f"data has {count} columns named {name!r}; keep one")
            self._columns[name] = Column(name, self._read(name))
        return self._columns[name]

    def _read(self, name: Hashable) -> Any:
        if isinstance(self._data, Mapping):
            return self._read_entry(name)
        if self.kind != "pandas":
            return self._data.get_column(name).to_native()
        if name in self._names:
            return self._data[name]
        return pd.Series(self._data.index.get_level_values(name), self._data.index)

    def _read_entry(self, name: Hashable) -> Any:
        """Nothing makes the entries of a dict agree with each other."""
        given = self._data[name]
        frame = _frames.as_frame(given, f"data[{name!r}]")
        shape = np.shape(given) if frame is None else frame.shape
        if len(shape) != 1:
            raise ValueError(f"data[{name!r}] must be one column, got shape {shape}")
        for other in self._columns:
            if len(self._data[other]) != len(given):
                raise ValueError(
                    f"data[{name!r}] has {len(given)} rows, but data[{other!r}] has "
                    f"{len(self._data[other])}"
                )
            check_indexes(**{f"data[{key!r}]": self._data[key] for key in (other, name)})
        return pd.Series(given, copy=False) if frame is None else frame.to_native()
