"""Fast, exact kernels for partial minimisation.

Group projection: `Groups`, `group_means`, `project`, `demean`.
Least squares with bounds: `nnls`, `nnls_gram`, `grouped_nnls`.
The same, many times over: `NNLS`, `nnls_batch`, `StreamingGroupedNNLS`.
Ragged lists: `segment_logsumexp`, `listwise_loss`, `flattened_loss` and their relatives.
Learning to rank: `fit_ranker`, `ndcg`, `mrr`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._backend import Info, cmake_prefix, info, set_num_threads, use_backend
from ._flattened import flattened_loss
from ._grouped_fit import GroupedFit
from ._grouped_nnls import grouped_nnls
from ._groups import Groups
from ._listwise import listwise_hessian_diagonal, listwise_hvp, listwise_loss
from ._nnls import GramResult, NNLSResult, nnls, nnls_gram
from ._projection import demean, group_means, project
from ._results import AccuracyWarning, ConvergenceWarning, Status
from ._segments import optimal_u, segment_log_softmax, segment_logsumexp, segment_softmax
from ._version import __version__

if TYPE_CHECKING:
    from . import optimize
    from ._batch import BatchResult, nnls_batch
    from ._metrics import mrr, ndcg
    from ._prepared import NNLS
    from ._ranker import RankerFit, fit_ranker
    from ._stream import StreamingGroupedNNLS

__all__ = [
    "NNLS",
    "AccuracyWarning",
    "BatchResult",
    "ConvergenceWarning",
    "GramResult",
    "GroupedFit",
    "Groups",
    "Info",
    "NNLSResult",
    "RankerFit",
    "Status",
    "StreamingGroupedNNLS",
    "__version__",
    "cmake_prefix",
    "demean",
    "fit_ranker",
    "flattened_loss",
    "group_means",
    "grouped_nnls",
    "info",
    "listwise_hessian_diagonal",
    "listwise_hvp",
    "listwise_loss",
    "mrr",
    "ndcg",
    "nnls",
    "nnls_batch",
    "nnls_gram",
    "optimal_u",
    "optimize",
    "project",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_softmax",
    "set_num_threads",
    "use_backend",
]

# These load on first use, which keeps the import quick.
_LAZY = {
    "BatchResult": "_batch",
    "NNLS": "_prepared",
    "StreamingGroupedNNLS": "_stream",
    "nnls_batch": "_batch",
    "RankerFit": "_ranker",
    "fit_ranker": "_ranker",
    "mrr": "_metrics",
    "ndcg": "_metrics",
    "optimize": "optimize",
}


def _publish(namespace: dict[str, object]) -> None:
    """Pickles record a class's module, and the private modules must stay free to move."""
    for name in namespace.keys() & set(__all__):
        value = globals()[name] = namespace[name]
        if isinstance(value, type):
            value.__module__ = __name__


_publish(globals())

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _publish(vars(import_module(f".{_LAZY[name]}", __name__)))
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
