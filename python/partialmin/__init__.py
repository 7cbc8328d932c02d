"""Fast, exact kernels for partial minimisation.

Group projection: `Groups`, `group_means`, `project`, `demean`.
Any free block: `FixedEffects`, `Projector`.
Least squares with bounds: `nnls`, `nnls_gram`, `grouped_nnls`.
The same, many times over: `NNLS`, `nnls_batch`, `StreamingGroupedNNLS`.
Ragged lists: `segment_logsumexp`, `listwise_loss`, `flattened_loss` and their relatives.
Learning to rank: `fit_ranker`, `ListwiseLoss`, `ndcg`, `mrr`.
Eigenproblems: `optimal_scoring`, `pca`, `orthogonal_nmf`.
Small tools for smooth problems: `optimize`.
"""

from contextlib import suppress
from importlib import import_module

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

import_module("._base._threads", __name__)  # This reads the environment, and may have to complain.
import_module("._base._released_paths", __name__)
with suppress(ImportError):  # Whoever sets a limit cannot know to import this first.
    import_module(".integrations._threadpoolctl", __name__)
