"""How a failed call is reported: by an exception, or by a warning where Numba would drop that."""

import ctypes
import sys
import warnings

import numba
from numba.extending import register_jitable

from ..._base._warnings import AccuracyWarning, ConvergenceWarning, warn

UNBOUNDED, INVALID_INPUT, INACCURATE, OVERFLOW, OUT_OF_MEMORY, INFEASIBLE = 2, 3, 4, 5, 7, 9

# The thread that starts a loop takes a share of it under these threading layers. Each function
# gives 0 outside a loop.
_LOOP_PROBES = {
    "omp": ("omp_get_level", ctypes.c_int),
    "tbb": ("_ZN3tbb6detail2r115current_contextEv", ctypes.c_void_p),
}
if sys.platform == "win32":
    _LOOP_PROBES = {
        "omp": ("omp_in_parallel", ctypes.c_int),
        "tbb": (
            "?current_context@r1@detail@tbb@@YAPEAVtask_group_context@d1@23@XZ",
            ctypes.c_void_p,
        ),
    }


@register_jitable
def raise_error(status: int, message: str) -> None:
    if status <= UNBOUNDED or status == INFEASIBLE:
        raise ConvergenceWarning(message)
    if status == INACCURATE:
        raise AccuracyWarning(message)
    if status <= OVERFLOW:
        raise ValueError(message)
    if status == OUT_OF_MEMORY:
        raise MemoryError(message)
    raise RuntimeError(message)


def _library_of(layer: str) -> str | None:
    if sys.platform == "win32":  # There, a library does not offer the symbols of those it loads.
        return {"omp": "vcomp140.dll", "tbb": "tbb12.dll"}[layer]
    return sys.modules[f"numba.np.ufunc.{layer}pool"].__file__


def _is_sharing_a_loop() -> bool:
    try:
        layer = numba.threading_layer()
        name, result = _LOOP_PROBES[layer]
        pool = ctypes.CDLL(_library_of(layer))
        return bool(ctypes.CFUNCTYPE(result)((name, pool))())
    except (ValueError, KeyError, AttributeError):  # No loop has run yet, or there is no probe.
        return False


def _warn_if_parallel(cause: bytes) -> bool:
    """Whether this thread is running a parallel loop. Only a call that has failed asks."""
    is_worker = sys._getframe().f_back is None
    if not (is_worker or _is_sharing_a_loop()):
        return False
    message = f"a call failed inside a parallel loop, so any result of it is NaN: {cause.decode()}"
    try:
        warn(message, RuntimeWarning)
    except RuntimeWarning as error:  # A filter has made it an exception, which cannot get out.
        warnings.showwarning(error, RuntimeWarning, __file__, 0)
    return True


warn_if_parallel = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_char_p)(_warn_if_parallel)
