"""A call of each PyTorch function of lists, ragged and padded, and the same as a plain loop."""

import numpy as np
import pytest
import torch

import partialmin.integrations.torch as pmt
from partialmin.integrations.torch import _demean, _functions, _nnls

# List 3 is empty, and list 1 has one item.
IDS = torch.tensor([2, 0, 4, 2, 1, 2, 0, 4, 2, 0, 2])
LABELS = torch.tensor([1, 0, 0, 2, 1, 0, 3, 0, 2, 1, 2], dtype=torch.float64)
EXPOSURE = torch.linspace(0.25, 1.5, 11, dtype=torch.float64)
WEIGHTS = torch.tensor([1, 2, 0.5, 3, 1.5], dtype=torch.float64)
X = torch.tensor(np.random.default_rng(0).normal(size=(11, 2)))

MEMBERS = [torch.nonzero(code == IDS)[:, 0] for code in range(5)]
# Padding comes first, so that a function which counts real items from the left is caught.
SLOTS = torch.stack(
    [torch.nn.functional.pad(rows, (6 - len(rows), 0), value=11) for rows in MEMBERS]
)
MASK = SLOTS < 11


@pytest.fixture(params=["kernels", "portable"])
def path(request, monkeypatch):
    """Runs the test as on the CPU, and as on any other device."""
    if request.param == "portable":
        for module in (_demean, _functions, _nnls):
            monkeypatch.setattr(module, "kernels_serve", lambda *tensors: False)


def padded(rows, junk):
    return torch.cat([rows, torch.full_like(rows[:1], junk)])[SLOTS]


def point(name):
    return (X if name.startswith(("segment", "demean")) else X[:, 0]).clone().requires_grad_()


ITEMS = {"labels": LABELS, "exposure": EXPOSURE, "weights": LABELS}
FORMS = {
    "ragged": (IDS, {"n_groups": 5}, ITEMS),
    "padded": (None, {"mask": MASK}, {key: padded(rows, np.nan) for key, rows in ITEMS.items()}),
}


def _call(function, *items, **options):
    def call(x, form):
        groups, layout, given = FORMS[form]
        key = "list_id" if function is pmt.flattened_loss else "groups"
        return function(
            x, **{key: groups}, **layout, **{name: given[name] for name in items}, **options
        )

    return call


def _per_list(function, empty):
    def call(x):
        nothing = torch.full_like(x[0], empty)
        return torch.stack([function(x[rows], rows) if len(rows) else nothing for rows in MEMBERS])

    return call


def _per_item(function):
    order = torch.cat(MEMBERS).argsort()
    return lambda x: torch.cat([function(x[rows], rows) for rows in MEMBERS])[order]


def _log_mass(s, rows):
    return (EXPOSURE[rows] * s.exp()).sum().log()


def _listwise(s, rows):
    return (LABELS[rows] * (_log_mass(s, rows) - s)).sum()


def _luce(efron):
    def loss(s, rows):
        labels, total = LABELS[rows], 0 * s.sum()
        for level in labels[labels > 0].unique():
            tied, pool = s[labels == level], s[labels <= level].exp().sum()
            gone = efron * torch.arange(len(tied)).double() / len(tied) * tied.exp().sum()
            total = total + ((pool - gone).log() - tied).sum()
        return total

    return _per_list(loss, 0)


def _flattened(s, rows):
    u = -WEIGHTS[IDS[rows]]
    penalty = EXPOSURE[rows] * (u + s).exp() - (u + 1) / max(len(rows), 1)
    return LABELS[rows].sum() * penalty - LABELS[rows] * s


def _demeaned(z, rows):
    return z - LABELS[rows] @ z / LABELS[rows].sum().clamp(min=1e-300)


PAIRS = {
    "segment_sum": (_call(pmt.segment_sum), _per_list(lambda x, _: x.sum(0), 0)),
    "segment_mean": (_call(pmt.segment_mean), _per_list(lambda x, _: x.mean(0), 0)),
    "segment_max": (_call(pmt.segment_max), _per_list(lambda x, _: x.amax(0), -np.inf)),
    "segment_logsumexp": (
        _call(pmt.segment_logsumexp),
        _per_list(lambda x, _: x.logsumexp(0), -np.inf),
    ),
    "segment_softmax": (_call(pmt.segment_softmax), _per_item(lambda x, _: x.softmax(0))),
    "segment_log_softmax": (
        _call(pmt.segment_log_softmax),
        _per_item(lambda x, _: x.log_softmax(0)),
    ),
    "demean": (_call(pmt.demean), _per_item(lambda z, _: z - z.mean(0))),
    "demean weighted": (_call(pmt.demean, "weights"), _per_item(_demeaned)),
    "optimal_u": (_call(pmt.optimal_u, "exposure"), lambda s: -_per_list(_log_mass, 0)(s)),
    "listwise": (
        _call(pmt.listwise_loss, "labels", "exposure", list_weights=WEIGHTS, reduction="none"),
        lambda s: WEIGHTS * _per_list(_listwise, 0)(s),
    ),
    "breslow": (
        _call(pmt.plackett_luce_loss, "labels", list_weights=WEIGHTS, reduction="none"),
        lambda s: WEIGHTS * _luce(False)(s),
    ),
    "efron": (
        _call(pmt.plackett_luce_loss, "labels", ties="efron", reduction="mean"),
        lambda s: _luce(True)(s).mean(),
    ),
    "flattened": (
        _call(pmt.flattened_loss, "labels", "exposure", u=-WEIGHTS, reduction="mean"),
        lambda s: _per_item(_flattened)(s).mean(),
    ),
}
CALLS = {name: call for name, (call, _) in PAIRS.items()}
PLAIN = {name: plain for name, (_, plain) in PAIRS.items()}
