"""Free blocks of variables beyond one factor: several fixed effects, or any matrix."""

from ._calls import apply_block, as_block, eliminate_or_warn
from ._fit import fit_block, reduce_rows
from ._fixed_effects import FixedEffects
from ._projector import Projector
from ._standard_errors import estimate_errors, read_clusters

__all__ = [
    "FixedEffects",
    "Projector",
    "apply_block",
    "as_block",
    "eliminate_or_warn",
    "estimate_errors",
    "fit_block",
    "read_clusters",
    "reduce_rows",
]
