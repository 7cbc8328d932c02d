"""The steps of a survey's scale are seldom equal, and the data may even reorder them."""

import numpy as np
from matplotlib.figure import Figure

import partialmin as pm
from figures import save
from public_data import anes96

QUESTIONS = {
    "PID": ("Democrat (0) to Republican (6)", ["selfLR"]),
    "TVnews": ("Days of TV news a week", ["selfLR"]),
    "DoleLR": ("Dole, from liberal (1) to conservative (7)", ["PID", "selfLR"]),
}
survey = anes96()
figure = Figure(figsize=(12, 4), layout="constrained")
panels = figure.subplots(1, 3, sharey=True)
for axes, (question, (meaning, views)) in zip(panels, QUESTIONS.items(), strict=True):
    X, y = survey[[*views, "age", "educ", "income"]], survey[question]
    free, ordered = pm.optimal_scoring(X, y), pm.optimal_scoring(X, y, ordered=True)
    naive_rss = pm.grouped_nnls(X, y, np.zeros(len(y)), lower=-np.inf).rss / y.var(ddof=0) / len(y)
    assert free.rss - 1e-12 <= ordered.rss <= naive_rss
    for name, scores, rss, style in [
        ("equal steps", (free.classes - y.mean()) / y.std(ddof=0), naive_rss, "k:"),
        ("ordered", ordered.scores * len(y) ** 0.5, ordered.rss, "s-"),
        ("free", free.scores * len(y) ** 0.5, free.rss, ".--"),
    ]:
        axes.plot(free.classes, scores, style, label=f"{name}, R² {1 - rss:.3f}")
        print(f"{question:<7} {name:<12} R² {1 - rss:.3f}", scores.round(2))
    axes.set(title=question, xlabel=meaning)
    axes.legend(loc="lower right")
panels[0].set(ylabel="score, with unit variance")
save(figure, "survey_scores")
