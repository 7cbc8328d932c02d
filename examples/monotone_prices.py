"""House prices that cannot fall as a house's condition improves (De Cock, 2011)."""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from public_data import ames_sales

sales = ames_sales().query("`Yr.Sold` == 2010")
formula = "log(price) ~ {}(`Overall.Cond`) + log(area) | Neighborhood"
fits = {
    name: pm.regress(formula.format(term), sales, cov="robust")
    for name, term in {"A dummy for each grade": "C", "Monotone": "increasing"}.items()
}
print(fits["Monotone"].summary(), end="\n\n")

figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
grades = np.unique(sales["Overall.Cond"])
for (name, fit), style in zip(fits.items(), ["o:", "s-"], strict=True):
    premiums = np.r_[0, fit.coef[:-1]]
    print(f"{name}: {np.sum(np.diff(premiums) < 0)} better grade(s) cost less; R2 {fit.r2:.4f}")
    axes.plot(grades, 100 * np.expm1(premiums - premiums[grades == 5]), style, label=name)
axes.set(xlabel="Overall condition", ylabel="Price against grade 5 (%)", title="Ames, 2010")
axes.legend()
save(figure, "monotone_prices")
