import io
import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated import batches


@pytest.fixture(params=["--drop done", "--progress done"])
def model(run, rng, request):
    table = batches(rng, 32, spread=0.1).with_columns(batch=pl.format("0{}", "batch"))
    table.filter(~pl.col("batch").is_in(["030", "031"])).write_csv("normal.csv")
    new = pl.concat([table.filter(batch="030"), table.filter(batch="031")[:20]])
    new.with_columns(pl.col("s2") + (np.arange(len(new)) >= len(new) - 8)).write_csv("new.csv")
    return run(f"pca normal.csv --batch batch {request.param} -o m.gapfit --report m.html")


def test_a_running_batch_is_judged_and_forecast(run, model):
    assert re.search(r"5 sensors with \d components, from 30 batches", model.out)
    done = run("monitor m.gapfit new.csv -o v.csv --forecast f.csv --report v.html --json")
    worst, verdicts = json.loads(done.out)["batches"][0], pl.read_csv("v.csv", infer_schema=False)
    assert (worst["batch"], worst["suspect"]) == ("031", "s2")
    assert verdicts["batch", "status"][-8:].rows() == [("031", "alarm")] * 8
    assert 12 < len(pl.read_csv("f.csv").filter(batch=31)) < 28
    assert Path("m.html").read_text().count("<img") == 5
    assert "The rest of the last batch" in Path("v.html").read_text()


def test_lines_from_standard_input_get_the_files_verdicts(run, model, monkeypatch):
    run("monitor m.gapfit new.csv --repair -o v.csv")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("new.csv").read_bytes())))
    lines = run("monitor m.gapfit - --repair").out
    assert_frame_equal(pl.read_csv(lines.encode()), pl.read_csv("v.csv"))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("pca normal.csv --progress done -o x.gapfit", "name their column with --batch"),
        ("pca normal.csv --batch batch --no-scale -o x.gapfit", "none of --loadings"),
        ("pca normal.csv --batch btch -o x.gapfit", "did you mean 'batch'"),
        ("monitor rows.gapfit normal.csv -o x.csv --forecast y.csv", "knows no batches"),
        ("monitor rows.gapfit normal.csv -o x.csv --forecast x.csv", "would overwrite"),
    ],
)
def test_mistakes_are_named(run, rng, command, message):
    batches(rng, 6).write_csv("normal.csv")
    run("pca normal.csv -o rows.gapfit")
    assert message in run(command, code=2).err
    assert not list(Path().glob("x.*"))


def test_ids_that_are_equal_as_numbers_stay_apart(run, rng):
    batches(rng, 12).with_columns(batch=pl.format("1.{}", "batch")).write_csv("normal.csv")
    assert "from 12 batches" in run("pca normal.csv --batch batch --drop done -o m.gapfit").out
