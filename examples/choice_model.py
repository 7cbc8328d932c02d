"""How 210 travellers chose among air, train, bus and car: a conditional logit."""

import cvxpy
import numpy as np

import partialmin as pm
from partialmin.integrations.cvxpy import flattened_loss
from public_data import travel_mode

features, chosen, travellers = travel_mode()
fit = pm.fit_ranker(features, chosen, travellers)
print(fit.summary())
print(f"\nMean reciprocal rank: {pm.mrr(fit.predict(features), chosen, travellers):.3f}")

dearer = features.assign(gcost=features["gcost"] + 20 * features["is_air"])
before, after = (fit.predict_proba(x, travellers) @ x["is_air"] / 210 for x in (features, dearer))
print(f"If flying cost $20 more, its share would go from {before:.1%} to {after:.1%}")

# Bounds are built in. Any other convex constraint can go through CVXPY.
coef = cvxpy.Variable(6)
loss = flattened_loss(features.to_numpy() @ coef, chosen, pm.Groups(travellers))
least = cvxpy.Problem(cvxpy.Minimize(loss), [coef[1] == coef[2]]).solve()
print(f"Train and bus with one constant: likelihood-ratio statistic {2 * (least - fit.loss):.2f}")
assert least > fit.loss
assert np.isclose(coef.value[1], coef.value[2])
