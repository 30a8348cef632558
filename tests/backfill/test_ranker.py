"""The ranker example, on a made-up log."""

import re
import runpy
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import f3l
from tests.backfill.retail import write_log

pytestmark = pytest.mark.slow

lightgbm = pytest.importorskip("lightgbm")

SCRIPT = Path(__file__).parents[2] / "examples" / "ranker" / "train.py"


def test_it_trains_and_is_served_its_training_rows(tmp_path, capsys):
    example, log = runpy.run_path(str(SCRIPT)), str(write_log(tmp_path / "log.csv"))
    example["run"](log, tmp_path, 1000)
    printed = capsys.readouterr().out
    learnt, popular = map(float, re.findall(r"\d\.\d{3}", printed))
    assert learnt > popular + 0.2
    assert re.search(r"Served [1-9][\d,]+ rows: each equals its training row", printed)

    engine = f3l.Engine.from_source(example["FEATURES"], store=f3l.MemoryStore({"orders": log}))
    model, spine = (
        lightgbm.Booster(model_file=tmp_path / "model.txt"),
        pq.read_table(tmp_path / "held_out.parquet"),
    )
    assert model.feature_name() == engine.numeric_features
    skewed = engine.backfill(spine, at="at").to_numpy()
    skewed[-1, 0] += 1
    with pytest.raises(AssertionError, match="served inputs differ"):
        example["serve"](engine, model, spine, skewed)


def test_with_context_it_is_served_its_training_rows_too(tmp_path, capsys, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    runpy.run_path(str(SCRIPT.with_name("compare.py")))["run"](str(write_log(tmp_path / "log.csv")), 200)
    printed = capsys.readouterr().out
    assert re.findall(r"With (\d+) features", printed) == ["17", "35"]
    assert re.search(r"Served [1-9][\d,]+ rows: each equals its training row", printed)
