"""The result of a Poisson or logit fit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..._base._public import public
from ..._base._types import Array, ArrayLike
from ..._effects._intercepts import without_undetermined
from ..._inputs._arrays import as_vector, check_finite, read_only
from ..._inputs._indexes import check_indexes
from ..._results._status import describe_stop
from ..._results._storage import Fields
from .._grouped_fit import FitBesideBlock
from ._families import FAMILIES
from ._lost_direction import LostDirection


@public
@dataclass(eq=False, repr=False)
class GLMFit(FitBesideBlock):
    """What `grouped_glm` returns. Its arrays are read-only, and it holds none of the data.

    `iterations` counts Newton's steps. `kkt` is the square of the last step's largest relative
    change to a row's predictor, which estimates the error that is left. A level whose rows were all
    dropped has intercept 0, and `predict` takes it as unseen.
    """

    __slots__ = ("_deviance", "_dropped", "_family", "_has_offset", "_loglik", "_lost")

    _family: str
    _has_offset: bool
    _loglik: float
    _deviance: float
    _dropped: dict[str, Array]
    _lost: LostDirection | None

    @property
    def family(self) -> str:
        return self._family

    @property
    def loglik(self) -> float:
        """The weighted log-likelihood, without the penalty. Dropped rows add 0 to it."""
        return self._loglik

    @property
    def deviance(self) -> float:
        """Twice the amount by which `loglik` falls short of that of a perfect fit."""
        return self._deviance

    @property
    def n_rows(self) -> int:
        """How many rows were kept."""
        return self._solution.n_rows

    @property
    def dropped_rows(self) -> Array:
        """The sorted positions of the rows that the model fits perfectly. `summary` says why."""
        return read_only(np.sort(np.concatenate([np.zeros(0, np.intp), *self._dropped.values()])))

    def predict(
        self,
        Z: ArrayLike,
        groups: ArrayLike,
        *,
        offset: ArrayLike = None,
        unseen: Literal["raise", "mean"] = "raise",
    ) -> Array:
        """Return each row's mean: its expected count, or its probability.

        Parameters
        ----------
        Z, groups
            As in `GroupedFit.predict`.
        offset : (n,) array-like or float
            Required if the fit had one. Pass 0 for the rate per unit of exposure.
        unseen : {"raise", "mean"}
            As in `GroupedFit.predict`; the mean is that of the intercepts. A row that differs from
            the kept ones as the separated ones did has no prediction either.
        """
        if offset is None and self._has_offset:
            raise ValueError(
                "this fit had an offset, so predict needs one too; pass offset=0 to leave it out"
            )
        check_indexes(Z=Z, groups=groups, offset=offset)
        z, order, eta = self._predict_linear(Z, groups, unseen)
        if offset is not None:
            eta += read_offset(offset, len(z))
        if self._lost is not None:
            is_open = self._lost.flag_undetermined(z, order, groups, unseen)
            cause = "differs from the kept rows in a direction that separation left open"
            without_undetermined(eta, is_open, unseen, cause, "Z")
        return FAMILIES[self._family].mean(eta)

    def summary(self) -> str:
        """Return a table of the coefficients, under a list of the rows that were dropped."""
        heading = [
            f"{FAMILIES[self._family].name} fit: {self.n_rows} rows, {self._describe_block()}",
            f"Log-likelihood {self.loglik:.12g}, deviance {self.deviance:.12g}",
            describe_stop(self),
            *(f"Dropped {len(rows)} row(s) {reason}" for reason, rows in self._dropped.items()),
        ]
        if self._dropped and self.unidentified:
            heading.append("The rows that are left do not identify every column")
        return self._tabulate(heading)

    def __repr__(self) -> str:
        names = ["feature_names"] * (self._names is not None)
        return self._describe("family", "coef", "loglik", *names, "status", "iterations", "kkt")

    def _store(self) -> Fields:
        return super()._store() | {
            "family": self._family,
            "has_offset": self._has_offset,
            "loglik": self._loglik,
            "deviance": self._deviance,
            "dropped": self._dropped,
            "lost": self._lost and self._lost.store(),
        }

    def _restore(self, fields: Fields) -> None:
        self._family, self._has_offset = fields["family"], fields["has_offset"]
        self._loglik, self._deviance = fields["loglik"], fields["deviance"]
        self._dropped = fields["dropped"]
        self._lost = fields["lost"] and LostDirection.restore(*fields["lost"])
        super()._restore(fields)


def read_offset(offset: ArrayLike, rows: int) -> Array:
    """One number stands for all the rows."""
    is_one = np.isscalar(offset) or getattr(offset, "shape", None) == ()
    values = as_vector(np.full(rows, offset) if is_one else offset, "offset", rows, "row")
    check_finite(values, "offset")
    return values
