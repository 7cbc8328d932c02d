"""Lists of sparse rows, and the derivatives of their loss."""

import copy
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np

from ..._base._exchange import RankerSums
from ..._base._types import Array, Names
from ..._groups._groups import Groups
from ..._inputs._relevance import origin_rows
from ..._lists._likelihoods import Likelihood
from ..._lists._segments import segment_softmax
from .._errors import summing
from .._lists import Lists
from ._matrices import (
    Sparse,
    column_peaks,
    inner_products,
    null_part,
    scale_columns,
    scale_rows,
    shift_full_columns,
    with_values,
    without_zeros,
)


class SparseLists:
    """The rows that count towards the loss, as the ranker's `Data`.

    Full columns are shifted, so one that is constant within every list is empty. All are then
    multiplied by `units`, which bring their peaks near 1.
    """

    names: Names = None

    def __init__(self, source: Lists, x: Sparse, roundings: Array, l2: Array) -> None:
        self.source, self.width, self.roundings = source, x.shape[1], roundings
        self.loss, self.ties, self.is_listwise = source.loss, source.ties, source.is_listwise
        codes, weights = source.groups.codes, source.all_weights()
        counts = (weights > 0)[codes]
        if source.exposure is not None:
            counts &= source.exposure > 0
        self.x, self.rows = x, np.arange(source.n_rows)
        shifts = self._regroup(codes, counts)
        if self.n_rows == 0:
            raise ValueError("y must have a positive label in at least one list of positive weight")
        if not 1e-100 < self.weight < 1e100:
            raise ValueError(
                f"y times list_weights must sum to within 1e±100, got {self.weight:.3g}; "
                "rescale them"
            )
        # The floor keeps the penalty of a tiny column in range.
        peaks = np.maximum(column_peaks(self.x), 1e-30 * np.sqrt(l2))
        self.units = np.ldexp(1.0, -np.clip(np.frexp(peaks)[1], -1000, 1000))
        self.x = scale_columns(self.x, self.units)
        self._shift_squares = self.masses @ scale_columns(shifts, self.units).power(2)
        self._drop_noise()

    def split(self, parts: Array) -> Self:
        """With a list for each number in `parts`, which has one for each row."""
        other = copy.copy(self)
        other._regroup(parts, np.ones(self.n_rows, bool))
        other._drop_noise()
        return other

    def _regroup(self, codes: Array, counts: Array) -> Sparse:
        """Keeps the rows that count, of lists with a positive. Returns what each was shifted by."""
        source = self.source
        has_positive = np.bincount(codes, source.y[self.rows] > 0) > 0
        kept = np.flatnonzero(counts & has_positive[codes])
        if len(kept) < len(codes) or (codes[1:] < codes[:-1]).any():
            kept = kept[np.argsort(codes[kept], kind="stable")]
            self.x, self.rows = self.x[kept], self.rows[kept]
        sizes = np.bincount(codes[kept])
        sizes = sizes[sizes > 0]
        self.groups, self.starts = Groups.from_sizes(sizes), np.cumsum(sizes) - sizes
        self.n_rows, self.n_lists = len(kept), len(sizes)
        self.y, codes = source.y[self.rows].astype(float), self.groups.codes
        self.weights = source.all_weights()[source.groups.codes[self.rows[self.starts]]]
        self.log_exposure = np.zeros(self.n_rows)
        if source.exposure is not None:
            self.log_exposure = np.log(source.exposure[self.rows].astype(float))
        picks = self.y if source.loss == "softmax" else self.y > 0
        totals = np.bincount(codes, picks, self.n_lists)
        self.masses = self.weights * totals
        self.weight = float(self.masses.sum())
        self.exposure_term = float((self.weights[codes] * picks) @ self.log_exposure)
        self.__dict__.pop("likelihood", None)
        if source.ties == "exact" and (totals == sizes).any():  # Such lists left no choice.
            self.x = without_zeros(scale_rows(self.x, (totals < sizes)[codes]))
        self.x, shifts = shift_full_columns(self.x, self.groups)
        return shifts

    def _drop_noise(self) -> None:
        """Empties the columns that vary within the lists by no more than their rounding."""
        self.squares = with_values(self.x, self.x.data**2)
        spreads = (self.masses / self.groups.sizes)[self.groups.codes] @ self.squares
        self.is_void: Array = ~(spreads > self.roundings**2 * self._shift_squares)
        self._shift_squares = np.where(self.is_void, 0, self._shift_squares)
        if spreads[self.is_void].any():
            self.x = without_zeros(scale_columns(self.x, ~self.is_void))
            self.squares = with_values(self.x, self.x.data**2)

    @cached_property
    def likelihood(self) -> Likelihood:
        """Of `logits`, which hold the exposures. So its value is -loglik."""
        source = self.source
        return Likelihood(
            self.y, self.groups, loss=source.loss, ties=source.ties, exposure=None,
            list_weights=None if source.weights is None else self.weights,
        )  # fmt: skip

    def logits(self, coef: Array) -> Array:
        logits: Array = self.x @ coef + self.log_exposure
        return logits

    def sums(self, coef: Array, scales: Array | None, every: int) -> RankerSums | None:
        if every > 1:
            return None
        logits = self.logits(coef)
        value, slopes = self.likelihood(logits)
        # A list that stands for w copies has w gradients, each of which is 1 / w of its own.
        shares = self.weights ** (-0.5 if self.source.weights_are_counts else 0.0)
        hessian = self._hessian(logits)
        np.fill_diagonal(hessian, np.maximum(np.diag(hessian), 0))
        codes = self.groups.codes
        return RankerSums(
            loglik=-float(value),
            exposure_term=self.exposure_term,
            weight=self.weight,
            gradient=slopes @ self.x,
            hessian=(hessian + hessian.T) / 2,
            gradient_products=self.gradient_products(slopes * shares[codes], codes),
            raw_squares=self._shift_squares,
            gap_squares=np.ones(self.n_rows) @ self.squares,
        )

    def gradient_products(self, slopes: Array, codes: Array) -> Array:
        """The outer products of the gradients that the rows of each code add up to."""
        gradients = summing(slopes, codes) @ self.x
        return inner_products(gradients, gradients)

    def _hessian(self, logits: Array) -> Array:
        codes, sizes = self.groups.codes, self.groups.sizes
        if self.is_listwise or np.count_nonzero(self.y) == self.n_lists:
            chances, roots = segment_softmax(logits, self.groups), np.sqrt(self.masses)[codes]
            rows = scale_rows(self.x, roots * np.sqrt(chances))
            return inner_products(rows, rows) - self.gradient_products(roots * chances, codes)
        hessian = np.zeros((self.width, self.width))
        if self.width <= sizes.max():
            for at, unit in enumerate(np.eye(self.width)):
                hessian[at] = self.likelihood.hvp(logits, self.x @ unit) @ self.x
            return hessian
        # Lists do not interact, so one product gives a column of each list's own Hessian.
        places = np.arange(self.n_rows) - self.starts[codes]
        for place in range(sizes.max()):
            column = self.likelihood.hvp(logits, (places == place).astype(float))
            lists = np.flatnonzero(sizes > place)
            mixed = summing(column, codes)[lists] @ self.x
            hessian += inner_products(self.x[self.starts[lists] + place], mixed)
        return hessian

    def probe_dependence(self, among: Array) -> Array:
        """Flags the empty columns, and those in a dependence that involves one of `among`."""
        if not (among := among & ~self.is_void).any():
            return self.is_void
        codes = self.groups.codes
        gaps = self.x - self.x[origin_rows(self.y, codes, self.n_lists)[codes]]
        part = null_part(gaps, np.random.default_rng(0).uniform(1, 2, self.width) * among)
        is_null = np.abs(gaps @ part).max() <= 1e-8 * (peak := np.abs(part).max())
        flags: Array = self.is_void | is_null & (np.abs(part) > 1e-6 * peak)
        return flags

    def peaks(self) -> Array:
        """The columns are in range already."""
        return np.ones(self.width)

    def gather(self, task: Any) -> NoReturn:
        raise TypeError("sparse lists have no dense parts")
