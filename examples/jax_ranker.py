"""A neural ranker trained in JAX on clicks, with and without a correction for position bias."""

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
import partialmin.integrations.jax as pmj
from figures import save
from simulated_clicks import click_log, curved_appeal

STEPS, RATE, MOMENTUM, WIDTH = 300, 0.03, 0.9, 32
train, test = click_log(curved_appeal, 2000, seed=0), click_log(curved_appeal, 1000, seed=1)
queries = pm.Groups(train.queries)


def score(network, features):
    weights, biases, outputs = network
    return jnp.tanh(features @ weights + biases) @ outputs


@jax.jit
def fit(exposure):
    """The network, and its scores of the test items after each step."""

    def loss(network):
        scores = score(network, train.features)
        return pmj.listwise_loss(scores, train.clicks, queries, exposure=exposure, reduction="mean")

    def step(state, _):
        network, velocity = state
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, jax.grad(loss)(network))
        network = jax.tree.map(lambda p, v: p - RATE * v, network, velocity)
        return (network, velocity), score(network, test.features)

    draws = jax.random.normal(jax.random.key(0), (4, WIDTH))
    start = draws[:3], draws[3], jnp.zeros(WIDTH)
    (network, _), history = jax.lax.scan(
        step, (start, jax.tree.map(jnp.zeros_like, start)), length=STEPS
    )
    return network, history


figure = Figure(figsize=(9, 3.6), layout="constrained")
progress, bias = figure.subplots(1, 2)
line, finals = np.linspace(-2, 2, 41), {}
for name, exposure in {"With exposures": train.exposure, "Without": None}.items():
    network, history = fit(exposure)
    gains = np.exp(test.appeal)
    ndcgs = [pm.ndcg(scores, gains, test.queries, gain="linear") for scores in np.array(history)]
    finals[name] = ndcgs[-1]
    print(f"{name}: NDCG {ndcgs[-1]:.3f} against the true appeal")

    progress.plot(np.arange(1, STEPS + 1), ndcgs, label=name)
    effects = np.array(
        [score(network, np.c_[test.features[:, :2], 0 * gains + x]).mean() for x in line]
    )
    bias.plot(line, effects - effects.mean())

bias.axhline(0, color="black", linestyle="--", linewidth=1, label="Truth")
progress.set(xlabel="Step", ylabel="NDCG on new queries", title="Training")
bias.set(xlabel="The old ranker's feature", ylabel="Effect on the score", title="Learned bias")
progress.legend()
bias.legend()
save(figure, "jax_ranker")

assert finals["With exposures"] > finals["Without"] + 0.02
