"""Least squares with bounds on a few rows that stand for many, and carry their rounding."""

from .._base._types import Array
from .._inputs._options import Options
from .._linalg._rank import Directions
from .._results._solutions import NoisySolution
from .._results._status import check_solution
from ..reference._door import answer


def solve_noisy(root: Array, noise: Array, options: Options) -> NoisySolution:
    """`root` is [Z p], and `noise` the error of each column."""
    z, p, noise = root[:, :-1], root[:, -1], noise[:-1]
    unidentified = Directions.of_rows(z, noise).dependent()
    if unidentified.any():
        found = answer(lambda on: on.nnls_noisy(z, p, noise, **options), entries=z.size)
        slopes, rows = found.slopes, options["constraints"]
        if options["total"] is not None or (rows is not None and (rows.lb == rows.ub).any()):
            unidentified &= found.unidentified  # Only the solver's flags allow for equalities.
    else:
        slopes = answer(lambda on: on.nnls(z, p, None, **options), entries=z.size)
    check_solution(slopes, "Z", "p")
    return NoisySolution(slopes, unidentified)
