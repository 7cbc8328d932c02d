"""Homicides before and after US states widened the right to use lethal force in self-defence.

The data is Cheng and Hoekstra's (2013), for 50 states over 2000 to 2010.
"""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from public_data import castle_laws

states = castle_laws()
# States that never passed such a law are the controls. The furthest years share a level.
states["since"] = (states["year"] - states["law_year"]).clip(-5, 3).fillna(-1)
options = {"weights": "population", "cov": "cluster", "clusters": "state"}

fit = pm.regress("log(homicide) ~ C(since, ref=-1) | state + year", states, **options)
print(fit.summary())
print("\nNo trend before the laws:", fit.wald(fit.names[:4]))

pooled = pm.regress("log(homicide) ~ I(since >= 0) | state + year", states, **options)
low, high = 100 * np.expm1(pooled.confint()[0])
print(f"Homicides changed by {100 * np.expm1(pooled.coef[0]):+.1f}% ({low:+.1f}% to {high:+.1f}%).")
print("The laws came in different years, so this assumes that their effects follow one path.")

years, table = [-5, -4, -3, -2, 0, 1, 2, 3], fit.tidy()
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
axes.errorbar(years, table["estimate"], table["conf_high"] - table["estimate"], fmt="o", capsize=3)
axes.plot(-1, 0, "o", color="C0", fillstyle="none")
axes.axhline(0, color="0.6", linewidth=0.8)
axes.axvline(-0.5, color="black", linestyle=":")
axes.set(
    xlabel="Years since the law",
    ylabel="Change in log homicide rate",
    title="Against the year before the law, with 95% intervals",
)
save(figure, "event_study")
