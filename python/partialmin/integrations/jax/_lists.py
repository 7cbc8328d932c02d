"""Which list each item is in, in a form that passes through JAX's transformations."""

import itertools
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakValueDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..._base._backend import is_native
from ..._groups._groups import Groups
from ._derivatives import nan_unless

# A kernel finds a prepared `Groups` by a ticket, which is data. So new groups need no new program,
# and no program keeps them alive. If they are gone, the kernel makes them again from the codes.
_tickets: WeakKeyDictionary[Groups, bytes] = WeakKeyDictionary()
_prepared: WeakValueDictionary[bytes, Groups] = WeakValueDictionary()
_serial_numbers = itertools.count()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lists:
    codes: Any
    ticket: Any  # None if the codes were traced, and so are not known to be in range.
    count: int = field(metadata={"static": True})
    is_native: bool = field(default_factory=is_native, metadata={"static": True})

    @classmethod
    def of(cls, groups: Groups) -> Self:
        ticket = _tickets.setdefault(groups, next(_serial_numbers).to_bytes(8))
        _prepared[ticket] = groups
        return cls(groups.codes, np.frombuffer(ticket, np.uint32), groups.n_groups)

    def groups(self) -> Groups:
        """For a kernel, in which the fields are NumPy arrays."""
        found = None if self.ticket is None else _prepared.get(self.ticket.tobytes())
        return Groups.from_codes(self.codes, self.count) if found is None else found

    def spread(self, per_list: Array) -> Array:
        """Each item's entry."""
        if self.count == 0:
            return jnp.zeros(self.codes.shape + per_list.shape[1:], per_list.dtype)
        return per_list.at[self.codes].get(mode="clip")

    def plain_sum(self, values: Array) -> Array:
        return jax.ops.segment_sum(values, self.codes, self.count, mode="clip")

    def plain_max(self, values: Array) -> Array:
        return jax.ops.segment_max(values, self.codes, self.count, mode="clip")

    def checked(self, result: Array) -> Array:
        """NaN throughout if an id is out of range, which JAX would pass over in silence."""
        if self.ticket is not None:
            return result
        return nan_unless(((self.codes >= 0) & (self.codes < self.count)).all(), result)
