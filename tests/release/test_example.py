"""The ranker example's releases, on a synthetic log in which customers buy what they bought lately."""

import importlib
import re
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("children_lack_pandas")]

EXAMPLE = Path(__file__).parents[2] / "examples" / "ranker"


def write_log(path, orders=900, customers=20, products=40):
    rng, habits, rows = np.random.default_rng(0), np.zeros((customers, products)), []
    units = np.random.default_rng(1)
    for number in range(orders):
        customer, time = rng.integers(customers), datetime(2026, 1, 1) + timedelta(hours=6 * number)
        habits *= 0.5 ** (6 / (30 * 24))
        weights = habits[customer] + 0.05
        for product in rng.choice(products, 3, replace=False, p=weights / weights.sum()):
            habits[customer, product] += 1
            row = {
                "InvoiceNo": number,
                "InvoiceDate": str(time),
                "CustomerID": customer,
                "StockCode": product,
            }
            quantity = units.choice([12, 48, 200], p=[0.94, 0.058, 0.002])
            rows.append(row | {"Quantity": quantity, "UnitPrice": 2.5})
    pyarrow.csv.write_csv(pa.Table.from_pylist(rows), path)


def run(script, folder):
    ran = subprocess.run(
        [sys.executable, EXAMPLE / script, "log.csv"], cwd=folder, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def figures(pattern, printed):
    return [tuple(map(float, found.groups())) for found in re.finditer(pattern, printed)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    pytest.importorskip("lightgbm")
    folder = tmp_path_factory.mktemp("ranker")
    write_log(folder / "log.csv")
    run("train.py", folder)
    return folder


def test_the_rankers_test_holds_one_change_back_and_another_is_rolled_back(trained):
    printed = run("release.py", trained)
    lines = [line.strip() for line in printed.splitlines()]
    assert [line for line in lines if " v1: " in line or " v2: " in line] == [
        "customer_lines_7d v1: live",
        "pair_recency v2: rejected",
        "product_trend v2: live",
        "product_trend v2: held",
    ]
    assert 'model test: failed: the test of "ranker" exited 1: predictions drift by' in printed
    first, changed, rolled_back = (line for line in lines if "is served" in line)
    assert first == rolled_back != changed


def test_small_changes_add_up_unless_the_model_knows_what_it_learnt(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLE)
    example = importlib.import_module("drift")
    alone, count = example.alone, 5

    def the_largest(*arguments):  # each change costs a process for the model's test
        drifts = alone(*arguments)
        assert len(drifts) == 16
        return {name: drifts[name] for name in sorted(drifts, key=drifts.get)[-count:]}

    monkeypatch.setattr(example, "alone", the_largest)
    example.run(example.Project(str(trained / "log.csv"), trained / "ranker-out", tmp_path), orders=2)
    printed = capsys.readouterr().out
    assert 0 < figures(r"none drifts by over (\d\.\d+)", printed)[0][0] < example.LIMIT

    unbound, *bound, none, every = figures(r"Shipped: (\d+) of .* test: (\d+).* (\d\.\d+)", printed)
    assert unbound[:2] == (count, count)
    assert unbound[2] > 1.3 * example.LIMIT
    assert len(bound) == 2
    for shipped, runs, drift in bound:
        assert 0 < shipped < runs == count
        assert 0 < drift <= example.LIMIT
    assert none == (0, 1, 0)
    assert every[:2] == (count, 1)
    assert 0 < every[2] <= example.LIMIT


def test_an_edit_goes_from_shadow_to_canary_to_all_and_back(trained):
    printed = run("trial.py", trained)
    assert re.findall(r"(\d+) features: (\w+)", printed) == [("16", "rejected"), ("16", "trial")]
    (learnt, slip), (again, mended) = figures(r"from (\d\.\d+) to (\d\.\d+)", printed)
    assert slip + 0.1 < learnt == again

    shadow, canary, everyone, rolled_back = figures(r"Served to (\d+) of (\d+) .* (\d\.\d+)", printed)
    customers = shadow[1]
    assert shadow == rolled_back == (0, customers, learnt)
    assert 0 < canary[0] < customers / 4
    assert everyone == (customers, customers, mended)
    assert figures(r"Backfilled .* (\d\.\d+)", printed) == [(mended,)]
    assert "v1 is live again, and 15 others go back too" in printed
