"""Arithmetic on tall tables, with a number for each column."""

import numpy as np

from ..._base._types import Array


def columns_dot(a: Array, b: Array) -> Array:
    products: Array = np.einsum("ij,ij->j", a, b)
    return products


def columns_mix(a: Array, kept: Array, b: Array, added: Array) -> None:
    a *= kept
    a += b * added
