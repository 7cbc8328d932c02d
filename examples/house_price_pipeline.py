"""Cross-validated house prices: bounded slopes, and an intercept for each neighbourhood."""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from partialmin.integrations.sklearn import GroupedNNLS
from public_data import ames

features, prices, neighbourhoods = ames()
folds = KFold(5, shuffle=True, random_state=0)

scaling = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder="passthrough",
    verbose_feature_names_out=False,
).set_output(transform="pandas")
model = make_pipeline(scaling, GroupedNNLS(group_column="Neighborhood"))
search = GridSearchCV(model, {"groupednnls__l2": [0, 30, 300, 3000]}, scoring="r2", cv=folds)
search.fit(features.join(neighbourhoods), prices)

pooled = cross_val_score(LinearRegression(positive=True), features, prices, cv=folds).mean()
print(f"R squared on held-out sales: {pooled:.3f} with one intercept,")
print(f"{search.best_score_:.3f} with one for each neighbourhood, at {search.best_params_}\n")
print(search.best_estimator_[-1].result_)
assert search.best_score_ > pooled
