import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold

import partialmin as pm
from partialmin.integrations.lightgbm import ListwiseLoss as LightLoss
from partialmin.integrations.xgboost import ListwiseLoss as ExtremeLoss

RNG = np.random.default_rng(0)
SIZES = RNG.integers(1, 12, size=150)
LISTS = pm.Groups.from_sizes(SIZES)
X = RNG.normal(size=(LISTS.n_rows, 3))
WEIGHTS = RNG.integers(1, 4, size=150) / 2
# Each row's label tells its exposure, so a test can see whether the two stayed together.
LABELS = RNG.poisson(np.exp(X[:, 0] - 1)) * (1 + RNG.integers(64, size=len(X)) / 64)
EXPOSURE = (1 / (1 + LABELS)).astype(np.float32)
QUIET = {"verbose": -1, "num_threads": 1}


def light(weighted=False):
    return lightgbm.Dataset(
        X, LABELS, group=SIZES, weight=WEIGHTS[LISTS.codes] if weighted else None
    )


def extreme(weighted=False):
    return xgboost.DMatrix(X, LABELS, group=SIZES, weight=WEIGHTS if weighted else None)


both = pytest.mark.parametrize(("Loss", "dataset"), [(LightLoss, light), (ExtremeLoss, extreme)])


def ready(data):
    return data.construct() if isinstance(data, lightgbm.Dataset) else data


@both
def test_the_gradient_is_ours_and_the_curvature_bounds_the_hessian(Loss, dataset):
    data, scores = ready(dataset(weighted=True)), 3 * X[:, 1]
    loss, options = Loss(exposure={data: EXPOSURE}), {"exposure": EXPOSURE, "list_weights": WEIGHTS}
    value, expected = pm.listwise_loss(scores, LABELS, LISTS, **options)
    hessian = [pm.listwise_hvp(scores, LABELS, LISTS, unit, **options) for unit in np.eye(len(X))]

    grad, curvature = loss.objective(scores, data)

    assert_allclose(grad, expected)
    assert_allclose(loss.metric(scores, data)[1], value / len(SIZES))
    assert curvature.min() > 0
    assert np.linalg.eigvalsh(np.diag(curvature) - hessian).min() > -1e-12


@both
def test_a_data_set_that_changes_is_read_anew(Loss, dataset):
    data, scores, loss = ready(dataset()), X[:, 1], Loss()
    loss.objective(scores, data)
    weights = WEIGHTS[LISTS.codes] if Loss is LightLoss else WEIGHTS

    for change, arguments in [
        (lambda: data.set_label(LABELS[::-1].copy()), {"groups": LISTS}),
        (lambda: data.set_group(SIZES[::-1].copy()), {"groups": pm.Groups.from_sizes(SIZES[::-1])}),
        (
            lambda: (data.set_group(SIZES), data.set_weight(weights)),
            {"groups": LISTS, "list_weights": WEIGHTS},
        ),
    ]:
        change()
        expected = pm.listwise_loss(scores, LABELS[::-1], **arguments)[1]
        assert_allclose(loss.objective(scores, data)[0], expected)


def checking(loss, seen):
    def objective(scores, data):
        lists, labels = pm.Groups.from_sizes(data.get_group()), data.get_label()
        expected = pm.listwise_loss(scores, labels, lists, exposure=1 / (1 + labels))[1]
        grad, curvature = loss.objective(scores, data)
        assert_allclose(grad, expected, atol=1e-4)
        seen.add(len(labels))
        return grad, curvature

    return objective


def test_exposures_follow_their_rows_into_the_folds_of_lightgbm():
    data, seen = light(), set()
    loss = LightLoss(exposure={data: EXPOSURE})
    params = QUIET | {"objective": checking(loss, seen)}

    history = lightgbm.cv(params, data, 5, folds=GroupKFold(3), feval=loss.metric)

    assert max(seen) < len(X)
    assert np.all(np.diff(history["valid listwise_loss-mean"]) < 0)


def test_exposures_follow_their_rows_into_the_folds_of_xgboost():
    data, seen = extreme(), set()
    loss = ExtremeLoss(exposure={data: EXPOSURE})
    options = {"obj": checking(loss, seen), "custom_metric": loss.metric}

    history = xgboost.cv({"nthread": 1, "max_depth": 2}, data, 3, nfold=3, **options)

    assert max(seen) < len(X)
    assert np.all(np.diff(history["test-listwise_loss-mean"]) < 0)


def test_list_weights_survive_the_slicing_that_xgboost_drops_them_in():
    data, rows = extreme(weighted=True), np.flatnonzero(LISTS.codes % 2)
    loss = ExtremeLoss(exposure={data: EXPOSURE})
    fold = data.slice(rows, allow_groups=True)
    fold.set_group(SIZES[1::2])

    assert len(fold.get_weight()) == 0
    assert_allclose(loss.objective(X[rows, 1], fold)[0], loss.objective(X[:, 1], data)[0][rows])


def test_both_interfaces_of_lightgbm_fit_the_same_model():
    loss, weights = LightLoss(), WEIGHTS[LISTS.codes]
    native = lightgbm.train(QUIET | {"objective": loss.objective}, light(weighted=True), 10)
    wrapper = lightgbm.LGBMRanker(objective=loss.objective, n_estimators=10, metric="None", **QUIET)

    wrapper.fit(X, LABELS, group=SIZES, sample_weight=weights)

    assert_array_equal(wrapper.booster_.predict(X), native.predict(X))
    assert pm.ndcg(native.predict(X), LABELS, LISTS) > pm.ndcg(X[:, 1], LABELS, LISTS) + 0.1


@both
def test_exposures_that_might_be_misaligned_are_refused(Loss, dataset):
    data = dataset()
    loss = Loss(exposure={data: EXPOSURE})

    with pytest.raises(ValueError, match="data that has none"):
        loss.objective(X[:, 0], ready(dataset()))
    with pytest.raises(ValueError, match="other exposures"):
        Loss(exposure={data: EXPOSURE / 2})
    with pytest.raises(ValueError, match="one entry per row"):
        Loss(exposure={dataset(): EXPOSURE[1:]})
    with pytest.raises(TypeError, match="bare array"):
        Loss(exposure=EXPOSURE)


def test_data_without_lists_is_refused():
    with pytest.raises(ValueError, match="needs lists"):
        lightgbm.train(QUIET | {"objective": LightLoss().objective}, lightgbm.Dataset(X, LABELS))
    with pytest.raises(ValueError, match="needs lists"):
        xgboost.train({}, xgboost.DMatrix(X, LABELS), obj=ExtremeLoss().objective)
