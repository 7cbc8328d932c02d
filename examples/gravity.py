"""Migration between Canada's provinces from 1966 to 1971, as a gravity model (Fox, 2016)."""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from public_data import canadian_migration

flows = canadian_migration()
terms = "log(distance) | source + destination"
poisson = pm.regress(f"migrants ~ {terms}", flows, family="poisson", cov="robust")
in_logs = pm.regress(f"log(migrants) ~ {terms}", flows, cov="robust")
print(poisson.summary())
print(f"\nLeast squares on the logarithms gives an elasticity of {in_logs.coef[0]:.3f}.")


def worst_miss(fitted):
    totals = flows.assign(fitted=fitted).groupby("destination")[["fitted", "migrants"]].sum()
    return (totals["fitted"] / totals["migrants"] - 1).abs().max()


print(
    f"It misses a province's arrivals by up to {worst_miss(np.exp(in_logs.fitted)):.0%}. "
    f"The Poisson fit misses them by {worst_miss(poisson.fitted):.0%}."
)
assert worst_miss(poisson.fitted) < 1e-9

figure = Figure(figsize=(5, 5), layout="constrained")
axes = figure.subplots()
axes.loglog(poisson.fitted, flows["migrants"], "o", alpha=0.6)
axes.axline((1e3, 1e3), (1e4, 1e4), color="0.6", linewidth=0.8)
axes.set(xlabel="Fitted migrants", ylabel="Migrants", title="90 flows between ten provinces")
save(figure, "gravity")
