"""LightGBM and XGBoost on biased clicks, with and without the exposures."""

import lightgbm
import numpy as np
import xgboost

import partialmin as pm
import partialmin.integrations.lightgbm
import partialmin.integrations.xgboost
from simulated_clicks import click_log, curved_appeal

train, test = click_log(curved_appeal, 3000, seed=0), click_log(curved_appeal, 500, seed=1)
sizes = pm.Groups(train.queries).sizes


def with_lightgbm(exposed: bool) -> np.ndarray:
    data = lightgbm.Dataset(train.features, train.clicks, group=sizes)
    loss = pm.integrations.lightgbm.ListwiseLoss({data: train.exposure} if exposed else None)
    params = {"objective": loss.objective, "num_leaves": 8, "learning_rate": 0.2, "verbose": -1}
    return lightgbm.train(params, data, 60).predict(test.features)


def with_xgboost(exposed: bool) -> np.ndarray:
    data = xgboost.DMatrix(train.features, train.clicks, group=sizes)
    loss = pm.integrations.xgboost.ListwiseLoss({data: train.exposure} if exposed else None)
    model = xgboost.train({"max_depth": 3, "eta": 0.2}, data, 60, obj=loss.objective)
    return model.inplace_predict(test.features)


for name, fit in {"LightGBM": with_lightgbm, "XGBoost": with_xgboost}.items():
    biased, corrected = (
        pm.ndcg(fit(exposed), np.exp(test.appeal), test.queries, k=3, gain="linear")
        for exposed in (False, True)
    )
    print(f"{name}: NDCG@3 {biased:.3f} without exposures, {corrected:.3f} with them")
    assert corrected > biased
