"""The flattened loss with its own parameters."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..._base._public import public
from ..._base._types import Reduction
from ..._base._warnings import warn
from ..._groups._groups import Groups
from ..._inputs._arrays import as_integers, as_optional_vector, as_vector, check_weights
from ..._inputs._indexes import check_indexes
from ..._inputs._outputs import check_reduction
from ..._inputs._relevance import check_labels
from ..._lists._segments import optimal_u
from ._arguments import as_numpy, in_order_of_ids, needs_gradient
from ._functions import flattened_loss


@public
class FlattenedRankingLoss(torch.nn.Module):
    """`flattened_loss` for shuffled mini-batches of one data set.

    It owns the parameter `u`, which starts at its optimum for scores of zero. Give that to the
    optimiser along with the model's parameters, and without weight decay.

    Parameters
    ----------
    labels, exposure : (n,) tensors or arrays
        Those of the whole data set.
    list_id : Groups, or (n,) integers from 0
    list_weights : (n_lists,) tensor or array, optional
    linear_above : float >= 0 or None
        The default keeps the loss from overflowing, and does not move its minimum.
    reduction : {"sum", "mean", "none"}
    """

    def __init__(
        self,
        labels: Any,
        list_id: Any,
        *,
        exposure: Any = None,
        list_weights: Any = None,
        linear_above: float | None = 0.0,
        reduction: Reduction = "sum",
    ) -> None:
        super().__init__()
        check_reduction(reduction)
        check_indexes(labels=labels, list_id=list_id, exposure=exposure)
        if needs_gradient(list_weights):
            warn(
                "FlattenedRankingLoss keeps a copy of list_weights, which get no gradient",
                UserWarning,
            )
        labels, lists = as_numpy(labels, "labels"), as_numpy(list_id, "list_id")
        exposure, weights = as_numpy(exposure, "exposure"), as_numpy(list_weights, "list_weights")
        if not isinstance(lists, Groups):
            ids = as_integers(lists, "list_id")
            lists = Groups.from_codes(ids, ids.max(initial=-1) + 1)
        labels = as_vector(labels, "labels", lists.n_rows, "item")
        exposure = as_optional_vector(exposure, "exposure", lists.n_rows, "item")
        _, _, weights = in_order_of_ids(list_id, lists.n_groups, None, None, weights)
        check_labels(labels, exposure)
        check_weights(weights, "list_weights")

        def floats(values: Any) -> Tensor | None:
            return None if values is None else torch.tensor(values, dtype=torch.get_default_dtype())

        start = optimal_u(np.zeros(lists.n_rows), lists, exposure=exposure)
        self.u = torch.nn.Parameter(floats(start))
        self.register_buffer("sizes", torch.tensor(lists.sizes))
        self.register_buffer("totals", floats(np.bincount(lists.codes, labels, lists.n_groups)))
        self.register_buffer("list_weights", floats(weights))
        self.linear_above, self.reduction = linear_above, reduction
        self._is_exposed = exposure is not None

    def forward(
        self, scores: Tensor, labels: Any, list_id: Groups | Tensor, exposure: Any = None
    ) -> Tensor:
        """Return the loss of a mini-batch. With a `Groups`, its `list_id` are the ``codes``."""
        if self._is_exposed and exposure is None:
            raise ValueError("this loss was made with exposures, so each batch must pass its own")
        return flattened_loss(
            scores, labels, list_id, self.u, sizes=self.sizes, totals=self.totals,
            exposure=exposure, list_weights=self.list_weights, linear_above=self.linear_above,
            reduction=self.reduction,
        )  # fmt: skip
