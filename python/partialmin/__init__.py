"""Fast, exact kernels for partial minimisation.

Group projection: `Groups`, `group_means`, `project`, `demean`.
Any free block: `FixedEffects`, `Projector`.
Regression with fixed effects: `regress`, `grouped_glm`.
Least squares with bounds: `nnls`, `nnls_gram`, `grouped_nnls`.
The same, many times over: `NNLS`, `nnls_batch`, `StreamingGroupedNNLS`.
Ragged lists: `segment_logsumexp`, `listwise_loss`, `flattened_loss` and their relatives.
Learning to rank: `fit_ranker`, `ListwiseLoss`, `ndcg`, `mrr`.
Eigenproblems: `optimal_scoring`, `pca`, `orthogonal_nmf`.
Small tools for smooth problems: `optimize`.
"""

from contextlib import nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import Any

from ._base._locks import fork_safe_lock as _fork_safe_lock

# Python locks a module and then its package, so threads that enter one family by different modules
# would deadlock.
_importing = _fork_safe_lock()


@cache
def _read_stub() -> dict[str, Any]:
    """On first use, since parsing it would be a fifth of the import's time."""
    import lazy_loader

    look_up, _, names = lazy_loader.attach_stub(__name__, __file__)
    return {"look_up": look_up, "names": names}


def __getattr__(name: str) -> Any:
    # Older versions of lazy_loader do not keep what they find, and take a microsecond each time.
    stub = _read_stub()
    with _importing if name in stub["names"] else nullcontext():
        value = globals()[name] = stub["names"] if name == "__all__" else stub["look_up"](name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_read_stub()["names"]})


import_module("._base._threads", __name__)  # This reads the environment, and may have to complain.
import_module("._base._released_paths", __name__)
# Whoever sets a limit cannot know to import this first. The library may be missing or broken.
with suppress(Exception):
    import_module(".integrations._threadpoolctl", __name__)
