"""A Poisson or logit fit, from checked arrays to its errors: the rows to drop, and then Newton."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._base._progress import steps
from ..._base._types import Array, Names
from ..._base._warnings import ConvergenceWarning, warn
from ..._effects._block import Block
from ..._inputs._options import Options
from ..._results._solutions import GroupedSolution
from ..._results._status import Status, warn_not_converged
from ...reference._door import engine
from .._block_fit import Reduced
from .._covariances import Scheme
from .._errors_in_memory import errors_of_reduced
from .._standard_errors import StandardErrors, warn_if_vanishing
from ._families import Family
from ._levels import flag_idle_levels
from ._lost_direction import LostDirection
from ._newton import Newton
from ._rows import KeptRows
from ._separation import flag_separated

SEPARATED = "separated by a combination of columns or effects"


class GLMSolution(NamedTuple):
    """All but `dropped` and `is_kept` concern the kept rows."""

    solution: GroupedSolution
    errors: StandardErrors | None
    dropped: dict[str, Array]  # Sorted positions, by a reason that can follow "3 rows".
    is_kept: Array
    means: Array
    loglik: float
    deviance: float
    # Of the last step. Its block has the working weights, and its effects are those of the
    # features as they were given, and of the working response less the offset.
    reduced: Reduced
    # If rows were dropped and some column is unidentified, but none was left out as collinear.
    lost: LostDirection | None


@np.errstate(all="ignore")
def fit_glm(
    family: Family,
    z: Array,
    y: Array,
    block: Block,
    offset: Array | None,
    options: Options,
    scheme: Scheme | None,
    *,
    names: Names,
    epsilons: Array,
    collinear_tol: float | None = None,
    drops_singletons: bool = False,
    progress: bool = False,
    function: str,
) -> GLMSolution:
    """Minimises -loglik + sum(l2 coef^2) / 2, and warns in the name of `function`.

    `block` holds the prior weights. `z` and `offset` must be finite, and `y` valid. With
    `collinear_tol`, the later of collinear columns are absent, and alone are unidentified.
    """
    offset = None if offset is None else np.ascontiguousarray(offset, float)
    rows = KeptRows(z, epsilons, None, np.require(y, float, ["C", "A"]), offset, block)
    ledger = _Ledger(len(y))
    ticks = iter(steps(None, progress, function))
    next(ticks)  # A step counts once the next is asked for.
    while True:
        rows = ledger.drop(rows, flag_idle_levels(family, rows, drops_singletons))
        newton = Newton(family, rows, options, collinear_tol)
        if (is_separated := _descend(newton, family, rows, ticks)) is None:
            break
        del newton  # Its table is as large as the data.
        rows = ledger.drop(rows, {SEPARATED: is_separated})
    del ticks

    solution, reduced, errors = newton.solution(), newton.reduced, None
    means, options = np.empty(len(rows.y)), newton.options
    deviance, saturated = engine().glm_judge(
        family.is_logit, rows.y, rows.block.weights, newton.eta, means
    )
    lost = newton.lost_direction() if ledger.dropped and collinear_tol is None else None
    del newton
    if scheme is not None:
        kept = scheme if rows.positions is None else scheme.take(ledger.is_kept)
        errors = errors_of_reduced(kept, reduced, solution, options, is_likelihood=True)
        warn_if_vanishing(errors, names)
    if solution.slopes.status is not Status.INFEASIBLE and not reduced.removal.converged.all():
        warn(f"{function}: {block._unconverged()}", ConvergenceWarning)
    elif solution.slopes.status:
        warn_not_converged(function, solution.slopes)
    loglik = saturated - deviance / 2
    return GLMSolution(
        solution, errors, ledger.dropped, ledger.is_kept, means, loglik, deviance, reduced, lost
    )


def _descend(newton: Newton, family: Family, rows: KeptRows, ticks: Iterator[int]) -> Array | None:
    """Runs to the end, or else flags the separated rows. Most fits refute those for free."""
    while newton.status is None and not newton.is_slow:
        newton.step()
        next(ticks)
    if newton.status is not Status.INFEASIBLE and (doubtful := newton.flag_doubtful()) is not None:
        is_separated = flag_separated(rows, family.sides(rows.y), doubtful, newton.options)
        if is_separated.any():
            return is_separated
    while newton.status is None:
        newton.step()
        next(ticks)
    return None


class _Ledger:
    """Which rows have been dropped, and why."""

    def __init__(self, n_rows: int) -> None:
        self.dropped: dict[str, Array] = {}
        self.is_kept = np.ones(n_rows, bool)

    def drop(self, rows: KeptRows, flags_by_reason: dict[str, Array]) -> KeptRows:
        for reason, flags in flags_by_reason.items():
            positions = rows.among_all(flags)
            self.is_kept[positions] = False
            if reason in self.dropped:
                positions = np.sort(np.append(self.dropped[reason], positions))
            self.dropped[reason] = positions
        stays = self.is_kept if rows.positions is None else self.is_kept[rows.positions]
        if not (stays if rows.is_live is None else stays & rows.is_live).any():
            raise ValueError(self._describe_emptiness())
        return rows.take(stays) if flags_by_reason else rows

    def _describe_emptiness(self) -> str:
        if not self.dropped:
            return "there is no row with a positive weight to fit"
        counts = "; ".join(f"{len(rows)} {reason}" for reason, rows in self.dropped.items())
        way_out = "l2 or bounds keep coefficients finite, and fewer effects may leave some rows"
        return f"no row is left, since the model fits them all perfectly ({counts}); {way_out}"
