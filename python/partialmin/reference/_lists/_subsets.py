"""The exact conditional logit: the chance of a list's positives among all subsets of their size.

Sums over subsets are kept as logarithms, and lists of one shape are handled together.
"""

import numpy as np

from ..._base._types import Array

# The logarithm of an empty sum. It is finite, so that differences of logarithms are never NaN.
_EMPTY = -1e305


def _log_sums(taken: Array, left: Array, count: int) -> Array:
    """[i, list, j] is the log of the sum over the subsets of j - 1 of the first i items."""
    logs = np.full((len(taken) + 1, taken.shape[1], count + 2), _EMPTY)
    logs[0, :, 1] = 0
    for i, (take, leave) in enumerate(zip(taken[..., None], left[..., None], strict=True)):
        logs[i + 1, :, 1:] = np.logaddexp(logs[i, :, :-1] + take, logs[i, :, 1:] + leave)
    return logs


def _expit(logits: Array) -> Array:
    chances: Array = np.exp(-np.logaddexp(0, -logits))
    return chances


def _means(logs: Array, gaps: Array, vectors: Array) -> Array:
    """The mean sum of `vectors` over those subsets, less its sum over the items above the pivot."""
    means = np.zeros((*logs.shape, vectors.shape[-1]))
    for i, (gap, vector) in enumerate(zip(gaps[..., None], vectors[:, :, None], strict=True)):
        logits = (gap + (logs[i, :, :-1] - logs[i, :, 1:]))[..., None]
        is_above = gap[..., None] > 0
        means[i + 1, :, 1:] = _expit(logits) * (means[i, :, :-1] + vector * ~is_above)
        means[i + 1, :, 1:] += _expit(-logits) * (means[i, :, 1:] - vector * is_above)
    return means


class _Batch:
    """Arrays have a row per item and a column per list. The last `count` rows are the positives."""

    def __init__(self, scores: Array, count: int) -> None:
        self._count = count
        self._gaps = gaps = np.clip(scores - np.sort(scores, axis=0)[-count], -1e290, 1e290)
        taken, left = np.minimum(gaps, 0), np.minimum(-gaps, 0)
        self._before = _log_sums(taken, left, count)
        self._after = _log_sums(taken[::-1], left[::-1], count)
        given = [np.logaddexp.reduce(self._join(self._before, self._after, z), 2) for z in (1, 0)]
        self.logits = gaps + (given[0] - given[1])

    def _join(self, before: Array, after: Array, is_taken: int) -> Array:
        """For each item, the ways to share the other picks between those before and after it."""
        sizes = slice(1, self._count + 2 - is_taken)
        joined: Array = before[:-1, :, sizes] + after[-2::-1, :, sizes][:, :, ::-1]
        return joined

    def losses(self) -> Array:
        """By the chain rule: each positive is taken, given how many of those up to it are."""
        losses, sizes = np.zeros(self._gaps.shape), np.arange(1, self._count + 1)
        at = len(losses) - self._count - 1 + sizes
        odds = self._before[at, :, sizes] - self._before[at, :, sizes + 1]
        losses[at] = np.logaddexp(0, -self._gaps[at] - odds)
        return losses

    def gradient(self) -> Array:
        count = self._count
        return np.concatenate([_expit(self.logits[:-count]), -_expit(-self.logits[-count:])])

    def diagonal(self) -> Array:
        diagonal: Array = _expit(self.logits) * _expit(-self.logits)
        return diagonal

    def products(self, vectors: Array) -> Array:
        """An item's variance, times the change in the mean sum if it is taken rather than left."""
        before = _means(self._before, self._gaps, vectors)
        after = _means(self._after, self._gaps[::-1], vectors[::-1])
        change = vectors.copy()
        for is_taken, sign in ((1, 1), (0, -1)):
            logs = self._join(self._before, self._after, is_taken)
            chances = np.exp(logs - logs.max(axis=2, keepdims=True))
            chances *= sign / chances.sum(axis=2, keepdims=True)
            change += np.einsum("ilj,iljh->ilh", chances, self._join(before, after, is_taken))
        products: Array = self.diagonal()[..., None] * change
        return products


class Subsets:
    """Items come sorted by list, with the positives last."""

    def __init__(self, scores: Array, is_positive: Array, codes: Array) -> None:
        self._size = len(scores)
        _, starts, sizes = np.unique(codes, return_index=True, return_counts=True)
        counts = np.add.reduceat(is_positive.astype(int), starts)
        self._batches: list[tuple[Array, int, _Batch]] = []
        for size, count in np.unique(np.c_[sizes, counts][counts < sizes], axis=0):
            rows = starts[(sizes == size) & (counts == count)] + np.arange(size)[:, None]
            # To pick the negatives by the negated scores is the same, and cheaper if they are few.
            sign = -1 if 2 * count > size else 1
            batch = _Batch(sign * scores[rows[::sign]], min(count, size - count))
            self._batches.append((rows[::sign], sign, batch))

    def losses(self) -> Array:
        """Terms that sum to each list's loss."""
        losses = np.zeros(self._size)
        for rows, _, batch in self._batches:
            losses[rows] = batch.losses()
        return losses

    def gradient(self) -> Array:
        gradient = np.zeros(self._size)
        for rows, sign, batch in self._batches:
            gradient[rows] = sign * batch.gradient()
        return gradient

    def diagonal(self) -> Array:
        diagonal = np.zeros(self._size)
        for rows, _, batch in self._batches:
            diagonal[rows] = batch.diagonal()
        return diagonal

    def products(self, vectors: Array) -> Array:
        products = np.zeros(vectors.shape)
        for rows, _, batch in self._batches:
            products[rows] = batch.products(vectors[rows])
        return products
