"""Small tools for smooth optimisation.

Throughout, ``fun(x)`` returns the value and the gradient, as for SciPy's ``jac=True``.
"""

from ._coordinates import coordinate_descent
from ._duality import duality_gap
from ._eliminate import eliminate
from ._gradient_descent import gradient_descent
from ._optimality import Optimality, check_gradient, check_optimality
from ._result import DescentResult
from ._schedules import BoldDriver, Constant, ExponentialDecay, InverseDecay, Schedule

__all__ = [
    "BoldDriver",
    "Constant",
    "DescentResult",
    "ExponentialDecay",
    "InverseDecay",
    "Optimality",
    "Schedule",
    "check_gradient",
    "check_optimality",
    "coordinate_descent",
    "duality_gap",
    "eliminate",
    "gradient_descent",
]
