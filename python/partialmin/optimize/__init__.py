"""Small tools for smooth optimisation."""

from ._schedules import BoldDriver, Constant, ExponentialDecay, InverseDecay, Schedule

__all__ = ["BoldDriver", "Constant", "ExponentialDecay", "InverseDecay", "Schedule"]

for _name in __all__:  # Pickles record a class's module, and the private ones may move.
    globals()[_name].__module__ = __name__
