"""What a formula may call: formulaic's transforms, and a few of ours."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS, stateful_transform
from formulaic.transforms.contrasts import TreatmentContrasts


class Categories(NamedTuple):
    labels: Any
    contrasts: Any = None  # One of formulaic's, or a matrix or dict of weights.
    levels: Sequence[Any] | None = None  # Their order.
    direction: int = 0  # 1 if the coefficients must rise from level to level, and -1 if fall.
    always_contrasts: bool = False  # Even where a term would otherwise take every level.


def _categorical(
    labels: Any, contrasts: Any = None, *, levels: Sequence[Any] | None = None, ref: Any = None
) -> Categories:
    if ref is None:
        return Categories(labels, contrasts, levels)
    if contrasts is not None:
        raise ValueError("C takes either contrasts or ref")
    return Categories(labels, TreatmentContrasts(ref), levels, always_contrasts=True)


def _monotone(direction: int) -> Callable[..., Categories]:
    def mark(labels: Any, *, levels: Sequence[Any] | None = None) -> Categories:
        return Categories(labels, None, levels, direction, always_contrasts=True)

    return mark


def _ignoring_nan(transform: Callable[..., Any]) -> Any:
    """formulaic's would turn every value into NaN if one is."""

    def apply(values: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
        values = np.asarray(values, float)
        if not _state:
            transform(values[np.isfinite(values)], *arguments, _state=_state, **options)
        return transform(values, *arguments, _state=_state, **options)

    return stateful_transform(apply)


# Names that other formula languages have, and what to write here.
ADVICE = {
    "lag": "a lag must follow the units and periods, so make it a column first",
    "offset": "name the column in offset=",
    "factor": "write C(k)",
    "i": "write C(k, ref=level), or C(k, ref=level):x",
    "Q": "write the name in backticks",
    "hashed": "write C(k), or make the column an effect",
}

FUNCTIONS: dict[str, Any] = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ADVICE},
    **{name: _ignoring_nan(TRANSFORMS[name]) for name in ("center", "scale", "standardize")},
    **{name: getattr(np, name) for name in ("abs", "asinh", "floor", "log1p", "round", "sqrt")},
    **{kind.__name__: kind for kind in (bool, float, int, str)},
    "exp10": lambda values: np.power(10.0, values),
    "C": _categorical,
    "increasing": _monotone(1),
    "decreasing": _monotone(-1),
}
