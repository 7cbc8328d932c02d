"""Running NumPy code inside a JAX program.

A kernel is called as ``kernel(out, *arguments)``, with NumPy arrays in place of JAX's, and fills
`out`. It must not call JAX, which can hang.
"""

import importlib
import logging
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax

from ..._base._warnings import FallbackWarning, warn

Kernel = Callable[..., object]


def kernel_or_plain(
    kernel: Kernel,
    plain: Callable[..., Any],
    *arguments: Any,
    is_native: bool,
    vmap_method: str = "sequential",
) -> Any:
    """The kernel where the program is compiled for a CPU, and `plain` elsewhere."""
    if not is_native or (buffer_callback := _find_hook()) is None:
        return plain(*arguments)
    plain = jax.jit(plain)  # So that it is traced once.
    shapes = jax.eval_shape(plain, *arguments)

    def callback(_context: object, out: Any, *buffers: Any) -> None:
        _run(kernel, out, buffers)

    in_place = buffer_callback(callback, shapes, vmap_method=vmap_method)
    return lax.platform_dependent(*arguments, cpu=in_place, default=plain)


def on_the_host(kernel: Kernel, like: Any, *others: Any) -> Any:
    """For a kernel with no plain form, whose result has the shape of its first argument."""

    def callback(*arrays: Any) -> Any:
        out = np.empty(arrays[0].shape, arrays[0].dtype)
        _run(kernel, out, arrays)
        return out

    def by_copies(*arrays: Any) -> Any:
        shape = jax.ShapeDtypeStruct(like.shape, like.dtype)
        return jax.pure_callback(callback, shape, *arrays, vmap_method="sequential")

    return kernel_or_plain(kernel, by_copies, like, *others, is_native=True)


def _find_hook() -> Any:
    """It is experimental, so any release may move it."""
    try:
        return importlib.import_module("jax.experimental.buffer_callback").buffer_callback
    except (ImportError, AttributeError):
        warn(
            f"JAX {jax.__version__} has no jax.experimental.buffer_callback, so slower plain JAX "
            "is running in place of partialmin's kernels",
            FallbackWarning,
        )
        return None


def _run(kernel: Kernel, out: Any, arguments: Any) -> None:
    """Raising inside a callback is undefined, so any failure makes all of the result NaN."""
    out, arguments = jax.tree.map(np.asarray, (out, arguments))
    try:
        with np.errstate(all="ignore"):
            kernel(out, *arguments)
    except Exception as error:
        # A bad value is the user's, and its NaN is documented. Nothing else should pass unseen.
        level = logging.INFO if isinstance(error, ValueError) else logging.ERROR
        logging.getLogger("partialmin").log(level, "a result is NaN: %r", error)
        for array in jax.tree.leaves(out):
            array.fill(np.nan)
