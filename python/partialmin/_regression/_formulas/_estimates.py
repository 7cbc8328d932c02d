"""The coefficients that a fit reports, and what its summary says of each."""

from typing import NamedTuple, Self

import numpy as np

from ..._base._types import Array
from ..._results._solutions import GroupedSolution
from .._standard_errors import StandardErrors
from ._restraints import Parameters


class Estimates(NamedTuple):
    names: tuple[str, ...]
    coef: Array
    stderr: Array
    covariance: Array
    is_unidentified: Array
    notes: tuple[str, ...]
    t_dof: float

    @classmethod
    def of(cls, parameters: Parameters, solution: GroupedSolution, errors: StandardErrors) -> Self:
        found = cls(
            tuple(parameters.names),
            solution.slopes.x,
            errors.stderr,
            errors.covariance,
            solution.unidentified,
            tuple(errors.gaps(solution.unidentified)),
            errors.t_dof,
        )
        if not parameters.directions.any():
            return found
        return found._add_up_steps(parameters, held_covariance(errors), errors.sides != 0)

    def _add_up_steps(self, parameters: Parameters, covariance: Array, is_held: Array) -> Self:
        """A level that ties with the one before it shares that one's error."""
        to_coef, is_step = parameters.to_coef, parameters.directions != 0
        is_lost = to_coef @ np.isnan(np.diag(covariance)) > 0
        own = np.nan_to_num(covariance)
        covariance, terms = to_coef @ own @ to_coef.T, to_coef @ np.diag(own)
        is_fixed = np.diag(covariance) <= 1e-12 * terms
        is_blank = np.where(
            is_step, is_fixed | is_lost | self.is_unidentified, np.isnan(self.stderr)
        )
        covariance[is_blank] = covariance[:, is_blank] = np.nan
        notes = list(self.notes)
        for at in np.flatnonzero(is_step & ~self.is_unidentified):
            tie = "tied with the level before" * bool(is_held[at])
            notes[at] = (
                "held at its bound" if is_fixed[at] and not is_lost[at] else tie or notes[at]
            )
        stderr = np.where(is_step, np.sqrt(np.diag(covariance)), self.stderr)
        coef = parameters.add_up_steps(self.coef)
        return self._replace(coef=coef, stderr=stderr, covariance=covariance, notes=tuple(notes))


def held_covariance(errors: StandardErrors) -> Array:
    """With 0 for a coefficient that has no error because it is fixed or absent."""
    is_fixed = np.isnan(errors.stderr) & (errors.residual_dof > 0)
    if errors.is_vanishing is not None:
        is_fixed &= ~errors.is_vanishing
    return np.where(is_fixed | is_fixed[:, None], 0.0, errors.covariance)
