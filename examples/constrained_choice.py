"""A choice model under a constraint that is not a bound, through CVXPY.

Do travellers like trains and buses equally, once cost and waiting time are allowed for?
"""

import cvxpy
import numpy as np

import partialmin as pm
from partialmin.integrations.cvxpy import flattened_loss
from public_data import travel_mode

features, chosen, travellers = travel_mode()
free = pm.fit_ranker(features, chosen, travellers)
print(free.summary())

coef = cvxpy.Variable(6)
loss = flattened_loss(features.to_numpy() @ coef, chosen, pm.Groups(travellers))
least = cvxpy.Problem(cvxpy.Minimize(loss), [coef[1] == coef[2]]).solve()
statistic = 2 * (least - free.loss)
print(f"\nTrain and bus with one constant: likelihood-ratio statistic {statistic:.2f}")
assert least > free.loss
assert np.isclose(coef.value[1], coef.value[2])
