"""Fast, exact kernels for partial minimisation.

Group projection: `Groups`, `group_means`, `project`, `demean`.
Least squares with bounds: `nnls`, `nnls_gram`, `grouped_nnls`.
Ragged lists: `segment_logsumexp`, `listwise_loss`, `flattened_loss` and their relatives.
"""

from ._backend import Info, info, set_num_threads, use_backend
from ._flattened import flattened_loss
from ._grouped_fit import GroupedFit
from ._grouped_nnls import grouped_nnls
from ._groups import Groups
from ._listwise import listwise_hessian_diagonal, listwise_hvp, listwise_loss
from ._nnls import GramResult, NNLSResult, nnls, nnls_gram
from ._projection import demean, group_means, project
from ._results import ConvergenceWarning, Status
from ._segments import optimal_u, segment_log_softmax, segment_logsumexp, segment_softmax
from ._version import __version__

__all__ = [
    "ConvergenceWarning",
    "GramResult",
    "GroupedFit",
    "Groups",
    "Info",
    "NNLSResult",
    "Status",
    "__version__",
    "demean",
    "flattened_loss",
    "group_means",
    "grouped_nnls",
    "info",
    "listwise_hessian_diagonal",
    "listwise_hvp",
    "listwise_loss",
    "nnls",
    "nnls_gram",
    "optimal_u",
    "project",
    "segment_log_softmax",
    "segment_logsumexp",
    "segment_softmax",
    "set_num_threads",
    "use_backend",
]

# Pickles record a class's module, and the private modules must stay free to move.
for _class in (ConvergenceWarning, GramResult, GroupedFit, Groups, Info, NNLSResult, Status):
    _class.__module__ = __name__
