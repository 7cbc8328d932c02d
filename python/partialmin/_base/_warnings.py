"""The warnings that the package issues."""

import sys
import warnings
from types import FrameType

from ._public import public

# NumPy's and contextlib's decorators put their own frames between ours.
_NOT_THE_CALLER = ("partialmin", "numpy", "contextlib")


@public
class ConvergenceWarning(RuntimeWarning):
    """A solver returned a feasible point that is not an optimum."""


@public
class AccuracyWarning(RuntimeWarning):
    """An answer may have fewer correct digits than the data allows."""


@public
class FallbackWarning(RuntimeWarning):
    """A large call was beyond the compiled kernels, so the much slower reference answered it."""


def warn(message: str, category: type[Warning]) -> None:
    """Points at the line that called the package, however deep inside it this is."""
    depth = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_CALLER:
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
