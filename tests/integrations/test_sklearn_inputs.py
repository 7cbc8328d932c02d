"""The estimators keep classes, rows, labels and names paired as they were given."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_predict

import partialmin as pm
from partialmin.integrations.sklearn import (
    GroupDemeaner,
    GroupedNNLS,
    ListwiseRanker,
    OptimalScoring,
)


def graded(count):
    """Rows, their ranks, and names for the ranks that do not sort as they do."""
    rng = np.random.default_rng(0)
    ranks = np.arange(90) % count
    X = np.c_[ranks + 0.5 * rng.normal(size=90), rng.normal(size=90)]
    return X, ranks, ["low", "high"] if count == 2 else ["low", "mid", "high"]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("way", ["categorical", "enum", "stated", "stated numbers"])
def test_scorers_read_the_right_class(count, ordered, way):
    X, ranks, names = graded(count)
    names = [9, 4, 7][:count] if way == "stated numbers" else names
    y = np.array(names)[ranks]
    if way == "categorical":
        y = pd.Series(pd.Categorical(y, names, ordered=ordered))
    elif way == "enum":
        y = pl.Series(y, dtype=pl.Enum(names))

    model = OptimalScoring(ordered=ordered, classes=names if "stated" in way else None).fit(X, y)

    by_rank = pm.optimal_scoring(X, ranks, ordered=ordered, n_components=None)
    chances = by_rank.predict_proba(X)
    areas = [roc_auc_score(ranks == rank, chances[:, rank]) for rank in range(count)]
    area = get_scorer("roc_auc" if count == 2 else "roc_auc_ovr")(model, X, y)
    assert_allclose(area, np.mean(areas))
    assert_allclose(
        get_scorer("neg_log_loss")(model, X, y), np.log(chances[range(90), ranks]).mean()
    )
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))
    assert_allclose(model.scores_, by_rank.scores[np.argsort(names)])


def test_calibration_and_cross_val_predict_keep_a_stated_order():
    X, ranks, names = graded(3)
    y, columns = np.array(names)[ranks], np.argsort(names)
    named, ranked = OptimalScoring(ordered=True, classes=names), OptimalScoring(ordered=True)

    calibrated = CalibratedClassifierCV(named, cv=2).fit(X, y).predict_proba(X)
    with pytest.warns(UserWarning, match="positions among the sorted classes"):
        held_out = cross_val_predict(named, X, y, cv=2, method="predict_proba")

    expected = CalibratedClassifierCV(ranked, cv=2).fit(X, ranks).predict_proba(X)
    assert_allclose(calibrated, expected[:, columns], atol=1e-6)
    expected = cross_val_predict(ranked, X, ranks, cv=2, method="predict_proba")
    assert_allclose(held_out, expected[:, columns])


ROWS = pd.DataFrame({"a": [1.0, 0, 3, 1, 0, 2], "b": [0.0, 2, 1, 1, 5, 3]})
GIVEN = {
    "X": ROWS,
    "y": pd.Series([1, 0, 0, 1, 1, 0]),
    "groups": pd.Series([0, 0, 1, 1, 2, 2]),
    "sample_weight": pd.Series(np.arange(1.0, 7)),
    "exposure": pd.Series(np.arange(1.0, 7)),
}
METHODS = [
    (GroupedNNLS(), "fit", "y groups sample_weight"),
    (GroupedNNLS(), "predict", "groups"),
    (GroupedNNLS(), "score", "y groups sample_weight"),
    (GroupDemeaner(), "fit_transform", "groups sample_weight"),
    (GroupDemeaner(), "transform", "groups"),
    (ListwiseRanker(l2=1), "fit", "y groups exposure"),
    (ListwiseRanker(l2=1), "predict_proba", "groups exposure"),
    (ListwiseRanker(l2=1), "score", "y groups"),
    (OptimalScoring(), "fit", "y sample_weight"),
    (OptimalScoring(), "score", "y sample_weight"),
]


@pytest.mark.parametrize(
    ("model", "method", "name"),
    [(model, method, name) for model, method, names in METHODS for name in names.split()],
)
def test_indexes_that_disagree_and_masks_are_refused(model, method, name):
    groups = {} if isinstance(model, OptimalScoring) else {"groups": GIVEN["groups"].to_numpy()}
    call = getattr(model.fit(ROWS, GIVEN["y"], **groups), method)
    given = groups | ({"y": GIVEN["y"].to_numpy()} if method in ("fit", "score") else {})

    with pytest.raises(ValueError, match=f"{name} and X have different pandas indexes"):
        call(ROWS, **given | {name: GIVEN[name][::-1]})
    with pytest.raises(TypeError, match="masked"):
        call(ROWS, **given | {name: np.ma.masked_equal(GIVEN[name].to_numpy(), 1)})
    with pytest.raises(TypeError, match="X is a masked"):
        call(np.ma.masked_equal(ROWS.to_numpy(), 1), **given)


TABLES = {
    "lists": lambda columns: [list(row) for row in zip(*columns.values(), strict=True)],
    "objects": lambda columns: np.array(TABLES["lists"](columns), object),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("pair", [(2**60, 2**60 + 1), ("1", "1.0")])
def test_labels_survive_being_a_column(table, pair):
    X = TABLES[table]({"size": [0.5, 1.5, 0.5, 2.5], "town": [pair[0]] * 2 + [pair[1]] * 2})

    model = GroupedNNLS(group_column=1).fit(X, [11, 13, 21, 25])

    assert model.labels_.tolist() == list(pair)
    assert_allclose(model.predict(X), [11, 13, 21, 25])
    assert_allclose(GroupDemeaner(group_column=1).fit(X).transform(X).ravel(), [-0.5, 0.5, -1, 1])


@pytest.mark.parametrize(("dtype", "first"), [(np.float32, 2**24), (np.float64, 2**53)])
def test_labels_that_an_array_of_floats_may_have_merged_bring_a_warning(dtype, first):
    X = pd.DataFrame({"size": [1.0, 3.0], "town": [first, first + 1]})
    demeaner = GroupDemeaner(group_column=1)

    with pytest.warns(UserWarning, match="groups may have merged"):
        assert demeaner.fit_transform(X.to_numpy(dtype)).dtype == dtype
    assert_array_equal(demeaner.fit_transform(X), 0)


def test_a_missing_class_in_a_list_is_refused():
    with pytest.raises(ValueError, match="y has a missing"):
        OptimalScoring().fit(ROWS, ["a", "a", "b", "b", np.nan, np.nan])


@pytest.mark.parametrize("kind", [GroupedNNLS, ListwiseRanker])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas])
def test_a_series_of_bounds_is_matched_by_name(kind, table):
    X, bounds = table(ROWS.assign(g=GIVEN["groups"])[["g", "a", "b"]]), pd.Series({"b": 2, "a": 1})

    model = kind(group_column="g", lower=bounds, upper=bounds).fit(X, GIVEN["y"].to_numpy())

    assert_array_equal(model.coef_, [1, 2])


def test_the_demeaner_refuses_numbered_columns_in_another_order():
    X = pd.DataFrame(np.c_[ROWS, GIVEN["groups"]])
    demeaner = GroupDemeaner(group_column=2).fit(X)

    for order in ([1, 0, 2], [0, 2, 1]):
        with pytest.raises(ValueError, match=r"the features \[0, 1\] in that order"):
            demeaner.transform(X[order])
