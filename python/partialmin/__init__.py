"""Fast, exact kernels for partial minimisation.

Group projection: `Groups`, `group_means`, `project`, `demean`.
Any free block: `FixedEffects`, `Projector`.
Least squares with bounds: `nnls`, `nnls_gram`, `grouped_nnls`.
The same, many times over: `NNLS`, `nnls_batch`, `StreamingGroupedNNLS`.
Ragged lists: `segment_logsumexp`, `listwise_loss`, `flattened_loss` and their relatives.
Learning to rank: `fit_ranker`, `ndcg`, `mrr`.
Eigenproblems: `optimal_scoring`, `pca`, `orthogonal_nmf`.
Small tools for smooth problems: `optimize`.
"""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from ._backend import Info, cmake_prefix, info, set_num_threads, use_backend
from ._version import __version__

if TYPE_CHECKING:
    from . import optimize
    from ._batch import BatchResult, nnls_batch
    from ._blocks import FixedEffects, Projector
    from ._dictionaries import OrthogonalNMFFit, PCAFit, orthogonal_nmf, pca
    from ._flattened import flattened_loss
    from ._group_means import group_means
    from ._grouped_fit import GroupedFit
    from ._grouped_nnls import grouped_nnls
    from ._groups import Groups
    from ._listwise import listwise_hessian_diagonal, listwise_hvp, listwise_loss
    from ._metrics import mrr, ndcg
    from ._nnls import GramResult, NNLSResult, nnls, nnls_gram
    from ._prepared import NNLS
    from ._projection import demean, project
    from ._ranker import RankerFit, fit_ranker
    from ._results import AccuracyWarning, ConvergenceWarning, Status
    from ._scoring import ScoringFit, optimal_scoring
    from ._segments import optimal_u, segment_log_softmax, segment_logsumexp, segment_softmax
    from ._stream import StreamingGroupedNNLS

__all__ = [
    "NNLS",
    "AccuracyWarning",
    "BatchResult",
    "ConvergenceWarning",
    "FixedEffects",
    "GramResult",
    "GroupedFit",
    "Groups",
    "Info",
    "NNLSResult",
    "OrthogonalNMFFit",
    "PCAFit",
    "Projector",
    "RankerFit",
    "ScoringFit",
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
    "optimal_scoring",
    "optimal_u",
    "optimize",
    "orthogonal_nmf",
    "pca",
    "project",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_softmax",
    "set_num_threads",
    "use_backend",
]

# These modules load on first use of one of their names, which keeps the import quick.
_LAZY = {
    "_batch": ("BatchResult", "nnls_batch"),
    "_blocks": ("FixedEffects", "Projector"),
    "_dictionaries": ("OrthogonalNMFFit", "PCAFit", "orthogonal_nmf", "pca"),
    "_flattened": ("flattened_loss",),
    "_group_means": ("group_means",),
    "_grouped_fit": ("GroupedFit",),
    "_grouped_nnls": ("grouped_nnls",),
    "_groups": ("Groups",),
    "_listwise": ("listwise_hessian_diagonal", "listwise_hvp", "listwise_loss"),
    "_metrics": ("mrr", "ndcg"),
    "_nnls": ("GramResult", "NNLSResult", "nnls", "nnls_gram"),
    "_prepared": ("NNLS",),
    "_projection": ("demean", "project"),
    "_ranker": ("RankerFit", "fit_ranker"),
    "_results": ("AccuracyWarning", "ConvergenceWarning", "Status"),
    "_scoring": ("ScoringFit", "optimal_scoring"),
    "_segments": ("optimal_u", "segment_log_softmax", "segment_logsumexp", "segment_softmax"),
    "_stream": ("StreamingGroupedNNLS",),
}

with suppress(ImportError):  # Whoever sets a limit cannot know to import this first.
    import_module(".integrations._threadpoolctl", __name__)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "optimize":
            return import_module(".optimize", __name__)
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(import_module(f".{module}", __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
