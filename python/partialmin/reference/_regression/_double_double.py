"""Numbers of about 32 digits: arrays whose first axis holds a high part and a low part."""

import numpy as np

from ..._base._types import Array


def widen(values: Array | float) -> Array:
    return np.array([values, np.zeros_like(values)], float)


def _exact_sum(a: Array, b: Array) -> Array:
    total = a + b
    from_b = total - a
    return np.array([total, (a - (total - from_b)) + (b - from_b)])


def _split(a: Array) -> tuple[Array, Array]:
    head = (2**27 + 1) * a - ((2**27 + 1) * a - a)
    return head, a - head


def add(a: Array, b: Array) -> Array:
    high, low = _exact_sum(a[0], b[0])
    return _exact_sum(high, low + (a[1] + b[1]))


def multiply(a: Array, b: Array) -> Array:
    (a_head, a_tail), (b_head, b_tail), high = _split(a[0]), _split(b[0]), a[0] * b[0]
    low = (((a_head * b_head - high) + a_head * b_tail) + a_tail * b_head) + a_tail * b_tail
    return _exact_sum(high, low + (a[0] * b[1] + a[1] * b[0]))


def divide(a: Array, b: Array) -> Array:
    quotient = a[0] / b[0]
    return _exact_sum(quotient, add(a, -multiply(b, widen(quotient)))[0] / b[0])


def outer(a: Array, b: Array) -> Array:
    return multiply(a[:, :, None], b[:, None, :])
