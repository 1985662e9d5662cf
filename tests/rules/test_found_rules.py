"""The rules that an imputer finds by itself, and that its fills, bounds and draws keep to."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulated import correlated, hide, rmse

from gapfit import GapfitWarning, GapImputer, Rules, load, read_table, save
from gapfit.rules.applicability import find_conditions
from gapfit.rules.identities import find_identities, resolution_of

pytestmark = pytest.mark.filterwarnings("ignore:Left ")


def survey(rng, rows):
    """A complete table, but for what does not apply."""
    z, noise = rng.normal(size=rows), lambda: rng.normal(size=rows)
    costs = {
        name: (size * np.exp(0.3 * z + 0.3 * noise())).round(2) for name, size in COSTS.items()
    }
    drives = z + noise() > 0
    return pd.DataFrame(
        {
            "score": (50 + 10 * z + 3 * noise()).round(1),
            "on_time_pct": np.minimum(92 + 8 * z + 3 * noise(), 100).round(1),
            "rating": np.clip(np.rint(3.5 + 1.2 * z + 0.6 * noise()), 1, 6),
            "term": np.where(z + noise() > 0.6, 60.0, 36.0),
            "dose": rng.choice([0.25, 0.5, 2.5], rows),
            "spend": np.where(z + noise() > 0.5, np.exp(3 + 0.5 * z + 0.5 * noise()), 0).round(2),
            "drives": np.where(drives, "Yes", "No"),
            "km": np.where(drives, (150 + 30 * z + 20 * noise()).round(1), np.nan),
            **costs,
            "total": sum(costs.values()).round(2),
        }
    )


COSTS = {"rent": 1500, "food": 600, "other": 200}
TRUTH = survey(np.random.default_rng(0), 1500)
TABLE = TRUTH.mask(np.random.default_rng(1).random(TRUTH.shape) < 0.15)


@pytest.fixture(scope="module")
def imputer():
    return GapImputer("gaussian").fit(TABLE)


@pytest.fixture(scope="module")
def draws(imputer):
    return imputer.sample(TABLE, 4)


def fitted(table, **options):
    return GapImputer("gaussian", **options).fit(table)


def test_the_rules_of_a_survey_are_found_and_no_others(imputer):
    assert imputer.rules_ == Rules(
        only_if={"km": {"drives": ["Yes"]}},
        derived={"total": "rent + food + other"},
        bounds={"on_time_pct": (0, 100), "spend": (0, None)},
        values={"rating": range(1, 7), "term": [36, 60]},
        spikes={"on_time_pct": [100], "spend": [0]},
        discrete=["dose"],
        find=False,
    )


def test_fills_and_draws_are_values_that_the_cells_could_have_held(imputer, draws):
    for table in (imputer.fill(TABLE), imputer.transform(TABLE), *draws):
        assert set(table["rating"]) == set(range(1, 7))
        assert set(table["term"]) == {36, 60}
        assert table["on_time_pct"].max() == 100
        assert table["spend"].min() == 0
        assert np.allclose(table[[*COSTS]].sum(axis=1), table["total"], rtol=0, atol=1e-9)
        assert (table[[*COSTS]].round(2) == table[[*COSTS]]).all(axis=None)
        pd.testing.assert_frame_equal(table[TABLE.notna()], TABLE)
    assert all(set(table["dose"]) == {0.25, 0.5, 2.5} for table in draws)


def test_one_missing_term_of_a_sum_is_exact_and_so_are_its_bounds(imputer):
    terms = [*COSTS, "total"]
    rows = TABLE[terms].isna().sum(axis=1) == 1
    for table in (imputer.fill(TABLE), *imputer.interval(TABLE)):
        assert np.allclose(table[terms][rows], TRUTH[terms][rows], rtol=0, atol=1e-9)


def test_bounds_keep_to_the_rules_and_still_cover(imputer):
    (lower, upper), filled = imputer.interval(TABLE), imputer.fill(TABLE)
    assert {*lower["term"], *upper["term"]} == {36, 60}
    assert upper["on_time_pct"].max() == 100
    assert not (upper["rent"] > TABLE["total"]).any()
    for name in ("on_time_pct", "rating", "term", "spend", "rent"):
        assert filled[name].between(lower[name], upper[name]).all()
        assert TRUTH[name].between(lower[name], upper[name])[TABLE[name].isna()].mean() > 0.85


@pytest.mark.parametrize(("name", "value"), [("spend", 0), ("on_time_pct", 100), ("term", 60)])
def test_draws_keep_a_values_share_and_the_columns_mean(draws, name, value):
    drawn = np.concatenate([table[name][TABLE[name].isna()] for table in draws])
    assert abs(np.mean(drawn == value) - np.mean(TRUTH[name] == value)) < 0.06
    assert abs(drawn.mean() - TRUTH[name].mean()) < 0.15 * TRUTH[name].std()
    assert 0.8 < drawn.std() / TRUTH[name].std() < 1.25


def test_a_cell_that_does_not_apply_is_left_except_by_transform(imputer, draws):
    with pytest.warns(GapfitWarning, match=r"'km' applies only where .*Rules\(only_if"):
        filled = imputer.fill(TABLE)
    for table in (filled, *draws):
        assert (table["km"].isna() == (table["drives"] == "No")).all()
    assert (imputer.interval(TABLE)[0]["km"].isna() == filled["km"].isna()).all()
    assert imputer.left_empty(TABLE)["km"][0] == filled["km"].isna().sum()
    assert imputer.transform(TABLE).notna().all(axis=None)


def test_a_row_is_filled_alike_alone_or_among_others_and_from_a_file(imputer, tmp_path):
    save(imputer, tmp_path / "survey.gapfit")
    loaded, whole = load(tmp_path / "survey.gapfit"), imputer.fill(TABLE[:12])
    assert loaded.rules_ == imputer.rules_
    pd.testing.assert_frame_equal(
        pd.concat([loaded.fill(TABLE[i : i + 1]) for i in range(12)]), whole
    )
    pd.testing.assert_frame_equal(loaded.sample(TABLE, 1)[0], imputer.sample(TABLE, 1)[0])


def test_an_array_of_float32_has_the_same_rules():
    numbers = TABLE.drop(columns=["drives", "km"]).to_numpy(np.float32)
    imputer = fitted(numbers)
    assert imputer.rules_.derived == {"x9": "x6 + x7 + x8"}
    with warnings.catch_warnings(action="error"):
        filled = imputer.fill(numbers)
    assert np.allclose(filled[:, 6:9].sum(axis=1), filled[:, 9], rtol=0, atol=2e-3)


def test_questions_for_adults_and_for_women_of_an_age_are_found_with_their_follow_ups(rng):
    age, is_woman = rng.integers(0, 80, 900) * 1.0, rng.random(900) < 0.5
    works = np.where(age >= 16, rng.choice(["yes", "no"], 900), None)
    table = pd.DataFrame({"age": age, "sex": np.where(is_woman, "f", "m"), "works": works})
    table["hours"] = np.where(works == "yes", rng.normal(38, 5, 900), np.nan)
    table["births"] = np.where(is_woman & (age >= 14), rng.poisson(1, 900), np.nan)
    table.loc[rng.random(900) < 0.1, ["works", "hours"]] = np.nan
    imputer = fitted(table)
    assert imputer.rules_.only_if["works"] == {"age": ">= 16"}
    assert imputer.rules_.only_if["births"] == {"sex": ["f"], "age": ">= 14"}
    filled = imputer.fill(table)
    assert (filled["hours"].notna() == (filled["works"] == "yes")).all()


def asked_where(rng, applies, **columns):
    answer = np.where(applies, rng.normal(38, 5, len(applies)), np.nan)
    return pd.DataFrame({**columns, "other": rng.normal(size=len(applies)), "answer": answer})


def test_a_question_for_a_range_of_ages_has_both_its_ends(rng):
    age, sex = rng.integers(0, 90, 900) * 1.0, rng.choice(["f", "m"], 900)
    table = asked_where(rng, (sex == "f") & (age >= 15) & (age <= 49), age=age, sex=sex)
    table.loc[:50, "age"] = np.nan
    imputer = fitted(table)
    assert imputer.rules_.only_if == {"answer": {"sex": ["f"], "age": ">= 15 and <= 49"}}
    assert "'age' is 15 or more but 49 or less" in str(imputer.rules_)
    assert Rules.from_toml(imputer.rules_.to_toml()) == imputer.rules_
    for filled in (imputer.fill(table), *imputer.sample(table, 2)):
        applies = filled["age"].between(15, 49) & (sex == "f")
        assert (filled["answer"].notna() == applies).all()


@pytest.mark.parametrize("asked", [[2, 5, 6], [1, 2, 4, 5, 6, 7]])
def test_a_question_may_follow_any_of_a_columns_codes(rng, asked):
    status = rng.integers(1, 8, 400)
    table = asked_where(rng, np.isin(status, asked), status=status)
    assert fitted(table).rules_.only_if == {"answer": {"status": asked}}


def test_a_question_for_parents_applies_to_more_children_than_training_had(rng):
    children = rng.integers(0, 3, 200)
    table = asked_where(rng, children > 0, children=children)
    assert fitted(table).rules_.only_if == {"answer": {"children": "> 0"}}


@pytest.mark.parametrize("name", ["full_time", "FirstTimeBuyer", "visit_type"])
def test_a_word_of_time_need_not_name_a_time(rng, name):
    level = rng.choice(["a", "b"], 200)
    table = asked_where(rng, level == "a", **{name: level})
    assert fitted(table).rules_.only_if == {"answer": {name: ["a"]}}


@pytest.mark.parametrize("is_log", [False, True])
def test_dates_make_a_log_only_if_they_are_in_order(rng, is_log):
    arm, days = np.repeat(["drug", "placebo"], 100), pd.date_range("2024-01-01", periods=200)
    table = asked_where(rng, arm == "drug", arm=arm, seen=days if is_log else rng.permutation(days))
    assert bool(fitted(table).rules_.only_if) != is_log


def test_a_run_of_gaps_is_no_surprise_in_a_column_that_is_mostly_gaps():
    is_gap = (np.arange(50) < 20) | (np.arange(50) % 5 >= 3)
    x = np.arange(50.0) ** 2
    cells = {"x": x, "z": np.sin(x), "y": np.where(is_gap, np.nan, np.cos(x))}
    assert not find_conditions(cells, is_log=False)


def test_a_count_for_each_year_is_no_time(rng):
    days = rng.poisson(30, 400) * (rng.random(400) < 0.7)
    table = pd.DataFrame(
        {"days_a_year": days, "drinks": np.where(days, rng.gamma(2, 1, 400), np.nan)}
    )
    assert fitted(table).rules_.only_if == {"drinks": {"days_a_year": "> 0"}}


def test_a_stray_answer_does_not_hide_a_skip_and_is_reported():
    table = TRUTH.copy()
    row = int(np.flatnonzero(table["drives"] == "No")[3])
    table.loc[row, "km"] = 40.0
    imputer = fitted(table)
    with pytest.warns(GapfitWarning, match=rf"That fails in 1 row \({row + 1}, "):
        assert imputer.fill(table)["km"][row] == 40
    assert imputer.violations(table)[["column", "row"]].to_numpy().tolist() == [["km", row]]


@pytest.mark.parametrize("clock", ["year", "counter", "temperature", "campaign"])
def test_a_stretch_of_time_is_an_outage_and_is_filled(rng, clock):
    rows = np.arange(600)
    clocks = {
        "year": 2000.0 + rows // 200,
        "counter": rows * 0.5,
        "temperature": -np.cos(rows / 200) + 0.001 * rng.normal(size=600),
        "campaign": np.array(["a", "b", "c"])[rows // 200],
    }
    table = pd.DataFrame(np.cumsum(correlated(rng, 600, 3), axis=0), columns=[*"abc"])
    table = table.assign(**{clock: clocks[clock]}, c=table["c"].mask(rows >= 400))
    assert not fitted(table).rules_.only_if


@pytest.mark.parametrize("seed", range(25))
def test_gaps_at_random_are_never_taken_for_a_skip(seed):
    rng = np.random.default_rng(seed)
    x = correlated(rng, int(10 ** rng.uniform(1.7, 3.3)), 9)
    x[:, ::3] = np.digitize(x[:, ::3], [-1, 0, 1])
    causes = np.roll((x - x.mean(axis=0)) / x.std(axis=0), 1, axis=1)
    x[rng.random(x.shape) < 1 / (1 + np.exp(1 - seed % 4 * causes))] = np.nan
    assert not find_conditions({f"x{j}": column for j, column in enumerate(x.T)}, is_log=False)


def test_flags_notes_and_identifiers_are_never_filled(rng):
    table, rows = (
        pd.DataFrame(hide(rng, correlated(rng, 60, 2), 0.1), columns=["a", "b"]),
        np.arange(60),
    )
    left = {
        "flag": np.where(rows % 4 == 0, "x", None),
        "checked": np.where(rows % 3 == 0, 1.0, np.nan),
        "remarks": np.where(rows % 5 == 0, np.where(rows % 2, "late", "rude"), None),
        "extra": np.where(rows < 2, "call back", None),
        "zip": hide(rng, rng.choice([10115.0, 80331, 20095, 50667], 60)),
        "orderNo": hide(rng, 5000.0 + 7 * rows),
        "contact": hide(rng, 4.9e11 + rng.integers(0, 10**9, 60)),
    }
    table = table.assign(**left, lab=np.where(rows < 4, table["a"].fillna(0), np.nan))
    imputer = fitted(table)
    for filled in (imputer.fill(table), imputer.transform(table), *imputer.sample(table, 1)):
        assert (filled[[*left]].isna() == table[[*left]].isna()).all(axis=None)
        assert filled["a"].notna().all()
    assert imputer.fill(table)["lab"].count() == 4
    table["fence"] = np.where(rows % 6 == 0, np.where(rows % 4, "wood", "wire"), None)
    assert [
        fitted(table).fill(table)["fence"].count(),
        fitted(table).transform(table)["fence"].count(),
    ] == [10, 60]
    assert imputer.transform(table)["lab"].count() == 60
    assert fitted(table[:8][["a", "lab"]]).fill(table[:8][["a", "lab"]])["lab"].count() == 8


@pytest.mark.parametrize(
    "name",
    ["ZIP5", "zip_home", "customerid", "acct_no", "phonenumber", "product_code", "ship_to_zip"],
)
def test_an_identifier_is_known_under_many_names(rng, name):
    table = pd.DataFrame(
        {name: hide(rng, rng.integers(10_000, 99_999, 200) * 1.0), "a": rng.random(200)}
    )
    assert fitted(table).rules_.leave == {name: "identifier"}


def test_a_quantity_is_no_identifier_code_or_share(rng):
    ranges = {
        "minutes_on_phone": (0, 400),
        "price_per_sku": (50, 900),
        "revenue": (10**9, 9 * 10**9),
        "distance_to_station": (1, 40),
        "years_at_branch": (0, 20),
    }
    table = pd.DataFrame({name: rng.integers(*ends, 400) for name, ends in ranges.items()})
    table["exchange_rate"], table["share_price"] = rng.uniform(0.85, 0.99, (2, 400))
    rules = fitted(table).rules_
    assert rules.leave == rules.categories == rules.bounds == {}


def test_codes_are_categories_whatever_their_order(rng):
    region = rng.integers(0, 6, 600)
    position = np.array([[0, 0], [5, 0], [0, 5], [5, 5], [-5, 0], [0, -5]])[region]
    table = pl.DataFrame(position + rng.normal(size=(600, 2)), ["east", "north"])
    codes = np.array([40, 7, 310, 12, 99, 5])[region]
    gappy = table.with_columns(pl.Series("region_code", codes).scatter(range(100), None))
    filled = fitted(gappy).transform(gappy)["region_code"]
    assert filled.dtype == pl.Int64
    assert np.mean(filled.to_numpy()[:100] == codes[:100]) > 0.95


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_categories_use_their_order(rng, library):
    z, grades = rng.normal(size=400), ["poor", "fair", "good", "fine", "best"]
    ranks = np.digitize(z + 0.5 * rng.normal(size=400), [-1.2, -0.4, 0.4, 1.2])
    grade = pd.Categorical.from_codes(
        np.where(np.arange(400) < 80, -1, ranks), grades, ordered=True
    )
    table = pd.DataFrame({"z": z, "grade": grade})
    table = (
        table
        if library == "pandas"
        else pl.DataFrame(
            {
                "z": z,
                "grade": pl.Series(
                    [*table["grade"].astype(object).where(table["grade"].notna(), None)],
                    dtype=pl.Enum(grades),
                ),
            }
        )
    )
    imputer = fitted(table)
    tables = imputer.fill(table), *imputer.interval(table), *imputer.sample(table, 1)
    fill, lower, upper, draw = (np.array([*map(grades.index, t["grade"][:80])]) for t in tables)
    assert all(t["grade"].dtype == table["grade"].dtype for t in tables)
    assert (np.diff(fill[np.argsort(z[:80])]) >= 0).all()
    assert np.mean((lower <= ranks[:80]) & (ranks[:80] <= upper)) > 0.8
    assert rmse(fill, ranks[:80]) < rmse(draw, ranks[:80]) < 1.3


@pytest.mark.parametrize("seed", range(8))
def test_any_linear_identity_is_found_among_other_columns(seed):
    rng = np.random.default_rng(seed)
    x, terms = (200 + 10 * correlated(rng, 400, 9, noise=1)).round(seed % 3), 2 + seed % 4
    weights = rng.choice([1, -1, 2, 0.25, 1.8], terms)
    x[:, 8] = (x[:, :terms] @ weights + 32 * (seed % 2)).round(seed % 3 + 2)
    gappy = hide(rng, x, 0.1)
    gappy[np.flatnonzero(~np.isnan(gappy[:, 8]))[0], 8] += 500  # A slip of the pen.
    imputer, one_lost = fitted(gappy), np.where(np.arange(9) == seed % terms, np.nan, x)
    assert len(imputer.rules_.derived) == 1
    assert np.allclose(imputer.transform(one_lost), x, rtol=0, atol=1e-9)


def test_shares_of_a_whole_and_nested_totals_all_hold(rng):
    shares = (100 * rng.dirichlet([3, 2, 1], 500)).round(1)
    parts = rng.gamma(3, 40, (500, 3)).round()
    x = np.column_stack([shares, parts, parts[:, :2].sum(axis=1), parts.sum(axis=1)])
    gappy = hide(rng, x, 0.3)
    imputer = fitted(gappy)
    for table in (imputer.fill(gappy), *imputer.sample(gappy, 2)):
        assert abs(table[:, :3].sum(axis=1) - 100).max() < 0.1001
        assert (table[:, 3] + table[:, 4] == table[:, 6]).all()
        assert (table[:, 6] + table[:, 5] == table[:, 7]).all()
        assert table.min() >= 0


def test_a_sum_stays_exact_beside_a_rounded_rate(rng):
    net, extra = rng.lognormal(4, 1, (2, 400)).round(2)
    tax = (0.19 * net).round(2)
    x = np.column_stack([net, tax, extra, (net + tax + extra).round(2)])
    imputer = fitted(x)
    assert np.allclose(imputer.transform(x * [np.nan, 1, 1, 1]), x, rtol=0, atol=1e-9)


def test_the_bounds_of_a_last_share_allow_for_the_others_rounding(rng):
    x = (100 * rng.dirichlet([3, 2, 1, 1], 400)).round(1)
    lower, upper = fitted(x).interval(x * [np.nan, 1, 1, 1])
    assert ((lower <= x) & (x <= upper)).all()
    assert (upper - lower).max() < 0.41


def test_a_count_that_is_off_by_one_breaks_its_sum(rng):
    parts = rng.poisson([20, 10], (200, 2)) * 1.0
    imputer = fitted(np.column_stack([parts, parts.sum(axis=1)]))
    assert list(imputer.violations(np.array([[20.0, 10, 30], [20, 10, 31]]))["row"]) == [1]


def test_a_scales_mean_gives_a_missing_item(rng):
    items = np.rint(3 + rng.normal(size=(400, 1)) + rng.normal(size=(400, 7))).clip(1, 5)
    table = pd.DataFrame(items, columns=[*"abcdefg"]).assign(mean=items.mean(axis=1).round(2))
    imputer, lost = fitted(table), table.assign(c=np.nan)
    assert imputer.rules_.derived == {"mean": "(a + b + c + d + e + f + g) / 7"}
    for filled in (imputer.fill(lost), *imputer.interval(lost)):
        assert (filled["c"] == table["c"]).all()


def test_the_marks_of_a_category_add_up_to_one(rng):
    shares = [0.4, 0.3, 0.2, 0.1]
    x = np.column_stack([np.eye(4)[rng.choice(4, 2000, p=shares)], rng.random((2000, 2)) < 0.3])
    x[:1000, :4] = np.nan
    imputer = fitted(x)
    filled, (drawn,) = imputer.fill(x), imputer.sample(x, 1)
    assert len(imputer.rules_.derived) == 1
    assert (filled[:, :4].sum(axis=1) == 1).all()
    assert (drawn[:, :4].sum(axis=1) == 1).all()
    assert np.allclose(drawn[:1000, :4].mean(axis=0), x[1000:, :4].mean(axis=0), atol=0.07)


def test_a_term_that_does_not_apply_adds_nothing_to_its_total(rng):
    own, second = rng.gamma(2, 10, (2, 400)).round(2)
    married = rng.random(400) < 0.5
    total = (own + second * married).round(2)
    table = pd.DataFrame(
        {
            "married": married,
            "own": own,
            "second": np.where(married, second, np.nan),
            "total": total,
        }
    )
    imputer = fitted(table)
    for name in ("own", "total"):
        lost = table.assign(**{name: np.nan})
        for filled in (imputer.fill(lost), *imputer.interval(lost), *imputer.sample(lost, 1)):
            assert np.allclose(filled[name], table[name], rtol=0, atol=1e-9)
            assert filled["second"][~married].isna().all()


def test_a_total_is_not_zero_where_none_of_its_terms_applies(rng):
    age, smokes = rng.integers(40, 80, 400) * 1.0, rng.random(400) < 0.5
    began = np.where(smokes, rng.integers(12, 30, 400), np.nan)
    table = pd.DataFrame({"smokes": smokes, "began": began, "years": age - began, "age": age})
    imputer = fitted(table)
    assert imputer.rules_.derived == {"age": "began + years"}
    assert imputer.fill(table.assign(age=np.nan))["age"].min() >= 40


def test_columns_that_are_merely_close_have_no_identity(rng):
    base = rng.normal(size=(500, 1))
    twins = (20 + 3 * base + 0.2 * rng.normal(size=(500, 3))).round()
    rare = (rng.random((500, 2)) < 0.004) * rng.integers(1, 50, (500, 2))
    fine = base + 1e-4 * rng.normal(size=(500, 2))
    assert not find_identities(np.hstack([twins, rare, fine]), [*"abcdefg"])


@pytest.mark.parametrize(
    ("values", "decimals", "step"),
    [([1200.0, 5.0], 0, 1), ([1234567.89, 0.1], 2, 0.01), (np.float32([10.1, 7.25]), 2, 0.01)],
)
def test_a_columns_rounding_is_recognised(values, decimals, step):
    assert resolution_of(np.array(values, np.float64)) == (decimals, step)


def test_real_smokers_are_filled_and_others_are_not(real):
    table = read_table(real("studies/smoking.csv"))
    filled = fitted(table).fill(table.with_columns(table["amt_weekends"].scatter([1], None)))
    assert (filled["amt_weekends"].is_null() == (table["smoke"] == "No")).all()


@pytest.mark.filterwarnings("ignore::gapfit.GapfitWarning")
def test_the_bounds_of_a_cell_that_a_formula_fixes_hold_all_its_digits(rng):
    parts = rng.normal(size=(400, 2))
    truth = np.column_stack([parts, parts @ [np.pi / 7, np.e / 3]])
    gaps = np.eye(6, 3, dtype=bool)[rng.integers(6, size=400)]
    x = np.where(gaps, np.nan, truth)
    lower, upper = GapImputer("gaussian").fit(x).interval(x)
    assert ((lower <= truth) & (truth <= upper)).all()
    assert (upper - lower).max() < 1e-9
