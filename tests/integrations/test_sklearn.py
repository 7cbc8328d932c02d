import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import LinearConstraint
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import partialmin as pm
from partialmin.integrations.sklearn import (
    GroupDemeaner,
    GroupedNNLS,
    ListwiseRanker,
    OptimalScoring,
    OrthogonalNMF,
)
from public_data import ames, travel_mode
from ranker_problems import every_rule, problem

ESTIMATORS = [
    OptimalScoring(),
    OrthogonalNMF(),
    GroupedNNLS(if_no_groups="pool"),
    GroupedNNLS(if_no_groups="pool", lower=None, l1=0.1),
    GroupDemeaner(if_no_groups="pool"),
    ListwiseRanker(if_no_groups="pool", l2=1.0),
]
FOLDS = KFold(3, shuffle=True, random_state=0)


def checks_that_do_not_apply(estimator):
    if not isinstance(estimator, ListwiseRanker):
        return {}
    return {"check_methods_subset_invariance": "a probability depends on the rest of its list"}


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def by_hand(X, y, groups):
    fits = [(pm.grouped_nnls(X.iloc[a], y.iloc[a], groups.iloc[a]), b) for a, b in FOLDS.split(X)]
    return [
        r2_score(y.iloc[b], fit.predict(X.iloc[b], groups.iloc[b], unseen="mean"))
        for fit, b in fits
    ]


@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=checks_that_do_not_apply
)
@pytest.mark.filterwarnings("default")
@pytest.mark.slow
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_its_checks_of_names_and_output(estimator):
    checks = [estimator_checks.check_dataframe_column_names_consistency]
    if hasattr(estimator, "transform"):
        checks += [
            estimator_checks.check_get_feature_names_out_error,
            estimator_checks.check_transformer_get_feature_names_out_pandas,
            estimator_checks.check_set_output_transform_pandas,
            estimator_checks.check_global_set_output_transform_polars,
        ]
    for check in checks:
        check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy])
def test_a_group_column_works_with_a_named_scorer(kind):
    X, y, groups = ames()
    column = -1 if kind is pd.DataFrame.to_numpy else "town"
    model = GroupedNNLS(group_column=column)

    scores = cross_validate(model, kind(X.assign(town=groups)), y, cv=FOLDS, scoring="r2")

    assert_allclose(scores["test_score"], by_hand(X, y, groups))


def test_routed_groups_reach_the_end_of_a_pipeline(routing):
    X, y, groups = ames()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), GroupedNNLS()), {"groupednnls__l2": [0, 1e5]}, cv=FOLDS
    )

    search.fit(X, y, groups=groups)

    assert_allclose(search.best_score_, np.mean(by_hand(X, y, groups)))
    assert_allclose(
        search.best_estimator_.predict(X, groups=groups),
        pm.grouped_nnls(X, y, groups).predict(X, groups),
    )


def test_routed_groups_reach_a_transformer_and_the_splitter(routing):
    X, y, groups = ames()
    model = make_pipeline(GroupDemeaner(), LinearRegression())

    runs = cross_validate(model, X, y, cv=GroupKFold(3), params={"groups": groups})
    model.fit(X, y, groups=groups)

    assert np.isfinite(runs["test_score"]).all()
    assert_allclose(model[-1].coef_, pm.grouped_nnls(X, y, groups, lower=None).coef)


@pytest.mark.parametrize(
    ("kind", "grid"), [(GroupedNNLS, {"l2": [1]}), (ListwiseRanker, {"l2": [1]})]
)
def test_a_search_that_withholds_groups_is_never_silent(kind, grid):
    X, y, groups = travel_mode()
    options = {"cv": GroupKFold(2), "error_score": "raise"}

    with pytest.warns(UserWarning, match="got no groups.*metadata routing"):
        GridSearchCV(kind(), grid, **options).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="got no groups"):
        GridSearchCV(kind(if_no_groups="raise"), grid, **options).fit(X, y, groups=groups)


def test_groups_must_come_both_times_or_neither():
    X, y, groups = ames()

    with pytest.raises(ValueError, match="predict got no groups"):
        GroupedNNLS().fit(X, y, groups).predict(X)
    with pytest.raises(ValueError, match="the fit had none"):
        GroupDemeaner(if_no_groups="pool").fit(X).transform(X, groups)
    with pytest.raises(ValueError, match="group_column is 'town', but X has the columns"):
        GroupedNNLS(group_column="town").fit(X, y)
    with pytest.raises(ValueError, match="different pandas indexes"):
        GroupedNNLS().fit(X, y[::-1], groups)


@pytest.mark.parametrize("columns", ["town", ["town", "baths"]])
def test_the_demeaner_repeats_its_training_result_and_drops_the_groups(columns):
    X, _, groups = ames()
    X = X[["Lot_Area", "Year_Built"]].assign(town=groups, baths=X["Full_Bath"]).iloc[::-1]
    weights = 1.0 + np.arange(len(X)) % 3
    demeaner = GroupDemeaner(group_column=columns).set_output(transform="pandas")

    fitted = demeaner.fit_transform(X, sample_weight=weights)

    expected = pm.demean(X.drop(columns=columns), X[columns], weights=weights)
    for result in (fitted, pickle.loads(pickle.dumps(demeaner)).transform(X)):
        pd.testing.assert_frame_equal(result, expected, atol=1e-8, check_column_type=False)


def test_the_demeaner_keeps_the_digits_of_timestamps_and_treats_strangers_as_told():
    X, groups = 1.7e9 + np.c_[[0, 0, 1, 5]], ["a", "a", "a", "b"]
    demeaner = GroupDemeaner().fit(X, groups=groups)

    assert_allclose(demeaner.transform(X[:1], ["a"]), -1 / 3, rtol=1e-15)
    assert_allclose(demeaner.transform(X[:1], ["c"]), -1.5, atol=1e-6)
    with pytest.raises(ValueError, match="such as 'c'"):
        demeaner.set_params(unseen="raise").transform(X[:1], ["c"])


def test_the_ranker_is_tuned_by_ndcg(routing):
    X, y, travellers = travel_mode()
    exposure = pd.Series(np.tile([1, 0.9, 0.8, 0.7], 210), X.index)
    model = make_pipeline(StandardScaler(), ListwiseRanker())
    search = GridSearchCV(model, {"listwiseranker__l2": [0]}, cv=GroupKFold(3))

    search.fit(X, y, groups=travellers, exposure=exposure)

    expected = pm.fit_ranker(X, y, travellers, exposure=exposure)
    got = search.best_estimator_.predict_proba(X, groups=travellers)
    assert_allclose(got, expected.predict_proba(X, travellers), rtol=1e-8)
    assert abs(search.best_score_ - pm.ndcg(expected.predict(X), y, travellers)) < 0.02


def test_optimal_scoring_predicts_as_lda_does():
    X, y = load_iris(return_X_y=True)

    ours, lda = OptimalScoring().fit(X, y), LinearDiscriminantAnalysis(solver="eigen").fit(X, y)

    assert_allclose(ours.predict_proba(X), lda.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("stated", [False, True])
def test_an_order_is_kept_when_a_fold_lacks_a_class(stated):
    order, X = ["low", "mid", "high", "top"], np.c_[[1, 2, 3, 4, 6, 7]]
    y = np.repeat(order[:3], 2)
    y = y if stated else pd.Series(pd.Categorical(y, order, ordered=True))

    model = OptimalScoring(ordered=True, classes=order if stated else None).fit(X, y)

    assert_array_equal(model.result_.classes, order[:3])
    assert_array_equal(model.classes_, sorted(order[:3]))
    with pytest.raises(ValueError, match="needs the order"):
        OptimalScoring(ordered=True).fit(X, list(y))


def sparse_problem():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 20))
    return X, X[:, 0] - X[:, 1] + rng.normal(size=60)


def test_a_search_over_l1_finds_the_lasso():
    X, y = sparse_problem()
    model = GroupedNNLS(lower=None, if_no_groups="pool")

    search = GridSearchCV(model, {"l1": [0, 10, 1000]}, cv=FOLDS).fit(X, y)

    assert search.best_params_ == {"l1": 10}
    lasso = Lasso(alpha=10 / len(y), tol=1e-14).fit(X, y)
    assert_allclose(search.best_estimator_.coef_, lasso.coef_, atol=1e-10)


def test_a_clone_keeps_every_option_and_leaves_out_the_group_column():
    X, y = sparse_problem()
    options = {
        "total": 1,
        "constraints": LinearConstraint(np.eye(20)[:2], ub=0.25),
        "l1": np.arange(20) / 10,
        "l2": np.arange(20),
        "penalty": np.diff(np.eye(20), axis=0),
    }
    groups = np.arange(60) % 3

    model = sklearn.clone(GroupedNNLS(group_column=0, **options)).fit(np.c_[groups, X], y)

    assert_allclose(model.coef_, pm.grouped_nnls(X, y, groups, **options).coef, atol=1e-12)
    assert model.result_.multipliers[0] < 0


def test_a_released_estimator_has_the_later_parameters_at_their_defaults():
    stored = Path(__file__).parents[1] / "stored/sklearn_grouped_nnls.1.pickle"
    X, y = sparse_problem()
    X[:, 3] = np.arange(60) % 3

    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns of its own version.
        model = pickle.loads(stored.read_bytes())

    assert model.get_params() == GroupedNNLS(group_column=3).get_params()
    assert_array_equal(model.fit(X, y).coef_, sklearn.clone(model).fit(X, y).coef_)


@every_rule
def test_the_ranker_takes_sparse_rows_and_routes_positions_and_clusters(routing, rule):
    X, y, lists = problem(rule, width=3)
    rows = {"positions": np.arange(len(y)) % 6, "clusters": lists // 2}
    options = {"l2": [0, 1, 2], **rule}
    with_ids = scipy.sparse.coo_array(np.c_[X, lists])
    model = make_pipeline(ListwiseRanker(group_column=-1, **options)).fit(with_ids, y, **rows)

    expected = pm.fit_ranker(X, y, lists, **rows, **options)
    assert_allclose(model[-1].result_.stderr, expected.stderr)
    assert_allclose(model[-1].result_.position_effects, expected.position_effects)
    assert_allclose(model.predict_proba(with_ids), expected.predict_proba(X, lists))
