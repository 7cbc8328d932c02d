"""The compiled entry points. Each returns None, having written nothing, to decline its input."""

from typing import Any, TypeAlias

from ._types import Array, GroupedSolution, Solution

# An opaque handle, then the codes, the sizes and each group's first row.
_Partition: TypeAlias = tuple[object, Array, Array, Array]

def isa() -> str: ...
def available_isas() -> list[str]: ...
def select_isa(name: str, /) -> bool: ...
def set_num_threads(count: int, /) -> None: ...
def exp(x: object, /) -> Array | None: ...
def exp_not_positive(x: object, /) -> Array | None: ...
def log(x: object, /) -> Array | None: ...
def factorize(labels: object, /) -> _Partition | None: ...
def from_codes(codes: object, n_groups: int, /) -> _Partition | None: ...
def from_offsets(offsets: object, /) -> _Partition | None: ...
def group_means(z: object, handle: object, weights: object, out: object, /) -> Array | None: ...
def project(z: object, handle: object, weights: object, out: object, /) -> Array | None: ...
def demean(z: object, handle: object, weights: object, out: object, /) -> Array | None: ...
def nnls(
    a: object,
    b: object,
    weights: object,
    lower: object,
    upper: object,
    total: object,
    l2: object,
    x0: object,
    maxiter: object,
    /,
) -> Solution | None: ...
def nnls_gram(
    h: object,
    c: object,
    lower: object,
    upper: object,
    total: object,
    l2: object,
    x0: object,
    maxiter: object,
    /,
) -> Solution | None: ...
def grouped_nnls(
    z: object,
    p: object,
    handle: object,
    weights: object,
    lower: object,
    upper: object,
    l2: object,
    x0: object,
    /,
) -> GroupedSolution | None: ...
def segment_logsumexp(
    x: object, handle: object, exposure: None, out: object, /
) -> Array | None: ...
def segment_softmax(x: object, handle: object, exposure: None, out: object, /) -> Array | None: ...
def segment_log_softmax(
    x: object, handle: object, exposure: None, out: object, /
) -> Array | None: ...
def optimal_u(x: object, handle: object, exposure: object, out: object, /) -> Array | None: ...
def listwise_loss(
    scores: object,
    labels: object,
    handle: object,
    vector: None,
    exposure: object,
    list_weights: object,
    reduction: object,
    out: object,
    /,
) -> tuple[Any, Array] | None: ...
def listwise_hessian_diagonal(
    scores: object,
    labels: object,
    handle: object,
    vector: None,
    exposure: object,
    list_weights: object,
    reduction: object,
    out: object,
    /,
) -> Array | None: ...
def listwise_hvp(
    scores: object,
    labels: object,
    handle: object,
    vector: object,
    exposure: object,
    list_weights: object,
    reduction: object,
    out: object,
    /,
) -> Array | None: ...
def flattened_loss(
    scores: object,
    labels: object,
    list_id: object,
    u: object,
    sizes: object,
    totals: object,
    exposure: object,
    list_weights: object,
    linear_above: object,
    reduction: object,
    sparse: object,
    grad: object,
    grad_u: object,
    /,
) -> tuple[Any, Array, Array] | None: ...
def ranker_sums(x: object, labels: object, /, *rest: object) -> tuple[Any, ...] | None: ...
def measure_lists(scores: object, labels: object, /, *rest: object) -> Array | None: ...
def address_of(handle: object, /) -> int | None: ...
def solver_create(a: object, weights: object, /, *options: object) -> object | None: ...
def solver_solve(handle: object, b: object, out: object, /) -> Solution | None: ...
def solver_start(handle: object, /) -> Array | None: ...
def nnls_batch(a: object, targets: object, /, *options: object) -> tuple[Array, ...] | None: ...
def stream_create(features: int, window: int, decay: float, /, *rest: object) -> object | None: ...
def stream_store(handle: object, /) -> tuple[Any, ...] | None: ...
def stream_add(handle: object, z: object, p: object, keys: object, w: object, /) -> int | None: ...
def stream_remove(
    handle: object, z: object, p: object, keys: object, w: object, /
) -> int | None: ...
def stream_update(
    handle: object, z: object, p: object, key: object, w: object, out: object, /
) -> Any: ...
def stream_merge(handle: object, other: object, /) -> int | None: ...
def stream_keys(handle: object, /) -> Array | None: ...
def stream_solve(handle: object, /) -> tuple[Any, ...] | None: ...
