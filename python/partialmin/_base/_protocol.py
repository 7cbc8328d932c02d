"""What a backend offers. Only type checkers and tests import this.

The extension takes arguments in any form, and declines those that it cannot use. The reference
takes checked ones alone. Functions that cannot decline are called only with checked arguments.
"""

from typing import Any, Protocol, TypeAlias, Unpack

from .._inputs._options import Options
from .._results._batch import BatchResult
from .._results._solutions import (
    GramResult,
    GroupedSolution,
    NNLSResult,
    NoisySolution,
    Replay,
    StreamSolution,
    SummedSolution,
    Tick,
)
from ._backend import Declined
from ._exchange import (
    Cells,
    ColumnOp,
    KnownLabels,
    LabelledPartition,
    LevelSums,
    Metric,
    Partition,
    RankerSlope,
    RankerSums,
    Refusal,
    RowSums,
    Rule,
    SparseCholesky,
    SparseRows,
    StreamState,
    Times,
)
from ._types import Array, Reduction

_Optional: TypeAlias = Array | None
_Factors: TypeAlias = tuple[Partition, ...]


class Backend(Protocol):
    # Groups.

    def factorize(self, keys: Array, /) -> Partition | Declined: ...
    def from_codes(self, codes: Array, n_groups: int, /) -> Partition | Declined: ...
    def from_offsets(self, offsets: Array, /) -> Partition | Declined: ...
    def group_means(
        self, z: Array, groups: Partition, weights: _Optional, out: _Optional, /
    ) -> Array | Declined: ...
    def project(
        self, z: Array, groups: Partition, weights: _Optional, out: _Optional, /
    ) -> Array | Declined: ...
    def demean(
        self, z: Array, groups: Partition, weights: _Optional, out: _Optional, /
    ) -> Array | Declined: ...

    # Linear algebra.

    def sum_about_one_shift(
        self, a: Array | tuple[Array, ...], b: Array, groups: Partition, weights: _Optional, /
    ) -> RowSums | Declined:
        """As `sum_rows`, of a matrix or its columns. Out of range if many digits would cancel."""

    def sum_rows(
        self, a: Array, b: Array, groups: Partition | None, weights: _Optional, as_triangle: bool, /
    ) -> RowSums | Declined:
        """Of the rows [a b]. Without groups they are not centred."""

    def sum_scores(
        self,
        a: Array,
        b: Array,
        weights: _Optional,
        groups: Partition | None,
        shifts: _Optional,
        offsets: _Optional,
        coefficients: Array,
        scales: Array,
        clusters: Partition | None,
        places: Array | None,
        width: int,
        as_triangle: bool,
        /,
    ) -> Array:
        """A centred row's score is ``weight * ([a b] @ coefficients) * a * scales``.

        Gives each cluster's sum, or without clusters the scores' Gram matrix or triangle. If the
        clusters have `places`, in order, gives that of their sums, with each pair weighted
        by ``max(0, 1 - distance / width)``.
        One row of `shifts` serves all the groups, and then `offsets` may be those of `b` alone.
        """

    # Segment operations.

    def segment_columns(
        self, op: ColumnOp, x: Array, upstream: _Optional, lists: Partition, out: _Optional, /
    ) -> Array | Declined:
        """On each column of `x`. Only a backward pass has `upstream`, of x's shape and type."""

    # Lists. The extension also takes an array of raw integer ids as `lists`.

    def segment_logsumexp(
        self, x: Array, lists: Partition, exposure: _Optional, out: _Optional, /
    ) -> Array | Declined: ...
    def segment_softmax(
        self, x: Array, lists: Partition, exposure: _Optional, out: _Optional, /
    ) -> Array | Declined: ...
    def segment_log_softmax(
        self, x: Array, lists: Partition, exposure: _Optional, out: _Optional, /
    ) -> Array | Declined: ...
    def optimal_u(
        self, x: Array, lists: Partition, exposure: _Optional, out: _Optional, /
    ) -> Array | Declined: ...
    def listwise_loss(
        self,
        scores: Array,
        labels: Array,
        lists: Partition,
        vector: _Optional,
        exposure: _Optional,
        list_weights: _Optional,
        reduction: Reduction,
        known: KnownLabels | None,
        out: _Optional,
        /,
    ) -> tuple[Any, Array] | Declined: ...
    def listwise_hessian_diagonal(
        self,
        scores: Array,
        labels: Array,
        lists: Partition,
        vector: _Optional,
        exposure: _Optional,
        list_weights: _Optional,
        reduction: Reduction,
        known: KnownLabels | None,
        out: _Optional,
        /,
    ) -> Array | Declined: ...
    def listwise_hvp(
        self,
        scores: Array,
        labels: Array,
        lists: Partition,
        vector: _Optional,
        exposure: _Optional,
        list_weights: _Optional,
        reduction: Reduction,
        known: KnownLabels | None,
        out: _Optional,
        /,
    ) -> Array | Declined: ...
    def flattened_loss(
        self,
        scores: Array,
        labels: Array,
        list_id: Array,
        u: Array,
        sizes: _Optional,
        totals: _Optional,
        exposure: _Optional,
        list_weights: _Optional,
        linear_above: float | None,
        reduction: Reduction,
        sparse: bool,
        grad: _Optional,
        grad_u: _Optional,
        /,
    ) -> tuple[Any, Array, Array] | Declined: ...
    def rank_lists(self, labels: Array, lists: Partition, /) -> tuple[Array, Array]:
        """The rows by list and rising label, and flags there for each positive label's first."""

    def ranked_loss(
        self,
        scores: Array,
        order: Array,
        opens: Array,
        lists: Partition,
        rule: Rule,
        list_weights: _Optional,
        out: _Optional,
        /,
    ) -> tuple[Array, Array]:
        """Each list's weighted loss, and the gradient. All the arrays given are contiguous."""

    def ranked_hessian_diagonal(
        self,
        scores: Array,
        order: Array,
        opens: Array,
        lists: Partition,
        rule: Rule,
        list_weights: _Optional,
        /,
    ) -> Array: ...

    def ranked_hvp(
        self,
        scores: Array,
        order: Array,
        opens: Array,
        lists: Partition,
        rule: Rule,
        list_weights: _Optional,
        vectors: Array,
        /,
    ) -> Array:
        """`vectors` is a float64 matrix in C order, and so is the result."""

    def measure_lists(
        self,
        scores: Array,
        labels: Array,
        lists: Partition,
        metric: Metric,
        cutoff: int,
        averages_ties: bool,
        /,
    ) -> Array | Declined: ...

    # Least squares. The reference's answer to a problem that overflows is not finite.

    def nnls(
        self, a: Array, b: Array, weights: _Optional, /, **options: Unpack[Options]
    ) -> NNLSResult | Declined: ...
    def nnls_gram(
        self, h: Array, c: Array, /, **options: Unpack[Options]
    ) -> GramResult | Declined: ...
    def nnls_noisy(
        self, a: Array, b: Array, noise: Array, /, **options: Unpack[Options]
    ) -> NoisySolution | Declined:
        """`noise` is the norm of the error in each column of `a`."""

    def nnls_batch(
        self,
        a: Array,
        targets: Array,
        weights: _Optional,
        own: dict[str, Array],
        /,
        **options: Unpack[Options],
    ) -> BatchResult | Declined:
        """`own` has the options that differ by problem, each with a row or entry for each."""

    def solver_create(self, a: Array, weights: _Optional, /, **options: Unpack[Options]) -> Any:
        """A handle, or a `Declined`."""

    def solver_solve(self, handle: Any, b: Array, out: _Optional, /) -> NNLSResult | Declined: ...
    def solver_start(self, handle: Any, /) -> _Optional:
        """Where the next solve will start, unless that is cold."""

    # Effects. The levels of several factors are numbered one factor after another.

    def sum_levels(self, rows: Array, factors: _Factors, weights: _Optional, /) -> LevelSums: ...
    def subtract_levels(self, rows: Array, factors: _Factors, effects: Array, /) -> None: ...
    def pass_terms(
        self,
        count: int,
        rows: _Optional,
        sources: tuple[tuple[Partition, _Optional], ...],
        effects: Array,
        targets: tuple[tuple[Partition, _Optional], ...],
        weights: _Optional,
        out: _Optional,
        /,
    ) -> LevelSums:
        """Sums into the targets `count` rows, or zeros, less the sources times the effects."""

    def connect_levels(self, factors: _Factors, weights: _Optional, /) -> Array:
        """Each level's connected set. Rows of weight 0 connect nothing."""

    def peel_singletons(self, factors: _Factors, weights: _Optional, /) -> Array:
        """The rows of some weight that are alone in a level once other such rows have gone."""

    def columns_dot(self, a: Array, b: Array, /) -> Array: ...
    def columns_mix(self, a: Array, kept: Array, b: Array, added: Array, /) -> None:
        """Sets `a` to ``a * kept + b * added``, which have a multiplier for each column."""

    def cells_lay_out(self, factors: _Factors, weights: _Optional, /) -> Any:
        """Serves any weights with the same zeros."""

    def cells_create(self, layout: Any, weights: _Optional, /) -> Cells: ...
    def cells_sample(self, handle: Any, /) -> list[SparseCholesky]:
        """Triangles whose inverses add up to about that of the complement."""

    def cells_multiply(self, handle: Any, x: Array, /) -> Array: ...
    def cells_gather(
        self, handle: Any, z: Array, weights: _Optional, centres: Array, /
    ) -> LevelSums:
        """Of `z` less its group means, whose two terms it writes side by side in `centres`."""

    def cells_subtract(
        self, handle: Any, factors: _Factors, z: Array, centres: Array, x: Array, out: Array, /
    ) -> None:
        """Takes from `z` the effects `x` and then the group means, to which `centres` change."""

    def cells_cost_to_form(self, handle: Any, widest: int, /) -> int: ...
    def cells_form(self, handle: Any, widest: int, most: int, /) -> SparseRows | Declined:
        """Groups of over `widest` cells may be left out. Over `most` entries are out of range."""

    def cholesky_create(
        self, matrix: SparseRows, sizes: Array, most_steps: int, most_entries: int, /
    ) -> SparseCholesky: ...
    def cholesky_solve(self, handle: Any, b: Array, /) -> Array: ...

    # Regression.

    def grouped_nnls(
        self,
        z: Array,
        p: Array,
        groups: Partition | Array,
        weights: _Optional,
        /,
        **options: Unpack[Options],
    ) -> GroupedSolution | Declined:
        """The intercepts have labels only if `groups` is raw labels, which the extension takes."""

    def grouped_nnls_with_sums(
        self,
        z: Array,
        p: Array,
        groups: Partition,
        weights: _Optional,
        /,
        **options: Unpack[Options],
    ) -> SummedSolution | Declined: ...
    def stream_create(
        self,
        features: int,
        window: int,
        decay: float,
        span: float,
        halflife: float,
        state: StreamState | None,
        /,
        **options: Unpack[Options],
    ) -> Any:
        """A handle, or a `Declined`."""

    def stream_store(self, handle: Any, /) -> StreamState: ...
    def stream_keys(self, handle: Any, /) -> Array: ...
    def stream_add(
        self, handle: Any, z: Array, p: Array, keys: Array, weights: Array, times: Times | None, /
    ) -> Declined | None: ...
    def stream_remove(
        self, handle: Any, z: Array, p: Array, keys: Array, weights: Array, /
    ) -> Refusal | Declined | None: ...
    def stream_update(
        self,
        handle: Any,
        z: Array,
        p: float,
        key: int,
        weight: float | None,
        time: Times | None,
        out: _Optional,
        /,
    ) -> Array | Tick | Declined:
        """The coefficients alone, if there is no more to say."""

    def stream_replay(
        self,
        handle: Any,
        z: Array,
        p: Array,
        keys: Array,
        weights: Array,
        times: Times | None,
        out: _Optional,
        /,
    ) -> Replay | Declined: ...
    def stream_newest_time(self, handle: Any, /) -> Array | None:
        """Its high and low parts, if a row has had a time."""

    def stream_merge(self, handle: Any, other: Any, /) -> None: ...
    def stream_solve(self, handle: Any, /) -> StreamSolution | Declined:
        """The intercepts' labels are the groups' keys."""

    # Poisson and logit fits. cpp/src/kernels/regression/likelihoods.hpp has the formulas.

    def glm_weigh(
        self,
        is_logit: bool,
        y: Array,
        prior: _Optional,
        eta: Array,
        ceiling: float,
        table: Array,
        coef: Array,
        weights: Array,
        residuals: Array,
        /,
    ) -> tuple[float, float]:
        """Fills the last two and the table's last column. Returns the loss and its terms' size."""

    def glm_advance(
        self,
        y: Array,
        prior: _Optional,
        eta: Array,
        residuals: Array,
        table: Array,
        coef: Array,
        out: Array,
        /,
    ) -> float:
        """Fills `out` with the predictor after a step. Returns its largest relative change."""

    def glm_judge(
        self, is_logit: bool, y: Array, prior: _Optional, eta: Array, means: Array, /
    ) -> tuple[float, float]:
        """Fills `means`. Returns the deviance, and the saturated model's log-likelihood."""

    def rescale_and_sum(
        self, values: Array, source: Partition | None, multipliers: _Optional, target: Partition, /
    ) -> Array:
        """Multiplies the values, in place, by level of any `source`. Sums them by `target`."""

    # Descents, and the ranker.

    def sweep_coordinates(
        self,
        h: Array,
        c: Array,
        lower: Array,
        upper: Array,
        greedy: bool,
        tolerance: float,
        x: Array,
        gradient: Array,
        gains: Array,
        /,
    ) -> int:
        """Changes `x` and `gradient`, fills the start of `gains`, and returns how far."""

    def ranker_slope(
        self,
        x: Array,
        labels: Array,
        lists: Partition,
        exposure: _Optional,
        list_weights: _Optional,
        coef: Array,
        /,
    ) -> RankerSlope | Declined:
        """Of rows in list order. Values that are large beside their spread cost it digits."""

    def ranker_sums(
        self,
        x: Array,
        labels: Array,
        lists: Partition,
        exposure: _Optional,
        list_weights: _Optional,
        coef: Array,
        scales: _Optional,
        every: int,
        weights_are_counts: bool,
        /,
    ) -> RankerSums | Declined:
        """Over about one list in `every`, of rows in list order. A sample may be out of range."""


class Extension(Backend, Protocol):
    """What only compiled code has."""

    __file__: str

    def isa(self, /) -> str: ...
    def available_isas(self, /) -> list[str]: ...
    def select_isa(self, name: str, /) -> bool: ...
    def set_num_threads(self, count: int, /) -> None: ...
    def address_of(self, handle: Any, /) -> int | Declined:
        """The C API's handle behind one of ours."""

    def entrance(self, name: str, function: Any, /) -> Any: ...

    # Shortcuts to a partition, whose reference is the plain reader of labels.

    def factorize_arrow(self, capsule: object, /) -> LabelledPartition | Declined: ...
    def factorize_strings(self, objects: Array, /) -> Partition | Declined: ...
    def gather_copies(self, labels: Array, /) -> Partition | Declined:
        """For objects or text of fixed width. Equal labels may be in several groups."""

    # The kernels' own elementary functions, so that tests can measure their error.

    def exp(self, x: Array, /) -> Array | Declined: ...
    def exp_not_positive(self, x: Array, /) -> Array | Declined: ...
    def log(self, x: Array, /) -> Array | Declined: ...
