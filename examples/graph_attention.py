"""A graph attention layer learns which neighbours to trust, with our softmax and with scatters."""

import time

import numpy as np
import torch
from matplotlib.figure import Figure

import partialmin as pm
import partialmin.integrations.torch as pmt
from figures import save

NODES, EDGES, HEADS, STEPS = 5000, 80_000, 8, 40
torch.manual_seed(0)
torch.set_num_threads(1)  # So that the race is the same on any machine.
pm.set_num_threads(1)

# Each edge reports its target's hidden value, with noise that the edge's features betray.
target = torch.randint(NODES, (EDGES,))
hidden, features = torch.randn(NODES), torch.randn(EDGES, 3)
noise = features[:, 0].exp()
reports = hidden[target] + noise * torch.randn(EDGES)
neighbourhoods = pm.Groups.from_codes(target, NODES)  # Prepared once, since the graph is fixed.


def by_partialmin(logits):
    attention = pmt.segment_softmax(logits, neighbourhoods)
    return attention, pmt.segment_sum(attention * reports[:, None], neighbourhoods)


def by_scatter(logits):
    wide, zeros = target[:, None].expand_as(logits), torch.zeros(NODES, HEADS)
    peaks = zeros.scatter_reduce(0, wide, logits.detach(), "amax", include_self=False)
    terms = (logits - peaks.index_select(0, target)).exp()
    attention = terms / zeros.scatter_add(0, wide, terms).index_select(0, target)
    return attention, zeros.scatter_add(0, wide, attention * reports[:, None])


def train(attend):
    """The error and the seconds of each step, and the attention in the end."""
    torch.manual_seed(1)
    scorer = torch.nn.Linear(3, HEADS, bias=False)
    optimiser, errors, seconds = torch.optim.Adam(scorer.parameters(), lr=0.15), [], []
    for _ in range(STEPS):
        start = time.perf_counter()
        attention, estimates = attend(scorer(features))
        error = (estimates - hidden[:, None]).square().mean()
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
        errors.append(error.item())
        seconds.append(time.perf_counter() - start)
    return np.array(errors), np.array(seconds), attention.detach().mean(1)


runs = {"partialmin": train(by_partialmin), "scatter": train(by_scatter)}
errors, _, attention = runs["partialmin"]
ideal = pmt.segment_softmax(-2 * noise.log(), neighbourhoods)  # Weights of 1 / variance.
least = (pmt.segment_sum(ideal * reports, neighbourhoods) - hidden).square().mean().item()
assert np.allclose(errors, runs["scatter"][0], rtol=1e-3)
assert errors[-1] < 1.1 * least

figure = Figure(figsize=(10, 4), layout="constrained")
curves, learned = figure.subplots(1, 2)
for name, (errors, seconds, _) in runs.items():
    print(f"{name:<11} error {errors[-1]:.4f}, {1000 * np.median(seconds):.1f} ms a step")
    curves.semilogy(seconds.cumsum(), errors, ".-", label=name)
curves.axhline(least, color="black", linestyle=":", label="with the ideal weights")
curves.set(title=f"The same {STEPS} steps", xlabel="seconds", ylabel="mean squared error")
curves.legend()
learned.plot([0, 1], [0, 1], color="black", linestyle=":")
learned.plot(ideal[:3000], attention[:3000], ".", markersize=3)
learned.set(title="Each edge's weight", xlabel="share of 1 / variance", ylabel="learned attention")
save(figure, "graph_attention")
