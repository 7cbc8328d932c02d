"""How employment follows wages, capital and output, net of each firm and each year."""

import partialmin as pm
from public_data import empl_uk

features, employment, firm_and_year = empl_uk()
effects = pm.FixedEffects(firm_and_year)
errors = {"cov": "cluster", "clusters": firm_and_year["firm"]}
print(effects)

print("\nWith every coefficient non-negative, wages are held at 0:")
print(pm.grouped_nnls(features, employment, effects, **errors).summary())

print("\nTheory has higher wages lower employment, so bound that coefficient from above instead:")
bounds = {"lower": [float("-inf"), 0, 0], "upper": [0, float("inf"), float("inf")]}
fit = pm.grouped_nnls(features, employment, effects, **bounds, **errors)
print(fit.summary())

print("\nThe year effects, about their mean:")
for year, effect in zip(fit.labels[1], fit.intercepts[1], strict=True):
    print(f"{year}  {effect:+.3f}")
