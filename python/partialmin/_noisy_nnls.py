"""Least squares with bounds on a few rows that stand for many, and carry their rounding."""

from ._backend import compiled
from ._nnls import check_representable
from ._singular import SingularDirections
from ._solver_options import Options
from ._types import Array, Solution
from .reference import _least_squares as reference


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
