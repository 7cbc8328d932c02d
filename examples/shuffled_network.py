"""A small network learns to rank from shuffled items: no padding, and no batch holds a list."""

import numpy as np
import torch

import partialmin as pm
from partialmin.integrations.torch import FlattenedRankingLoss
from simulated_clicks import click_log, curved_appeal

torch.manual_seed(0)
train, test = click_log(curved_appeal, 3000, seed=0), click_log(curved_appeal, 500, seed=1)
features, clicks, queries, exposure = (torch.tensor(column) for column in train[:4])

network = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
loss = FlattenedRankingLoss(clicks, queries, exposure=exposure, reduction="mean")
optimiser = torch.optim.Adam([*network.parameters(), *loss.parameters()], lr=0.01)
for _ in range(20):
    for rows in torch.randperm(len(clicks)).split(512):
        optimiser.zero_grad()
        scores = network(features[rows].float()).squeeze(1)
        loss(scores, clicks[rows], queries[rows], exposure[rows]).backward()
        optimiser.step()

linear = pm.fit_ranker(train.features, train.clicks, train.queries, exposure=train.exposure)
learned = network(torch.tensor(test.features).float()).squeeze(1).detach().numpy()
ours, baseline = (
    pm.ndcg(scores, np.exp(test.appeal), test.queries, k=3, gain="linear")
    for scores in (learned, linear.predict(test.features))
)
print(f"NDCG@3 against the true appeal: network {ours:.3f}, linear ranker {baseline:.3f}")
assert ours > baseline + 0.2
