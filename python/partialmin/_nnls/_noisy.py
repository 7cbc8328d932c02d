"""Least squares with bounds on a few rows that stand for many, and carry their rounding."""

from .._base._backend import compiled
from .._base._types import Array, Solution
from .._inputs._options import Options
from .._linalg._rank import SingularDirections
from ..reference._nnls import _least_squares as reference
from ._single import check_representable


def solve_noisy(root: Array, noise: Array, options: Options) -> tuple[Solution, Array]:
    """`root` is [Z p], and `noise` the error of each column. Also flags the unidentified ones."""
    unidentified = SingularDirections(root[:, :-1], noise[:-1]).dependent()
    solution: Solution | None = None
    if not unidentified.any():
        solution = compiled().nnls(root[:, :-1], root[:, -1], None, *options)
    if solution is None:
        solution, _ = reference.nnls_noisy(root, noise, options.lower, options.upper, options.l2)
    check_representable(solution[0], "Z", "p")
    return solution, unidentified
