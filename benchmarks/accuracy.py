"""The default model against the two usual answers to gaps, on real tables, 3-fold.

Run with --others for complete tables with gaps made in them, and for simulated ones.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import data_file, print_table
from scipy.stats import gmean
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gapfit

# Each table, and whether its target is classes.
WITH_GAPS = {
    "support2": True,
    "titanic": True,
    "ames": False,
    "horse_colic": True,
    "credit_data": True,
    "nhanes": False,
    "boys": False,
    "ozone_la": False,
    "hmeq": True,
    "mammographic": True,
    "soybean": True,
}
COMPLETE = {
    "wine_red": False,
    "concrete": False,
    "airfoil": False,
    "breast_cancer": True,
    "california": False,
    "letter": True,
    "energy": False,
}


def real(name):
    table = pd.read_csv(data_file(f"tables/{name}.csv"), keep_default_na=False, na_values=[""])
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    return X.astype({c: "category" for c in X if X[c].dtype.kind not in "iuf"}), y


def tables_with_gaps():
    return ((name, *real(name), classes) for name, classes in WITH_GAPS.items())


def other_tables():
    """At most 5,000 rows, with a tenth of the cells hidden at random."""
    rng = np.random.default_rng(0)
    tables = [(name, *real(name), classes) for name, classes in COMPLETE.items()]
    tables += [
        ("diabetes", *datasets.load_diabetes(return_X_y=True), False),
        ("wine", *datasets.load_wine(return_X_y=True), True),
        ("iris", *datasets.load_iris(return_X_y=True), True),
        ("simulated, Friedman", *datasets.make_friedman1(1000, noise=1, random_state=0), False),
        ("simulated, linear", *datasets.make_regression(500, 20, noise=50, random_state=0), False),
    ]
    for name, X, y, classes in tables:
        rows = rng.permutation(len(y))[:5000]
        X, y = pd.DataFrame(X).iloc[rows].rename(columns=str), pd.Series(y).iloc[rows]
        yield name, X.mask(rng.random(X.shape) < 0.1), y, classes


def boosting(classes):
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    return kind(random_state=0)


def linear(classes):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    prepare = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = LogisticRegression(max_iter=2000) if classes else RidgeCV(np.logspace(-3, 4, 15))
    return make_pipeline(prepare, model)


def default(classes):
    return gapfit.GapClassifier() if classes else gapfit.GapRegressor()


def loss(make, X, y, classes):
    losses = []
    splitter = (StratifiedKFold if classes else KFold)(3, shuffle=True, random_state=0)
    for train, test in splitter.split(X, y):
        model = make(classes).fit(X.iloc[train], y.iloc[train])
        if classes:
            losses.append(log_loss(y.iloc[test], model.predict_proba(X.iloc[test])))
        else:
            losses.append(mean_squared_error(y.iloc[test], model.predict(X.iloc[test])))
    return np.mean(losses)


def rows(tables):
    ratios = []
    for name, X, y, classes in tables:
        trees, marked, ours = (loss(make, X, y, classes) for make in (boosting, linear, default))
        ratios.append(ours / min(trees, marked))
        yield name, f"{trees:.4g}", f"{marked:.4g}", f"{ours:.4g}", f"{ratios[-1]:.3f}"
    yield "**geometric mean**", "", "", "", f"**{gmean(ratios):.3f}**"


if __name__ == "__main__":
    warnings.simplefilter("ignore", gapfit.GapfitWarning)  # Rare levels are unseen in some folds.
    header = (
        "table",
        "HistGradientBoosting",
        "mean + indicator + linear",
        "gapfit",
        "over the better",
    )
    print_table(header, rows(other_tables() if "--others" in sys.argv else tables_with_gaps()))
