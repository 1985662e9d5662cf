from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from gapfit import GapfitError, GapfitWarning, read_table


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def random_table(rng):
    rows = rng.integers(1, 40)
    words = ["plain", "a, b", 'say "hi"', "two\nlines", "Zürich", "None", "=1+1", "x;y", "it's"]
    columns = {
        "count": rng.integers(-(10**9), 10**9, rows),
        "size (m²)": rng.normal(size=rows).round(6) * 2.0 ** rng.integers(-40, 10),
        "note": ["plain", *rng.choice(words, rows - 1)],
        "ok": rng.random(rows) < 0.5,
        "code": [f"0{n}" for n in rng.integers(0, 99, rows)],
    }
    gaps = rng.random((len(columns), rows)) < 0.2
    gaps[:, 0] = gaps[0, -1] = False
    pairs = zip(pl.DataFrame(columns), gaps, strict=True)
    return pl.DataFrame([column.set(pl.Series(hidden), None) for column, hidden in pairs])


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("extension", ["csv", "tsv", "parquet", "xlsx"])
def test_any_table_reads_back_equal(tmp_path, seed, extension):
    table, path = random_table(np.random.default_rng(seed)), tmp_path / f"t.{extension}"
    if extension == "parquet":
        table.write_parquet(path)
    elif extension == "xlsx":
        table.write_excel(path)
    else:
        table.write_csv(path, separator="\t" if extension == "tsv" else ",;"[seed % 2])
    assert_frame_equal(read_table(path), table, rel_tol=1e-15, abs_tol=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_line_ends_blank_lines_and_stray_spaces(read, encoding, line_end):
    lines = ["", "city , °C", "Zürich, 1.5", "", "Genève ,", ",", "", ""]
    table = read(line_end.join(lines).encode(encoding))
    assert table.to_dict(as_series=False) == {
        "city": ["Zürich", "Genève", None],
        "°C": [1.5, None, None],
    }


def test_a_column_is_typed_by_all_its_cells(read):
    table = read("late,mixed\n" + ",1\n" * 5000 + "2.5,one\n")
    assert table.dtypes == [pl.Float64, pl.String]


def test_usual_markers_are_gaps_and_are_counted(read):
    with pytest.warns(GapfitWarning, match=r"'NA' \(3 cells\), '#DIV/0!' \(1 cell\), '-' \(1"):
        table = read("x,job\n1,nurse\nNA,None\nNA,NA\n-,-\n#DIV/0!,nurse\n")
    assert table["x"].to_list() == [1, None, None, None, None]
    assert table["job"].to_list() == ["nurse", "None", None, "-", "nurse"]


def test_na_among_codes_is_a_code(read):
    text = "n,country\n1,ZA\n2,NA\n"
    with pytest.warns(GapfitWarning, match="'NA' in 'country' was kept"):
        assert read(text)["country"].to_list() == ["ZA", "NA"]
    assert read(text, not_missing="NA")["country"].to_list() == ["ZA", "NA"]


def test_na_as_r_writes_it_beside_capitals_is_a_gap(read):
    with pytest.warns(GapfitWarning, match="Read as gaps"):
        assert read("a,b\nTRUE,YES\nNA,NA\nFALSE,NO\n").row(1) == (None, None)


def test_the_separator_of_wide_files_and_of_a_tsv_with_commas(read, rng):
    wide = pl.DataFrame(rng.normal(size=(30, 650)))
    assert read(wide.write_csv(separator=";")).shape == (30, 650)
    assert read("name, first\tv\nDoe, J\t1\n", "t.tsv").rows() == [("Doe, J", 1)]


def test_a_first_row_that_looks_like_the_rest_is_pointed_out(read):
    with pytest.warns(GapfitWarning, match="looks like data"):
        read("1,male,S,no\n2,male,C,yes\n3,female,S,no\n")


def test_declared_markers_for_all_columns_or_for_one(read):
    text = "a,b,c\n-999,-999.0,?\n1,Bad,x\n"
    assert read(text, missing=[-999, "Bad"], not_missing="?").rows() == [
        (None, None, "?"),
        (1, None, "x"),
    ]
    assert read(text, missing={"a": -999, "c": ["?"]}).row(0) == (None, "-999.0", None)
    assert read(text, missing=[-999, "?"], not_missing={"a": -999}).row(0) == (-999, None, None)
    with pytest.raises(GapfitError, match="names 'd'"):
        read(text, missing={"d": 1, "c": "?"})


def test_declared_markers_apply_to_parquet(tmp_path):
    schema = {"a": pl.Int16, "b": pl.Float32, "c": pl.String}
    pl.DataFrame([[-9, 1], [-9.9, 1], ["NA", "?"]], schema).write_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", missing=[-9, -9.9, "?"])
    assert (table.rows(), table.schema) == ([(None, None, "NA"), (1, 1, None)], schema)


def test_iso_dates_are_dates_and_long_numbers_are_codes(read):
    row = read("a,b,c,d\n2024-02-29,2024-02-29 10:30:00,2024-13-01,12345678901234567890123\n").row(
        0
    )
    assert row == (date(2024, 2, 29), datetime(2024, 2, 29, 10, 30), "2024-13-01", row[3])
    assert row[3] == "12345678901234567890123"


def test_a_workbook_keeps_every_digit_late_words_and_leading_zeros(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["title", "text"])
        sheet = book.add_worksheet("Data")
        sheet.write_column(0, 0, ["small", *[1.234567890123e-7] * 1500, "Bad"])
        sheet.write_column(0, 1, ["code", *["00001"] * 1501])
    table = read_table(path, sheet="Data", missing="Bad")
    assert (table.row(0), table.row(-1)) == ((1.234567890123e-7, "00001"), (None, "00001"))
    assert read_table(path, sheet="Data")["small"][-1] == "Bad"
    with pytest.warns(GapfitWarning, match="Read sheet 'About'.*also has 'Data'"):
        read_table(path)
    with pytest.raises(GapfitError, match="no sheet 'data': choose 'About', 'Data'"):
        read_table(path, sheet="data")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,b,c\n1,2,3\n4,5", "t.csv", "Line 3 .* has 2 cells where the first line has 3"),
        ("a;b;c\n1;2;3\n2;4\n5;;7\n", "t.csv", "Line 3 .* has 2 cells"),
        ("a,b\n1,2\n3,4,5\n", "t.csv", "Line 3 .* has 3 cells"),
        ('a,b\n1,"2\n3,4\n', "t.csv", "quotation mark"),
        ("1.5,0.2,7\n1,2,3\n", "t.csv", "does not name the columns"),
        ("Report,,,\na,b,c,d\n1,2,3,4\n", "t.csv", "'Report'. does not name the columns"),
        ("a,a\n1,2\n", "t.csv", "'a' more than once"),
        (bytes(range(256)) * 9, "t.csv", "not a text table"),
        ("a,b\n1,2\n", "t.xlsx", "not a workbook"),
        ("a,b\n1,2\n", "t.parquet", "not a Parquet file"),
    ],
)
def test_broken_files_are_refused_with_the_cause(read, content, name, message):
    with pytest.raises(GapfitError, match=message):
        read(content, name)


def test_a_name_with_wildcards_is_one_file(read):
    assert read("a,b\n1,2\n", "run[1]*.csv").shape == (1, 2)


@pytest.mark.parametrize(
    ("name", "shape", "gaps"),
    [("plant/kamyr-digester.csv", (301, 23), 352), ("tables/hmeq.csv", (5960, 13), 5271)],
)
def test_real_files(real, name, shape, gaps):
    table = read_table(real(name))
    assert (table.shape, sum(table.null_count().row(0))) == (shape, gaps)
