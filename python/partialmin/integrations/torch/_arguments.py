"""Reading arguments as tensors, and the checks that the kernels would otherwise make.

Lengths are read as ``shape[0]`` throughout, since ``len`` would fix one that is being traced.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._groups._groups import Groups, as_groups
from ..._groups._per_group import read_per_group
from ..._inputs._arrays import as_numbers
from ..._inputs._indexes import check_indexes
from ..._lists._flattened import read_lists
from ._operators import codes_of

# The compiler cannot trace the readers of arrays and frames, so it breaks its graph at these.
_check_indexes = torch.compiler.disable(check_indexes)


@torch.compiler.disable
def _as_tensor(value: Any, name: str) -> Tensor:
    return torch.from_numpy(np.require(as_numbers(value, name), requirements=["C", "W"]))


def as_numpy(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    # NumPy has no bfloat16.
    return (value.cpu().double() if value.is_floating_point() else value).numpy(force=True)


def may_have_index(*values: Any) -> bool:
    for value in values:
        if not (value is None or isinstance(value, (Tensor, Groups, np.ndarray))):
            return True
    return False


def check_pairing(**arguments: Any) -> None:
    if may_have_index(*arguments.values()):
        _check_indexes(**arguments)


@torch.compiler.disable
def in_order_of_groups(list_weights: Any, groups: Groups | Tensor) -> Any:
    return read_per_group(list_weights, "list_weights", as_groups(as_numpy(groups)), "list")


@torch.compiler.disable
def in_order_of_ids(list_id: Any, count: int, *terms: Any) -> tuple[Any, ...]:
    """`terms` are the sizes, the totals and the weights. Those that are tensors stay so."""
    sizes, totals, weights = (None if isinstance(term, Tensor) else term for term in terms)
    _, *read = read_lists(np.empty(count), sizes, totals, weights, list_id)
    return tuple(old if new is None else new for old, new in zip(terms, read, strict=True))


def read_scores(scores: Tensor, name: str) -> Tensor:
    """Half precision is widened, since sums of exponentials need the digits."""
    if not (isinstance(scores, Tensor) and scores.is_floating_point()):
        found = scores.dtype if isinstance(scores, Tensor) else type(scores).__name__
        raise TypeError(f"{name} must be a tensor of floats, got {found}")
    if scores.ndim != 1:
        raise ValueError(f"{name} must be 1-D, got shape {tuple(scores.shape)}")
    return scores if scores.dtype == torch.float64 else scores.float()


def read_vector(value: Any, name: str, scores: Tensor, size: int | None) -> Tensor | None:
    if value is None:
        return None
    if not isinstance(value, Tensor):
        value = _as_tensor(value, name)
    if value.is_complex():
        raise TypeError(f"{name} must hold real numbers, got {value.dtype}")
    if value.ndim != 1 or (size is not None and value.shape[0] != size):
        raise ValueError(f"{name} must have shape ({size or 'n'},), got {tuple(value.shape)}")
    return value.to(scores.device, scores.dtype if value.is_floating_point() else None)


def read_ids(groups: Any, name: str, scores: Tensor) -> tuple[Tensor, int | None]:
    """The ids, and the number of lists if they come from a `Groups`."""
    if isinstance(groups, Groups):
        ids, count = codes_of(groups), groups.n_groups
    elif isinstance(groups, Tensor) and not (groups.is_floating_point() or groups.is_complex()):
        ids, count = groups, None
    else:
        found = groups.dtype if isinstance(groups, Tensor) else type(groups).__name__
        raise TypeError(f"{name} must be a Groups or a tensor of integers, got {found}")
    if ids.shape != scores.shape:
        raise ValueError(f"{name} must have shape {tuple(scores.shape)}, got {tuple(ids.shape)}")
    return ids.to(scores.device), count


def kernels_serve(scores: Tensor, *constants: Tensor | None) -> bool:
    varies = any(value is not None and value.requires_grad for value in constants)
    return scores.device.type == "cpu" and not (varies and torch.is_grad_enabled())


def require(holds: Tensor, message: str) -> None:
    """Waits for the device. A traced graph has no values to check."""
    if not (torch.compiler.is_compiling() or holds.is_meta or holds.all()):
        raise ValueError(message)


def check_values(labels: Tensor, exposure: Tensor | None, **others: Tensor | None) -> None:
    for name, values in {"labels": labels, "exposure": exposure, **others}.items():
        if values is not None:
            require(values.isfinite() & (values >= 0), f"{name} must be finite and non-negative")
    if exposure is not None:
        require((exposure > 0) | (labels == 0), "exposure must be positive where the label is")
