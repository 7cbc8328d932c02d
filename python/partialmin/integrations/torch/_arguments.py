"""Reading arguments as tensors, and the checks that the kernels would otherwise make.

Lengths are read as ``shape[0]`` throughout, since ``len`` would fix one that is being traced.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._base._warnings import warn
from ..._groups._groups import Groups, as_groups
from ..._groups._per_group import read_per_group
from ..._inputs._arrays import as_numbers
from ..._inputs._indexes import check_indexes
from ..._lists._flattened import read_lists

# The compiler cannot trace the readers of arrays and frames, so it breaks its graph at these.
_check_indexes = torch.compiler.disable(check_indexes)


@torch.compiler.disable
def _from_array(value: Any, name: str) -> Tensor:
    return torch.from_numpy(np.require(as_numbers(value, name), requirements=["C", "W"]))


def moved(value: Tensor, name: str, device: torch.device) -> Tensor:
    if device.type == "cpu" and value.device.type != "cpu":
        warn(f"{name} is copied from {value.device} to the CPU; move it there first", UserWarning)
    return value.to(device)


def as_numpy(value: Any, name: str) -> Any:
    if not isinstance(value, Tensor):
        return value
    value = moved(value, name, torch.device("cpu"))
    # NumPy has no bfloat16.
    return (value.double() if value.is_floating_point() else value).numpy(force=True)


def may_have_index(*values: Any) -> bool:
    for value in values:
        if not (value is None or isinstance(value, (Tensor, Groups, np.ndarray))):
            return True
    return False


def check_pairing(**arguments: Any) -> None:
    if may_have_index(*arguments.values()):
        _check_indexes(**arguments)


@torch.compiler.disable
def in_order_of_groups(list_weights: Any, groups: Any, count: int | None) -> Any:
    """With a `count`, a tensor holds codes below it."""
    if isinstance(groups, Tensor) and count is not None:
        groups = Groups.from_sizes(np.zeros(count, int))
    elif isinstance(groups, Tensor):
        groups = as_numpy(groups.unique(), "groups")
    return read_per_group(list_weights, "list_weights", as_groups(groups), "list")


@torch.compiler.disable
def in_order_of_ids(list_id: Any, count: int, *terms: Any) -> tuple[Any, ...]:
    """`terms` are the sizes, the totals and the weights. Those that are tensors stay so."""
    sizes, totals, weights = (None if isinstance(term, Tensor) else term for term in terms)
    _, *read = read_lists(np.empty(count), sizes, totals, weights, list_id)
    return tuple(old if new is None else new for old, new in zip(terms, read, strict=True))


def read_floats(values: Tensor, name: str) -> Tensor:
    """Half precision is widened, since sums of exponentials need the digits."""
    if not (isinstance(values, Tensor) and values.is_floating_point()):
        found = values.dtype if isinstance(values, Tensor) else type(values).__name__
        raise TypeError(f"{name} must be a tensor of floats, got {found}")
    return values if values.dtype == torch.float64 else values.float()


def read_numbers(value: Any, name: str, device: torch.device) -> Tensor:
    """In their own dtype."""
    tensor: Tensor = value if isinstance(value, Tensor) else _from_array(value, name)
    if tensor.is_complex():
        raise TypeError(f"{name} must hold real numbers, got {tensor.dtype}")
    return moved(tensor, name, device)


def read_like(value: Any, name: str, like: Tensor, *, exactly: bool = False) -> Tensor:
    """On the device of `like`. Floats take its dtype, but float64 is kept if `exactly`."""
    # An array is rounded before it is moved, since some devices have no float64.
    device = like.device if isinstance(value, Tensor) else torch.device("cpu")
    tensor = read_numbers(value, name, device)
    if tensor.is_floating_point() and not (exactly and tensor.dtype == torch.float64):
        tensor = tensor.to(like.dtype)
    return tensor.to(like.device)


def read_vector(
    value: Any, name: str, like: Tensor, size: int | None, *, exactly: bool = False
) -> Tensor | None:
    if value is None:
        return None
    vector = read_like(value, name, like, exactly=exactly)
    if vector.ndim != 1 or (size is not None and vector.shape[0] != size):
        wanted = "n" if size is None else size
        raise ValueError(f"{name} must have shape ({wanted},), got {tuple(vector.shape)}")
    return vector


def needs_gradient(value: Any) -> bool:
    return isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled()


def refuse_gradients(function: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if needs_gradient(value):
            raise ValueError(f"{function} has no gradient in {name}; pass {name}.detach()")


def kernels_serve(scores: Tensor, *constants: Tensor | None) -> bool:
    return scores.device.type == "cpu" and not any(needs_gradient(value) for value in constants)


class _Requirement(torch.autograd.Function):
    """A Function, so that it can look at the values inside `vmap`."""

    @staticmethod
    def forward(holds: Tensor, message: str) -> Tensor:
        verdict = holds.all()
        if torch.compiler.is_compiling() or holds.is_meta:
            torch._assert_async(verdict, message)
        elif not verdict:
            raise ValueError(message)
        return verdict

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def vmap(info: Any, dims: Any, holds: Tensor, message: str) -> tuple[Tensor, None]:
        return require(holds, message), None


@torch.compiler.allow_in_graph
def require(holds: Tensor, message: str) -> Tensor:
    """Waits for the device. A traced graph keeps the check, as an assertion."""
    verdict: Tensor = _Requirement.apply(holds, message)
    return verdict


def check_weights(**arguments: Tensor | None) -> None:
    for name, values in arguments.items():
        if values is not None:
            require(values.isfinite() & (values >= 0), f"{name} must be finite and non-negative")


def check_values(labels: Tensor, exposure: Tensor | None, **others: Tensor | None) -> None:
    check_weights(labels=labels, exposure=exposure, **others)
    if exposure is not None:
        require((exposure > 0) | (labels == 0), "exposure must be positive where the label is")
