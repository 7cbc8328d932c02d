"""The arguments that choose a covariance: which rows' errors may be correlated with which."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias, get_args

from .._base._scalars import as_count
from .._base._types import Array, ArrayLike, Names
from .._groups._derived import take_rows
from .._groups._groups import Groups, as_groups
from .._groups._tables import is_table, read_factors
from .._inputs._indexes import check_indexes
from ._periods import read_periods

Cov: TypeAlias = Literal["classical", "robust", "cluster", "newey-west", "driscoll-kraay"]

OVER_TIME = ("newey-west", "driscoll-kraay")
_USED_BY = {
    "clusters": ("cluster",),
    "unit": OVER_TIME,
    "time": OVER_TIME,
    "lags": OVER_TIME,
}
_MOST_LAGS = 10**9  # A unit's number times its periods and lags then fits in 63 bits.


@dataclass(frozen=True)
class Scheme:
    kind: str
    clusters: tuple[Groups, ...] = ()
    unit: Groups | None = None
    time: Groups | None = None  # Its groups come in the order of time.
    lags: int | None = None  # None leaves them to the number of periods.
    names: Names = None  # Of the clusterings.

    def take(self, rows: Array) -> Self:
        """For the flagged rows. Labels that lose all their rows count for nothing."""
        return replace(
            self,
            clusters=tuple(take_rows(of, rows) for of in self.clusters),
            unit=None if self.unit is None else take_rows(self.unit, rows),
            time=None if self.time is None else take_rows(self.time, rows),
        )


def check_cov(cov: str | None, **given: Any) -> None:
    """That those of `clusters`, `unit`, `time` and `lags` are given which `cov` needs and uses."""
    if cov is not None and not (isinstance(cov, str) and cov in get_args(Cov)):
        raise ValueError(
            "cov must be 'classical', 'robust' or 'cluster', or for errors that are correlated "
            f"over time 'newey-west' or 'driscoll-kraay', got {cov!r}"
        )
    if cov == "cluster" and given.get("clusters") is None:
        raise ValueError("cov='cluster' needs clusters, one label per row")
    for name, value in given.items():
        if value is not None and cov not in _USED_BY[name]:
            users = " or ".join(map(repr, _USED_BY[name]))
            raise ValueError(f"{name} is used only with cov={users}, but cov is {cov!r}")
    if cov in OVER_TIME and given.get("time") is None:
        raise ValueError(f"cov={cov!r} needs time, the period of each row")


def read_scheme(
    cov: str | None,
    *,
    clusters: ArrayLike = None,
    unit: ArrayLike = None,
    time: ArrayLike = None,
    lags: int | None = None,
    rows: int,
    paired_with: Mapping[str, object] | None = None,
) -> Scheme | None:
    """What depends on the weights, such as a single cluster, is refused with the errors.

    The pandas indexes in a list or dict of clusterings are checked against those of `paired_with`.
    """
    check_cov(cov, clusters=clusters, unit=unit, time=time, lags=lags)
    if cov is None:
        return None
    if cov == "cluster":
        if not is_table(clusters):
            return Scheme(cov, (read_covering(clusters, "clusters", rows),))
        factors = read_factors(clusters, "clusters")
        if isinstance(clusters, Mapping | list | tuple):
            check_indexes(**(paired_with or {}), clusters=factors.row_index)
            if len(factors.groups) == rows != factors.groups[0].n_rows:
                raise ValueError(
                    "clusters is a list of rows, but must list clusterings; pass an (n, k) array "
                    "for several ways, or pandas.Series(tuples) for one composite label per row"
                )
        ways = tuple(read_covering(way, "clusters", rows) for way in factors.groups)
        return Scheme(cov, ways, names=factors.names)
    if cov not in OVER_TIME:
        return Scheme(cov)
    check_indexes(unit=unit, time=time)
    units = None if unit is None else read_covering(unit, "unit", rows)
    return Scheme(
        cov,
        unit=units if cov == "newey-west" else None,  # Driscoll and Kraay sum over them.
        time=read_covering(read_periods(time), "time", rows),
        lags=None if lags is None else as_count(lags, "lags", most=_MOST_LAGS),
    )


def read_covering(labels: ArrayLike, name: str, rows: int) -> Groups:
    groups = as_groups(labels, name)
    if groups.n_rows != rows:
        raise ValueError(f"{name} covers {groups.n_rows} rows, but Z has {rows}")
    return groups
