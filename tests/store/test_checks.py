"""An edited file is refused with its cause, or gives a model that answers."""

import json
import re
from typing import Annotated, get_args, get_origin

import numpy as np
import pytest
from store.edits import members, npy, outcomes, rewritten, slots
from store.make_fixtures import FIXTURES

from gapfit import GapfitError, load
from gapfit.learners.booster import Booster
from gapfit.numerics.shapes import Shape
from gapfit.store.archive import FORMAT_VERSION
from gapfit.store.declarations import stored_hints, unaliased
from gapfit.store.registry import ESTIMATORS, PARTS

NEWEST = FIXTURES / f"format-{FORMAT_VERSION}"

TREES = """tree
version=v4
num_class=1
num_tree_per_iteration=1
label_index=0
max_feature_idx=1
objective=regression
feature_names=Column_0 Column_1
feature_infos=[0:1] -1:0:1:2

Tree=0
num_leaves=3
num_cat=1
split_feature=0 1
threshold=0.5 0
decision_type=2 1
left_child=-1 -2
right_child=1 -3
leaf_value=10 20 30
cat_boundaries=0 1
cat_threshold=4
is_linear=0
shrinkage=1


end of trees
"""


def with_state(tmp_path, fixture, name, change):
    """A copy of a fixture, after a change to the state of the first class with this name."""
    contents = members(NEWEST / f"{fixture}.gapfit")
    index = json.loads(contents["model.json"])
    entry = next(h for h, key in slots(index) if key in ("part", "estimator") and h[key] == name)
    state = entry.get("fields") or entry["fitted"]
    for field, value in change.items():
        if value is ...:
            del state[field]
        elif isinstance(value, np.ndarray):
            state[field], contents[field] = {"array": field}, npy(value)
        else:
            state[field] = value
    return rewritten(tmp_path / "m.gapfit", contents | {"model.json": json.dumps(index)})


@pytest.mark.parametrize(
    ("fixture", "name", "change", "message"),
    [
        ("pca", "scaling", {"mean": ...}, "the part 'scaling' lacks the field 'mean'"),
        ("pca", "scaling", {"mode": 1}, "the part 'scaling' has no field 'mode'"),
        ("pca", "PCA", {"model_": ...}, "PCA lacks the attribute 'model_'"),
        ("pca", "PCA", {"calibration_": ...}, "calibration_ is missing"),
        ("pca", "PCA", {"notes_": "x"}, "PCA has no attribute 'notes_'"),
        ("pca", "PCA", {"library_": "numpy"}, "library_ is 'numpy', but should be one of"),
        ("pca", "normal_operation", {"rows": "60"}, "rows is '60', but should be of the type int"),
        ("pca", "latent", {"plane": None}, "plane is None, but should be a part 'plane'"),
        ("pca", "scaling", {"mean": np.zeros(7)}, "has the shape (7,), but should have (8,)"),
        ("pca", "scaling", {"mean": np.zeros((8, 1))}, "has 2 axes, but should have 1"),
        ("pca", "scaling", {"mean": np.zeros(8, "f4")}, "holds float32, but should hold float64"),
        ("pca", "dense_gaussian", {"covariance": -np.eye(8)}, "not positive definite"),
        ("pca", "column", {"set_aside": "unwanted"}, "has the shape (8,), but should have (7,)"),
        ("imputer", "column", {"levels": ["a", "b"]}, "the levels number"),
        ("imputer-mixture", "table_mixture", {"variables": np.array([0, 2])}, "variables holds 2"),
        ("imputer-mixture", "mixture", {"shares": np.ones(2)}, "the shares do not sum to one"),
        ("imputer-lookup", "lookup", {"column": 1, "key": 2}, "key holds 2"),
        ("imputer-trees", "features", {"column": 3}, "column holds 3, which is out of its range"),
        (
            "regressor-auto",
            "outage_handler",
            {"draw_counts": [2, 4, 8, 32]},
            "draw_counts holds 32",
        ),
        (
            "batch-progress",
            "indicator_variable",
            {"steps": 10**9},
            "pca.scaling.mean has the shape",
        ),
    ],
)
def test_a_refusal_names_what_is_amiss(tmp_path, fixture, name, change, message):
    with pytest.raises(GapfitError, match=re.escape(message)):
        load(with_state(tmp_path, fixture, name, change))


@pytest.mark.parametrize("habit", ["scale", "spread", "usual_movement"])
def test_a_habit_that_is_divided_by_cannot_be_zero(tmp_path, habit):
    sensors = load(NEWEST / "pca-ordered.gapfit").dynamics_.sensors.copy()
    sensors[habit] = 0.0
    with pytest.raises(GapfitError, match="a scale is not positive"):
        load(with_state(tmp_path, "pca-ordered", "dynamics", {"sensors": sensors}))


def test_an_array_that_claims_to_be_huge_is_refused(tmp_path):
    claim = npy(np.zeros(8)).replace(b"(8,), }" + b" " * 12, b"(8000000000000,), }")
    path = rewritten(tmp_path / "m.gapfit", members(NEWEST / "pca.gapfit") | {"0.npy": claim})
    with pytest.raises(GapfitError, match=r"claims the shape \(8000000000000,\).* has 64 bytes"):
        load(path)


def test_a_file_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("gapfit.store.members.MOST_BYTES", 5000)
    with pytest.raises(GapfitError, match="unpacks to more than the limit"):
        load(NEWEST / "pca.gapfit")


def test_sound_trees_predict():
    rows = np.array([[0, 2], [1, 2], [1, 0.0]])
    assert Booster.from_text(TREES).predict(rows).ravel().tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("split_feature=0 1", "split_feature=0 2", "split_feature is out of range"),
        ("split_feature=0 1", "split_feature=0", "split_feature does not match its num_leaves"),
        ("num_leaves=3", "num_leaves=300", "does not match its num_leaves"),
        ("left_child=-1 -2", "left_child=-1 0", "cycle"),
        ("left_child=-1 -2", "left_child=-1 1", "cycle"),
        ("left_child=-1 -2", "left_child=-1 -4", "child is out of range"),
        ("left_child=-1 -2", "left_child=2 -2", "child is out of range"),
        ("left_child=-1 -2", "left_child=-1 -1", "two parents"),
        ("threshold=0.5 0", "threshold=0.5 1", "categorical threshold is out of range"),
        ("decision_type=2 1", "decision_type=2 77", "decision_type is out of range"),
        ("cat_boundaries=0 1", "cat_boundaries=0 9", "cat_boundaries"),
        ("leaf_value=10", "leaf_value=inf", "infinite"),
        ("is_linear=0", "is_linear=1", "tree 0 has a line"),
        ("max_feature_idx=1", "max_feature_idx=0", "miscounts their features"),
        ("num_class=1", "num_class=3", "header"),
        ("1\nnum_tree_per_iteration=1", "3\nnum_tree_per_iteration=3", "number of classes"),
        ("1:2\n", "1:2\ntree_sizes=99999\n", "tree_sizes"),
        ("end of trees", "", "cut short"),
    ],
)
def test_unsound_trees_never_reach_lightgbm(old, new, message):
    with pytest.raises(ValueError, match=message):
        Booster.from_text(TREES.replace(old, new))


def test_every_stored_array_declares_its_shape():
    def is_bare_array(hint):
        if get_origin(hint) is Annotated:
            has_shape = any(isinstance(mark, Shape) for mark in hint.__metadata__)
            return not has_shape and is_bare_array(hint.__origin__)
        is_array = get_origin(unaliased(hint)) is np.ndarray
        return is_array or any(map(is_bare_array, get_args(hint)))

    hints = {
        f"{name}.{field}": hint
        for name, kind in (ESTIMATORS | PARTS).items()
        for field, hint in stored_hints(kind).items()
    }
    assert [name for name, hint in hints.items() if is_bare_array(hint)] == []


@pytest.mark.parametrize("fixture", sorted(NEWEST.glob("*.gapfit")), ids=lambda path: path.stem)
def test_a_randomly_edited_file_is_refused_or_answers(fixture, rng, tmp_path):
    assert outcomes(fixture, rng, 25, tmp_path)["refused"] > 8
